"""Following links from the root, to find every table and the roles that it plays."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from stardt import names
from stardt.engines.catalog import Catalog, Table, TableName
from stardt.errors import InputError
from stardt.star.links import Link
from stardt.star.roles import ROOT, Constant, Role, Roles

VISITS_ON_A_PATH = 2  # where cycles stop: an employee's manager, but not the manager's manager
MOST_ROLES = 500


class Discovery(Struct, frozen=True):
    roles: Roles
    tables: dict[int, Table]
    enforced: set[int]  # roles whose keys cannot be orphans
    key_columns: dict[int, set[str]]  # columns on either side of any link, followed or not
    unreadable: set[int]
    used: set[str | None]  # the text of each `--join` that was met


def discover(
    catalog: Catalog, root: TableName, links: Sequence[Link], dead_ends: Collection[str]
) -> Discovery:
    """Walk depth first, in column order. No link is followed out of a table in `dead_ends`."""
    described = catalog.describe(_reachable(root, links))
    roles: list[Role] = []
    enforced: set[int] = set()
    unreadable: set[int] = set()
    key_columns: dict[int, set[str]] = {}
    given_names: set[int] = set()
    used: set[str | None] = set()

    def visit(role: Role, path: list[TableName]) -> None:
        index = len(roles)
        if index == MOST_ROLES:
            raise InputError(
                f"the links from {root} lead to more than {MOST_ROLES} roles; "
                "drop some tables with --exclude"
            )
        roles.append(role)
        table = described[role.table]
        outgoing = links_from(role, table, links, described, used)
        key_columns[index] = {*role.own_key, *(c for link in outgoing for c, _ in link.keys)}
        if index != ROOT and not may_follow(role, described[path[-2]], table):
            unreadable.add(index)
            return
        if index != ROOT and names.lookup(table.name.name, dead_ends):
            return
        for link in outgoing:
            back = index != ROOT and link.target == path[-2] and _reversed(link, role)
            if back or path.count(link.target) >= VISITS_ON_A_PATH:
                continue
            if link.enforced and not described[link.target].filtered:
                enforced.add(len(roles))
            if link.role_name:
                given_names.add(len(roles))
            name = link.role_name or "_".join(column for column, _ in link.keys)
            child = Role(name, link.target, index, link.keys, link.tests, link.source_tests)
            visit(child, [*path, link.target])

    visit(Role(root.name, root), [root])
    tables = {i: described[role.table] for i, role in enumerate(roles)}
    return Discovery(_named(roles, given_names), tables, enforced, key_columns, unreadable, used)


def check_joins_used(found: Discovery, links: Sequence[Link], dead_ends: Collection[str]) -> None:
    for link in links:
        source = link.source if isinstance(link.source, str) else link.source.name
        if link.typed and link.typed not in found.used and not names.lookup(source, dead_ends):
            raise InputError(
                f'--join "{link.typed}" starts at "{source}", which no link from '
                f"{found.roles[ROOT].table.name} reaches; put the referencing table on the left, "
                "or summarise it with --children"
            )


def _reachable(root: TableName, links: Sequence[Link]) -> set[TableName]:
    targets = defaultdict(set)
    for link in links:
        targets[link.source].add(link.target)
    found = {root} | {link.target for link in links if link.typed}
    queue = list(found)
    for table in queue:
        queue.extend(targets[table] - found)
        found |= targets[table]
    return found


def links_from(
    role: Role,
    table: Table,
    links: Sequence[Link],
    described: dict[TableName, Table],
    used: set[str | None],
) -> list[Link]:
    """The links out of a role, their columns resolved. A `--join` can rename a declared one."""
    found: dict[object, Link] = {}
    for link in links:
        by_role = isinstance(link.source, str) and link.source.casefold() == role.name.casefold()
        if link.source != role.table and not by_role:
            continue
        used.add(link.typed)
        target = described[link.target]
        link = replace(
            link,
            keys=tuple((table.column(a).name, target.column(b).name) for a, b in link.keys),
            tests=tuple(Constant(target.column(t.column).name, t.value) for t in link.tests),
            source_tests=tuple(
                Constant(table.column(t.column).name, t.value) for t in link.source_tests
            ),
        )
        identity = (link.target, frozenset(link.keys), link.tests, link.source_tests)
        if same := found.get(identity):
            link = replace(same, role_name=link.role_name or same.role_name)
        found[identity] = link
    place = {column: i for i, column in enumerate(table.columns)}
    return sorted(
        found.values(), key=lambda k: (sorted(place[c] for c, _ in k.keys), k.target.name)
    )


def _reversed(link: Link, role: Role) -> bool:
    return {(b, a) for a, b in link.keys} == set(role.keys)


def may_follow(role: Role, parent: Table, table: Table) -> bool:
    own = [*role.own_key, *(test.column for test in role.tests)]
    parents = [*role.foreign_key, *(test.column for test in role.parent_tests)]
    return all(table.columns[c].readable for c in own) and all(
        parent.columns[c].readable for c in parents
    )


def _named(roles: list[Role], given: set[int]) -> Roles:
    """A table in one role lends it its name. Other roles keep their key's name, and where those
    collide, all but the one nearest the root take their parent's name in front."""
    uses = Counter(role.table.name for role in roles)
    depths = [0] * len(roles)
    for i, role in enumerate(roles):
        depths[i] = 0 if role.parent is None else depths[role.parent] + 1
    wanted = [
        role.table.name if uses[role.table.name] == 1 and i not in given else role.name
        for i, role in enumerate(roles)
    ]
    final: list[str] = []
    for i, role in enumerate(roles):
        name = wanted[i]
        rivals = (j for j, other in enumerate(wanted) if other == name and j != i)
        if role.parent is not None and any(depths[j] <= depths[i] for j in rivals):
            name = f"{final[role.parent]}_{name}" if role.parent else f"{name}_{role.table.name}"
        while name in final:
            name += "_"
        final.append(name)
    return Roles(tuple(replace(role, name=name) for role, name in zip(roles, final, strict=True)))
