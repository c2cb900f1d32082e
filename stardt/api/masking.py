"""Whether to score with masks, and which dimensions to read from arrays."""

from collections.abc import Callable
from functools import cache

from stardt import sql
from stardt.api.locating import Located
from stardt.model.masks import Masks
from stardt.model.scoring import used_roles
from stardt.star.definition import Definition
from stardt.star.lookups import arrays_pay, has_whole_key
from stardt.star.roles import ROOT


def masks_for(here: Located, rows: Definition) -> Masks | None:
    """Every row of a dimension is tested, which pays only if all the root's rows are scored."""
    engine, model, roles = here.engine, here.model, rows.roles
    dialect, dimensions = engine.dialect, roles.on_the_way(used_roles(model))
    if not (dialect.columnar or dialect.arrays_beat_joins) or rows.where:
        return None
    if not roles.plain(dimensions) or not Masks.can_hold(model):
        return None
    if any(engine.catalog.comment(roles[role].table)[0] for role in [ROOT, *dimensions]):
        return None  # to count a view's rows may take as long as to score them
    if not all(c.readable for role in dimensions for c in here.tables[role].columns.values()):
        return None  # a mask is selected beside all of its table's columns
    length = cache(lambda role: engine.estimate_rows(roles[role].table))
    if not Masks.may_pay(length(ROOT)):
        return None
    in_arrays = _worth_arrays(here, dimensions, length) if dialect.arrays_beat_joins else set()
    masks = Masks(model, dialect, in_arrays)
    return masks if (dialect.columnar or in_arrays) and masks.are_quicker(length) else None


def _worth_arrays(here: Located, dimensions: list[int], length: Callable[[int], int]) -> set[int]:
    roles, found = here.roles, set[int]()
    for role in reversed(dimensions):
        behind = {*roles.children(role)} & {*dimensions}
        is_unique = here.tables[role].is_unique(roles[role].own_key)
        if behind <= found and is_unique and has_whole_key(roles, here.tables, role):
            ends = (sql.call(end, *roles.own_key(role)) for end in ("min", "max"))
            [(least, most)] = here.engine.rows(sql.select(ends, roles.table(role)))
            rows, lookups = length(role), length(roles.parent(role))
            if least is not None and arrays_pay(range(least, most + 1), rows, lookups):
                found.add(role)
    return found
