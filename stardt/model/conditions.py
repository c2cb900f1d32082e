"""The test that leads down a branch, merged along a path, in words and in SQL."""

from collections.abc import Iterable
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from stardt import sql
from stardt.engines.dialect import Dialect
from stardt.model.listing import Categories, Listing
from stardt.model.tree import Fitted, Split, Step
from stardt.sql import Expr
from stardt.values import NUMBERS, ColumnType, Kind

ALWAYS_LISTED = 4  # categories of the larger child; more are given as "not in" the others'


class Condition(Struct, frozen=True):
    feature: int
    takes_missing: bool
    saw_missing: bool
    takes_values: bool = True
    above: str | None = None
    at_most: str | None = None
    seen: tuple[str, ...] | None = None  # the categories that training sent this way
    refused: tuple[str, ...] | None = None  # if given, all other categories come this way

    @staticmethod
    def of(split: Split, branch: int) -> Condition:
        base = Condition(split.feature, branch == split.missing, split.saw_missing)
        if split.categories:
            seen = split.categories[branch]
            if branch != split.unseen:
                return replace(base, seen=seen, takes_values=bool(seen))
            others = (c for b, group in enumerate(split.categories) if b != branch for c in group)
            return replace(base, seen=seen, refused=tuple(others))
        if branch > len(split.thresholds):
            return replace(base, takes_values=False)
        edges = (None, *split.thresholds, None)
        return replace(base, above=edges[branch], at_most=edges[branch + 1])

    def then(self, later: Condition) -> Condition:
        """Both tests of one feature as one. A later threshold is always the narrower."""
        if later.refused is not None and self.refused is not None:
            later = replace(later, refused=self.refused + later.refused)
        elif later.refused is not None and self.seen is not None:
            refused = set(later.refused)
            later = replace(
                later, seen=tuple(c for c in self.seen if c not in refused), refused=None
            )
        return replace(
            later,
            takes_missing=self.takes_missing and later.takes_missing,
            above=later.above or self.above,
            at_most=later.at_most or self.at_most,
        )

    def sql(self, model: Fitted, dialect: Dialect, listing: Listing | None = None) -> Expr:
        if self.at_most is not None and not self.takes_missing:
            # NaN is above every number, so it fails this test without being made NULL first.
            its = model.features[self.feature]
            return self.test(model, dialect, model.star.roles.column(its.role, its.column))
        return self.test(model, dialect, feature_value(model, self.feature, dialect), listing)

    def test(
        self, model: Fitted, dialect: Dialect, value: Expr, listing: Listing | None = None
    ) -> Expr:
        """With a `listing`, its columns must be in reach."""
        feature = model.features[self.feature]

        def among(categories: Categories) -> Expr:
            if listing and (looked_up := listing.among(self.feature, categories)):
                return looked_up
            return sql.one_of(value, [dialect.literal(feature.type, c) for c in categories])

        tests = []
        if self.refused:
            tests.append(sql.negate(among(self.refused)))
        elif self.refused is None and self.seen is not None:
            tests.append(among(self.seen))
        if self.above is not None:
            tests.append(sql.greater(value, dialect.literal(feature.type, self.above)))
        if self.at_most is not None:
            tests.append(sql.at_most(value, dialect.literal(feature.type, self.at_most)))
        present = sql.all_of(tests or [sql.not_null(value)]) if self.takes_values else None
        return sql.any_of([present, sql.is_null(value) if self.takes_missing else None])

    def words(self, model: Fitted, width: int | None = None) -> str:
        """What training saw go this way. A list of categories is cut to about `width`."""
        name, kind = model.feature_name(self.feature), model.features[self.feature].type
        if not self.takes_values or self.seen == ():
            return f"{name} is missing"
        if self.seen is not None:
            others = self.refused is not None and len(self.seen) > max(
                len(self.refused), ALWAYS_LISTED
            )
            if self.refused == ():
                return f"{name} is not missing"
            named = self.refused or () if others else self.seen
            listed = [shown(kind, c) for c in named[: width or None]]  # no more could fit
            listed = _abridged(listed, len(named), width) if width else listed
            if len(listed) == 1:
                test = f"{name} {'!=' if others else '='} {listed[0]}"
            else:
                test = f"{name} {'not in' if others else 'in'} ({', '.join(listed)})"
        elif self.at_most is not None:
            lower = "" if self.above is None else f"{shown(kind, self.above)} < "
            test = f"{lower}{name} <= {shown(kind, self.at_most)}"
        elif self.above is not None:
            test = f"{name} > {shown(kind, self.above)}"
        else:
            return f"{name} is not missing"
        return f"{test} or missing" if self.takes_missing and self.saw_missing else test


def feature_value(model: Fitted, feature: int, dialect: Dialect) -> Expr:
    its = model.features[feature]
    return dialect.comparable(model.star.roles.column(its.role, its.column), its.type)


def shown(kind: ColumnType, value: str) -> str:
    if kind.kind in (*NUMBERS, Kind.BOOLEAN):
        return value
    return "'" + value.replace("'", "''") + "'"


def _abridged(listed: list[str], count: int, width: int) -> list[str]:
    """As many as fit, or else the first with its middle cut out, then a count of the rest."""
    fitting = sum(end <= width for end in accumulate(len(value) + len(", ") for value in listed))
    first, half = listed[0], width // 2
    kept = listed[:fitting] or [
        f"{first[:half]}...{first[-half:]}" if len(first) > width else first
    ]
    rest = count - len(kept)
    return [*kept, f"and {rest:,} more"] if rest else kept


def merged(path: Iterable[Step]) -> list[Condition]:
    """One condition for each feature on a path."""
    conditions: dict[int, Condition] = {}
    for step in path:
        condition = Condition.of(step.split, step.branch)
        earlier = conditions.get(condition.feature)
        conditions[condition.feature] = earlier.then(condition) if earlier else condition
    return list(conditions.values())
