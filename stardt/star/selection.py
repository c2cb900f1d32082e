"""Which columns may be features, from their names, their types and the user's lists."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from stardt import names
from stardt.engines.catalog import Column
from stardt.errors import InputError
from stardt.star import Place
from stardt.star.definition import Definition
from stardt.star.discovery import Discovery
from stardt.star.patterns import patterns_of
from stardt.star.roles import ROOT, Roles
from stardt.values import ColumnType, Kind

_AUDIT = re.compile(
    r"(?i)_?(dbt_|_?(fivetran|airbyte|sdc)_|etl_).*"
    r"|_*(last_?)?(updated?|modified|loaded|synced|inserted|ingested|extracted)_?(at|on|by|ts|date|time)"
    r"|last_?(updated?|modified)"
)
# How the name of a summary or an age starts.
SUMMARY = re.compile(r"(count|sum|mean|min|max|share|days_since(_first|_last)?|mean_days_until)\(")
EXCLUDED, NOT_LISTED = "excluded", "not in --features"
KEYS = KEY, LIKE_A_KEY = "key", "named like a key"
KEY_IN_TARGET = "its key is used by the target"
FREE_TEXT_LENGTH = 64  # mean characters in a value
FEW_CATEGORIES = 20  # no rule of thumb doubts a column with so few
NEAR_UNIQUE = 0.8

# The last two are pandas' names for its index.
_KEY_NAME = re.compile(r"(?i:(.*[_ ])?id)|.*[a-z0-9](Id|ID)|__index_level_\d__|Unnamed: 0")


class Lists(Struct, frozen=True):
    features: Sequence[str] | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()


class Candidate(Struct, frozen=True):
    role: int
    column: str
    type: ColumnType
    categorical: bool
    named: bool  # the user asked for it by name, so no rule of thumb leaves it out


class Selection(Struct):
    candidates: list[Candidate] = field(default_factory=list)
    left_out: dict[Place, str] = field(default_factory=dict)
    roles_left_out: dict[int, str] = field(default_factory=dict)


def select_features(
    found: Discovery,
    definition: Definition,
    lists: Lists,
    in_target: set[Place],
    overruled: Mapping[int, str] | None = None,
) -> Selection:
    patterns = patterns_of(found)
    excluded = patterns.places("--exclude", lists.exclude)
    listed = patterns.places("--features", lists.features or ())
    listed |= patterns.places("--include", lists.include)
    categorical = patterns.places("--categorical", lists.categorical)
    by_name = [*(lists.features or ()), *lists.include, *lists.categorical]
    named = patterns.named(by_name)
    # "*_id" asks for keys as surely as their names do, but "planes.*" only asks for a table.
    narrow = [t for t in [*lists.include, *lists.categorical] if _is_narrow_pattern(t)]
    asked = named | patterns.places("", narrow)
    forbidden = _forbidden(found, definition, in_target)
    selection = Selection(roles_left_out=roles_left_out(found, definition, lists, overruled))

    for role, table in found.tables.items():
        if role in selection.roles_left_out:
            continue
        for column in table.columns.values():
            place = (role, column.name)
            if place in excluded:
                reason = EXCLUDED
            elif lists.features is not None and place not in listed:
                reason = NOT_LISTED
            elif (reason := _unusable(column)) and place in named:
                raise InputError(f"{found.roles[role].name}.{column.name} cannot be used: {reason}")
            reason = forbidden.get(place) or reason
            if not reason and place not in asked:
                is_key = column.name in {*found.key_columns[role], *table.primary_key}
                reason = KEY if is_key else _unlikely(column)
            if reason or column.type is None:
                selection.left_out[place] = reason
                continue
            is_category = place in categorical or not column.type.ordered
            selection.candidates.append(
                Candidate(role, column.name, column.type, is_category, place in asked)
            )
    return selection


def _is_narrow_pattern(text: str) -> bool:
    return "*" in text and names.dotted_parts(text)[-1] != "*"


def _unusable(column: Column) -> str:
    if not column.readable:
        return "no permission to read it"
    return "" if column.type else f"a tree cannot split on type {column.declared}"


def _unlikely(column: Column) -> str:
    if _AUDIT.fullmatch(column.name):
        return "audit column"
    whole = column.type and column.type.kind is Kind.INTEGER
    return LIKE_A_KEY if whole and _KEY_NAME.fullmatch(column.name) else ""


def unlike_categories(distinct: int, rows: int, characters: int, repeats_known: bool = True) -> str:
    """Why text with these counts is not worth taking as categories, if it is not."""
    if distinct <= FEW_CATEGORIES:
        return ""
    if characters > FREE_TEXT_LENGTH * rows:
        return "free text"
    return "nearly unique" if repeats_known and distinct > NEAR_UNIQUE * rows else ""


def _forbidden(found: Discovery, definition: Definition, in_target: set[Place]) -> dict[Place, str]:
    """Columns that no list can make into features."""
    forbidden = {
        (ROOT, name): KEY for name in definition.key if name not in found.tables[ROOT].primary_key
    }
    if definition.weight and (column := definition.weight.bare_column):
        forbidden[column.role, column.column] = "the weight"
    forbidden |= dict.fromkeys(in_target, "used by the target")
    column = definition.target.expression.bare_column if definition.target else None
    if column and column.role != ROOT:
        for name in found.roles[column.role].foreign_key:
            forbidden[found.roles.parent(column.role), name] = "key to the target's table"
    return forbidden


def roles_left_out(
    found: Discovery,
    definition: Definition,
    lists: Lists,
    overruled: Mapping[int, str] | None = None,
) -> dict[int, str]:
    """`overruled` says for some roles why they would bring the target back; "" if they cannot."""
    reasons = {}
    if definition.target:
        expression = definition.target.expression
        used = {(reference.role, reference.column) for reference in expression.references}
        for index, role in enumerate(found.roles):
            if role.keys and all((role.parent, name) in used for name in role.foreign_key):
                reasons[index] = KEY_IN_TARGET
        if (column := expression.bare_column) and column.role != ROOT:
            reasons[column.role] = "it holds the target"
    reasons = _with_those_behind(found.roles, reasons | dict(overruled or {}))
    excluded = dict.fromkeys(patterns_of(found).excluded_roles(lists.exclude), EXCLUDED)
    unreadable = dict.fromkeys(found.unreadable, "no permission to read it or its key")
    return _with_those_behind(found.roles, excluded | unreadable) | reasons | unreadable


def _with_those_behind(roles: Roles, reasons: dict[int, str]) -> dict[int, str]:
    for index, role in enumerate(roles):
        if role.parent is not None and reasons.get(role.parent):
            reasons.setdefault(index, f"behind {roles[role.parent].name}")
    return {role: reason for role, reason in reasons.items() if reason}
