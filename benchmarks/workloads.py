"""The stars that are learned from. The data, stardt's options and the peers' SQL follow these."""

from collections.abc import Iterator
from dataclasses import dataclass, replace


@dataclass(frozen=True, eq=False)
class Role:
    """A table at one place in a star, with the features that it gives. Compared by identity."""

    table: str
    key: tuple[str, ...]
    via: tuple[str, ...] = ()  # The parent's columns that reference `key`.
    numbers: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    dimensions: tuple[Role, ...] = ()
    orphans: bool = False  # Whether peers need an outer join to keep every root row.
    name: str = ""  # stardt's name for the role, where the table's other roles give no features.

    @property
    def features(self) -> tuple[str, ...]:
        return self.numbers + self.dates + self.categories

    def links(self) -> Iterator[tuple[Role, Role]]:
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
    script: str = ""  # The file that makes its tables, if it has another name.
    before: str = ""  # SQL to run before the script, and after it.
    after: str = ""
    through_view: bool = False
    as_of: str = ""  # If given, the last role has the label, and those before it are its children.

    @property
    def schema(self) -> str:
        return f"bench_{self.name}"

    @property
    def root_name(self) -> str:
        return self.root.table + "_view" * self.through_view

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

_ORDERS = replace(
    _LINEITEM.dimensions[0],
    categories=("o_orderpriority",),  # Its status, like a line's, is set after the order's date.
    dimensions=(replace(_CUSTOMER, dimensions=()),),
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

_SALE = Role(
    "sale",
    ("id",),
    numbers=("price", "weight", "quantity"),
    dates=("day",),
    categories=("channel",),
    dimensions=(
        Role("store", ("store_id",), ("store_id",), ("area", "opened"), categories=("region",)),
        Role(
            "buyer",
            ("buyer_id",),
            ("buyer_id",),
            ("age", "income", "score"),
            categories=("segment",),
        ),
    ),
)
_MORE_COLUMNS = {
    f"x{n}": [f"uniform(id, {100 + n})", f"pick(id, {100 + n}, {n})"][n % 2] for n in range(2, 190)
}


def _shape(name: str, root: Role = _SALE, key: str = "n::int", **changes: float) -> Workload:
    variables = {"rows": 1e6, "classes": 2, "signal": 1, "skew": 1, "nulls": 0} | changes
    settings = "".join(f"SET VARIABLE {name} = {value};" for name, value in variables.items())
    return Workload(name, root, script="sales", before=f"{settings} CREATE MACRO key(n) AS {key}")


SHAPES = [
    _shape("sales"),
    _shape("weak_label", signal=0.05),
    _shape("ten_classes", classes=10),
    replace(
        _shape("wide", replace(_SALE, numbers=(*_SALE.numbers, *_MORE_COLUMNS)), rows=2e5),
        after="CREATE OR REPLACE TABLE sale AS SELECT *, "
        + ", ".join(f"{value} AS {name}" for name, value in _MORE_COLUMNS.items())
        + " FROM sale",
    ),
    _shape("many_items", replace(_SALE, categories=("channel", "item"))),
    _shape("skewed_keys", skew=8),
    _shape("nulls", nulls=0.3),
    _shape("text_keys", key="'key-' || md5(n::text)[:12] || n"),
    replace(_shape("view"), through_view=True),
    _shape("one_table", replace(_SALE, dimensions=())),
]

WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("tpch", _LINEITEM),
        Workload("customers", replace(_LINEITEM, dimensions=(_ORDERS,)), as_of="1997-01-01"),
        Workload("teaches", _TEACHES),
        Workload("flights", _FLIGHTS, "arr_delay > 15", unlabelled=True),
        *(
            Workload(
                f"titanic{n}",
                _TITANIC,
                "survivor",
                script="titanic",
                before=f"SET VARIABLE copies = greatest(1, {n} * getvariable('scale'))::int",
            )
            for n in (1, 50, 500, 5000)
        ),
        *SHAPES,
    )
}
