"""What may be wrong with the derived roles of a model that was read from a file."""

from collections.abc import Iterable, Iterator

from stardt.engines import DIALECTS
from stardt.errors import InputError
from stardt.star import expressions
from stardt.star.derived.instants import DATES, DAY
from stardt.star.derived.naming import NAMES
from stardt.star.roles import ROOT, Age, Children, Field, Roles, Stored, Summary, Versions
from stardt.values import is_text_of


def faults(roles: Roles, used: Iterable[tuple[int, str]]) -> Iterator[str]:
    """Each check may rely on those before it."""
    if moment := roles.moment:
        at, timeless = moment.expression, Roles(roles.all)
        known = at.dialect in DIALECTS and at.roles <= {*range(len(roles.all))}
        if not (known and timeless.plain(at.roles) and moment.type.kind in DATES):
            yield "its moment is inconsistent"
        try:
            expressions.parse(at.resolved_text(roles), at.dialect)
        except InputError as error:
            yield str(error)
    for role, own in enumerate(roles):
        if (own.timed and not moment) or not _is_sound(roles, role):
            yield f"its role {own.name} is inconsistent"
    for role, name in used:
        derived = roles[role].derived
        if isinstance(derived, Children) and name not in (s.name for s in derived.summaries):
            yield f"it does not define {name}"


def _is_sound(roles: Roles, role: int) -> bool:
    match derived := roles[role].derived:
        case Age():
            return role != ROOT and len(roles[role].keys) == 1 and _are_dates(roles, derived.of)
        case Versions():
            dated = all(kind.kind in DATES for _, kind in (derived.start, derived.end))
            return role != ROOT and dated and 0 <= derived.overhang <= DAY
        case Children(roles=own):
            steps = range(1, len(own.all))
            return (
                role != ROOT
                and bool(own.all)
                and all(0 <= own.parent(i) < i and own[i].keys for i in steps)
                and all(not own[i].computed and _is_sound(own, i) for i in (ROOT, *steps))
                and set(derived.path) <= set(steps)
                and _are_dates(own, *derived.times)
                and all(_is_summary(own, summary) for summary in derived.summaries)
            )
    return not isinstance(derived, Stored)


def _are_dates(roles: Roles, *fields: Field) -> bool:
    return all(0 <= field.role < len(roles.all) and field.type.kind in DATES for field in fields)


def _is_summary(roles: Roles, summary: Summary) -> bool:
    field, category = summary.of, summary.category
    if field is None:
        return summary.function in ("count", "first", "last")
    labelled = summary.function != "share" or is_text_of(field.type, str(category))
    return summary.function in NAMES and 0 <= field.role < len(roles.all) and labelled
