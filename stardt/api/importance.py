"""Which features and tables matter: by their gain in training, and by shuffling them in SQL."""

from collections.abc import Sequence

from msgspec import Struct
from sqlglot import exp

from stardt import log, sql
from stardt.api.evaluating import Trial, remark_on_training_rows
from stardt.errors import InputError
from stardt.log import aligned, printable
from stardt.model import estimates
from stardt.model.measuring import ACTUAL, squared, squared_error
from stardt.sql import Expr
from stardt.star.identity import mixed

_SEEN, _NUMBER, _VARIANT = "seen", "number", "variant"


class Importance(Struct, frozen=True):
    """`gain` is a share of all the gain. `permutation` is the fall in R² when values are shuffled
    among the rows; for classes, R² is that of the probabilities. A table has its features' sums,
    and the fall when they are shuffled `together`."""

    rows: int
    features: dict[str, dict[str, float]]
    tables: dict[str, dict[str, float]]

    def __str__(self) -> str:
        if not self.features:
            return "The model has no split, so no feature matters to it."
        lines = [f"Permutation: the fall in R² on {log.counted(self.rows, 'row')}."]
        for title, entries in (("feature", self.features), ("table", self.tables)):
            table = [["gain", "permutation", *["together"] * (title == "table")]]
            for gain, *falls in (entry.values() for entry in entries.values()):
                table.append([f"{gain:.1%}", *(f"{round(fall, 4) + 0.0:.4f}" for fall in falls)])
            names = [title, *map(printable, entries)]
            lines += ["", *(f"{a}  {b}" for a, b in zip(aligned(table), names, strict=True))]
        return "\n".join(lines)

    __repr__ = __str__


def by_permutation(test: Trial, sample: int, seed: int) -> Importance:
    model, tables = test.model, test.model.by_table()
    shuffled = list(dict.fromkeys([(), *((f,) for f in model.used), *map(tuple, tables.values())]))
    log.progress(f"Shuffling {log.counted(len(model.used), 'feature')}")
    errors, truths = [0.0] * len(shuffled), []
    for variant, error, *truth in test.engine.rows(_query(test, shuffled, sample, seed)):
        errors[variant] += error
        truths += [truth] * (variant == 0)
    if not truths:
        raise test.no_rows
    rows, seen, *offsets = map(sum, zip(*truths, strict=True))
    # The error of always answering these rows' mean, or their shares of the classes.
    spread = rows - sum(truth[0] ** 2 for truth in truths) / rows
    if not model.classes:
        spread = offsets[1] - offsets[0] ** 2 / rows
    if not spread > 0:
        raise InputError("the target must vary, and be finite, in the chosen rows")
    if seen:
        remark_on_training_rows(model)

    falls = {some: (e - errors[0]) / spread for some, e in zip(shuffled, errors, strict=True)}
    gains, names = model.importances(), {f: model.feature_name(f) for f in model.used}

    def summed(features: Sequence[int]) -> dict[str, float]:
        return {
            "gain": sum(gains[names[f]] for f in features),
            "permutation": sum(falls[f,] for f in features),
        }

    def ranked(entries: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
        return dict(sorted(entries.items(), key=lambda entry: -entry[1]["permutation"]))

    return Importance(
        rows,
        ranked({name: summed([f]) for f, name in names.items()}),
        ranked({t: summed(own) | {"together": falls[tuple(own)]} for t, own in tables.items()}),
    )


def _query(test: Trial, shuffled: Sequence[tuple[int, ...]], sample: int, seed: int) -> Expr:
    """(variant, squared error, rows, rows seen, ...) for each class. The rows stand in a random
    ring, and in each variant they take some features' values from the next row."""
    model, dialect = test.model, test.engine.dialect
    own = estimates.feature_columns(model, dialect)
    labelled = test.select({**own, _SEEN: test.seen}, sql.not_null(test.rows.label(dialect)))
    carried = sql.columns(labelled.named_selects)
    # Rows are numbered in the order of their values, which no plan or collation changes.
    by_value = exp.Order(expressions=[exp.Ordered(this=c) for c in carried.values()])
    number = exp.Window(this=sql.call("row_number"), order=by_value, over="OVER")
    numbered = sql.select({**carried, _NUMBER: number}, labelled)
    lots = [mixed([sql.column(_NUMBER)], seed), sql.column(_NUMBER)]
    ring = exp.Order(expressions=lots)
    drawn = sql.select(sql.columns([*carried, _NUMBER]), numbered, limit=sample)
    drawn.set("order", ring)

    def following(name: str) -> Expr:
        first, place, value = (
            exp.Window(this=function, order=ring, over="OVER")
            for function in (
                sql.call("first_value", carried[name]),
                sql.call("lead", sql.column(_NUMBER)),
                sql.call("lead", carried[name]),
            )
        )
        return sql.case([(sql.is_null(place), first)], value)

    paired = sql.select(carried | {f"next_{name}": following(name) for name in own}, drawn)
    variant = sql.column(_VARIANT)
    repeated = sql.select(
        {**sql.columns(paired.named_selects), _VARIANT: dialect.series(0, len(shuffled) - 1)},
        paired,
    )
    kept = sql.columns([ACTUAL, _SEEN, _VARIANT])
    swapped = {
        name: sql.case(
            [
                (
                    sql.one_of(variant, [v for v, some in enumerate(shuffled) if f in some]),
                    sql.column(f"next_{name}"),
                )
            ],
            carried[name],
        )
        for f, name in zip(model.used, own, strict=True)
    }
    rows = dialect.fence(sql.select(kept | swapped, repeated))
    sums = [sql.call("sum", squared_error(len(model.classes), dialect))]
    sums += [sql.count(), sql.count(kept[_SEEN])]
    if not model.classes:
        offset = sql.subtract(kept[ACTUAL], dialect.double(model.mean))
        sums += [sql.call("sum", offset), sql.call("sum", squared(offset, dialect))]
    return sql.select(
        [variant, *sums],
        sql.walled(estimates.estimates(model, dialect, rows, list(kept))),
        group=[variant, *[kept[ACTUAL]] * bool(model.classes)],
    )
