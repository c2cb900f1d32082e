"""A star as a page holds it."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from stardt.log import printable
from stardt.star.roles import ROOT, Age, Roles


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
            join=None if role == ROOT else printable(_link(roles, role)),
            features=[printable(column) for its, column in columns if its == role],
            importance=None if importances is None else importances.get(roles[role].name, 0),
        )
        for role in [ROOT, *roles.on_the_way({*also, *(role for role, _ in columns)})]
    ]


def _link(roles: Roles, role: int) -> str:
    if isinstance(roles[role].derived, Age):  # which is worked out, and joins nothing
        return "days before the prediction"
    return roles.describe_link(role)
