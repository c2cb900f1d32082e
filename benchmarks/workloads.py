"""The stars that are learned from. The data, stardt's options and the peers' SQL follow these."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Role:
    """A table at one place in a star, with the features that it gives. Compared by identity."""

    table: str
    key: tuple[str, ...]
    via: tuple[str, ...] = ()  # The parent's columns that reference `key`.
    numbers: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    dimensions: tuple["Role", ...] = ()
    orphans: bool = False  # Whether peers need an outer join to keep every root row.
    name: str = ""  # stardt's name for the role, where the table's other roles give no features.

    @property
    def features(self) -> tuple[str, ...]:
        return self.numbers + self.dates + self.categories

    def links(self) -> Iterator[tuple["Role", "Role"]]:
        """Every (parent, dimension) pair below this role, parents first."""
        for dimension in self.dimensions:
            yield self, dimension
            yield from dimension.links()


@dataclass(frozen=True)
class Workload:
    name: str
    root: Role
    target: str = "label"
    unlabelled: bool = False  # Whether some rows have no target.
    copies: int = 1  # How often the Titanic rows are repeated.

    @property
    def schema(self) -> str:
        return f"bench_{self.name}"

    @property
    def roles(self) -> list[Role]:
        return [self.root, *(dimension for _, dimension in self.root.links())]

    def alias(self, role: Role) -> str:
        return f"{role.table}_{self.roles.index(role)}"


def _nation(via: str) -> Role:
    region = Role("region", ("r_regionkey",), ("n_regionkey",), categories=("r_name",))
    return Role("nation", ("n_nationkey",), (via,), categories=("n_name",), dimensions=(region,))


_CUSTOMER = Role(
    "customer",
    ("c_custkey",),
    ("o_custkey",),
    numbers=("c_acctbal",),
    categories=("c_mktsegment",),
    dimensions=(_nation("c_nationkey"),),
)
_LINEITEM = Role(
    "lineitem",
    ("l_orderkey", "l_linenumber"),
    numbers=("l_quantity", "l_extendedprice", "l_discount", "l_tax"),
    dates=("l_shipdate",),
    categories=("l_shipinstruct", "l_shipmode"),
    dimensions=(
        Role(
            "orders",
            ("o_orderkey",),
            ("l_orderkey",),
            numbers=("o_totalprice",),
            dates=("o_orderdate",),
            categories=("o_orderpriority", "o_orderstatus"),
            dimensions=(_CUSTOMER,),
        ),
        Role(
            "part",
            ("p_partkey",),
            ("l_partkey",),
            numbers=("p_size", "p_retailprice"),
            categories=("p_brand", "p_container"),
        ),
        Role(
            "supplier",
            ("s_suppkey",),
            ("l_suppkey",),
            numbers=("s_acctbal",),
            dimensions=(_nation("s_nationkey"),),
        ),
    ),
)

_TEACHES = Role(
    "teaches",
    ("id",),
    dimensions=tuple(
        Role(
            table,
            (f"{table}_id",),
            (f"{table}_id",),
            numbers=(*(f"f{n}" for n in range(1, 9)), *(f"i{n}" for n in range(1, 7))),
            categories=tuple(f"c{n}" for n in range(1, 7)),
        )
        for table in ("professor", "student", "course")
    ),
)

_FLIGHTS = Role(
    "flights",
    ("id",),
    numbers=("month", "day", "sched_dep_time", "sched_arr_time", "distance"),
    categories=("origin",),
    dimensions=(
        Role("airlines", ("carrier",), ("carrier",), categories=("name",)),
        Role(
            "airports",
            ("faa",),
            ("dest",),
            numbers=("lat", "lon", "alt"),
            categories=("tzone",),
            orphans=True,
            name="dest",
        ),
        Role(
            "planes",
            ("tailnum",),
            ("tailnum",),
            numbers=("year", "engines", "seats"),
            categories=("manufacturer", "engine"),
            orphans=True,
        ),
        Role(
            "weather",
            ("origin", "time_hour"),
            ("origin", "time_hour"),
            numbers=(
                *("temp", "dewp", "humid", "precip", "pressure", "visib"),
                *("wind_dir", "wind_speed", "wind_gust"),
            ),
            orphans=True,
        ),
    ),
)

_TITANIC = Role("titanic", ("id",), categories=("class", "age", "gender"))

WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("tpch", _LINEITEM),
        Workload("teaches", _TEACHES),
        Workload("flights", _FLIGHTS, "arr_delay > 15", unlabelled=True),
        *(Workload(f"titanic{n}", _TITANIC, "survivor", copies=n) for n in (50, 500, 5000)),
    )
}
