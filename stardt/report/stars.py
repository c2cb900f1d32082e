"""A star as a page holds it."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from stardt.log import printable
from stardt.star.roles import ROOT, Roles


class DrawnRole(Struct, frozen=True):
    id: int
    parent: int | None
    name: str
    table: str
    join: str | None
    features: list[str]
    importance: float | None  # None before training


def drawn_star(
    roles: Roles,
    columns: Collection[tuple[int, str]],
    also: Collection[int],
    importances: Mapping[str, float] | None = None,
) -> Sequence[DrawnRole]:
    """The roles that lead to these (role, column) pairs, or to the roles in `also`."""
    return [
        DrawnRole(
            id=role,
            parent=roles[role].parent,
            name=printable(roles[role].name),
            table=printable(str(roles[role].table)),
            join=None if role == ROOT else printable(roles.describe_link(role)),
            features=[printable(column) for its, column in columns if its == role],
            importance=None if importances is None else importances.get(roles[role].name, 0),
        )
        for role in [ROOT, *roles.on_the_way({*also, *(role for role, _ in columns)})]
    ]
