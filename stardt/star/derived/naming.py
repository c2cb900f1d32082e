"""Which summaries each of a child's columns gets, and what they are called in rules."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from stardt.star.derived.instants import DATES
from stardt.star.derived.options import window_words
from stardt.star.roles import ROOT, Children, Field, Summary
from stardt.values import NUMBERS, Kind

NAMES = {
    "count": "count({})",
    "first": "days_since_first({})",
    "last": "days_since_last({})",
    "sum": "sum({})",
    "mean": "mean({})",
    "min": "min({})",
    "max": "max({})",
    "distinct": "count(distinct {})",
    "share": "share({})",
    "pending": "count({} is missing)",
    "latest": "days_since_last({})",
    "wait": "mean_days_until({})",
}


class Inputs(Struct, frozen=True):
    """What there is to summarise in one child."""

    counted: bool  # its rows as such
    spanned: bool  # its first and last event
    ordered: list[Field]
    keys: list[Field]
    categorical: dict[Field, bool]  # True if the user named it


def summaries_of(
    name: str,
    children: Children,
    inputs: Inputs,
    frequent: Mapping[Field, list[str]],
    windows: Sequence[int],
) -> Iterator[Summary]:
    """The plainest first, since the first of equally good features is the one that a tree takes."""
    subject = (ROOT, *children.path)[-1]
    for window in [None, *windows] if children.times else [None]:
        for function, field, category in _functions(
            children, inputs, frequent, recent=bool(window)
        ):
            words = name
            if field:
                through = f"{children.roles[field.role].name}." * (field.role != subject)
                words += f".{through}{field.column}"
            if field and category is not None:
                is_text = field.type.kind not in (*NUMBERS, Kind.BOOLEAN)
                words += " = " + ("'" + category.replace("'", "''") + "'" if is_text else category)
            words += f", {window_words(window)}" if window else ""
            yield Summary(NAMES[function].format(words), function, field, category, window)


def _functions(
    children: Children, inputs: Inputs, frequent: Mapping[Field, list[str]], recent: bool
) -> Iterator[tuple[str, Field | None, str | None]]:
    plain = ["count"] * inputs.counted + ["last", "first"] * inputs.spanned
    yield from ((function, None, None) for function in plain)
    for field in inputs.ordered:
        functions = ["sum", "mean"] * (field.type.kind in NUMBERS) + ["min", "max"]
        if children.timed and field.type.kind in DATES:
            functions = [] if recent else ["pending", "latest", *["wait"] * bool(children.times)]
        yield from ((function, field, None) for function in functions)
    categorical = [field for field in inputs.categorical if field in frequent]
    for field in categorical:
        yield from (("share", field, category) for category in frequent[field])
    for field in [*categorical, *inputs.keys]:
        yield "distinct", field, None
