"""Star_DT (Wang, Xu, Yu and She): class counts travel between tables, in place of a join.

Each propagated dimension has a table of (node, key, class, count) beside its own codes: its part
of Star(n), for all the level's nodes at once. Only combinations that occur have a row, so the
paper's all-zero rows never arise.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace
from sqlglot import exp

from stardt import sql
from stardt.counting import layout as columns
from stardt.counting.layout import LABEL, NODE, key_name
from stardt.counting.partition import Partition
from stardt.counting.routing import Splits
from stardt.engines.base import Engine, WorkTable
from stardt.engines.dialect import Dialect
from stardt.sql import Expr


@dataclass(eq=False)
class Dimension:
    role: int
    codes: WorkTable
    children: list[Dimension]
    star: Partition = field(init=False)

    def walk(self) -> Iterator[Dimension]:
        yield self
        for child in self.children:
            yield from child.walk()

    def join_codes(self, rows: Expr, kept: Sequence[str], dialect: Dialect) -> exp.Select:
        """Add this dimension's columns to rows that hold its key."""
        key = key_name(self.role)
        found = sql.columns(kept, "t") | columns.or_missing(
            (name for name in columns.payload(self.codes.columns) if name != key), "codes", dialect
        )
        described = columns.payload(found)
        order = [*(name for name in found if name not in described), *described]
        on = sql.equal(sql.column(key, "t"), sql.column(key, "codes"))
        join = sql.left_join(self.codes.sql("codes"), on)
        return sql.select({name: found[name] for name in order}, rows, joins=[join])


def fact_to_dimension(
    engine: Engine, fact: Partition, dimension: Dimension, nodes: Sequence[int]
) -> None:
    """F2D: group the fact table's counts by the foreign key, and go on to those behind it."""
    keys = sql.columns([NODE, LABEL, key_name(dimension.role)])
    names = [*list(keys)[1:], *columns.measures(fact.table.columns)]
    rows = fact.rows({node: node for node in nodes}, names)
    counts = sql.select(keys | columns.summed(names), rows, group=list(keys.values()))
    table = engine.store(
        f"star{dimension.role}", dimension.join_codes(counts, counts.named_selects, engine.dialect)
    )
    dimension.star = Partition(fact.dialect, fact.layout, table, nodes)
    for child in dimension.children:
        fact_to_dimension(engine, dimension.star, child, nodes)


def dimension_to_fact(engine: Engine, dimension: Dimension, splits: Splits) -> WorkTable | None:
    """D2F: the child to which each key goes, at the nodes that split in or behind a dimension."""
    behind = {feature for inner in dimension.walk() for feature in inner.star.features}
    here = {node: step for node, step in splits.items() if step[0].feature in behind}
    if not here:
        return None
    held = dimension.star.features
    own = {node: step for node, step in here.items() if step[0].feature in held}
    tags = {child: child for _, children in own.values() for child in children}
    indexes = d2f_indexes(engine, dimension.children, here)
    joins, children = follow(indexes)
    tested = replace(dimension.star, pending=own).tag(tags)
    entry = {
        "parent": sql.column(NODE, "t"),
        "key": sql.column(key_name(dimension.role), "t"),
        "child": sql.cast(sql.coalesce(tested, *children), "integer"),
    }
    query = sql.select(
        entry,
        dimension.star.table.sql("t"),
        joins=joins,
        where=sql.one_of(entry["parent"], sorted(here)),
        group=[1, 2, 3],
    )
    index = engine.store("d2f", query, key=["parent", "key"])
    for used in indexes.values():
        engine.release(used)
    return index


def d2f_indexes(
    engine: Engine, dimensions: Sequence[Dimension], splits: Splits
) -> dict[int, WorkTable]:
    indexes = ((d.role, dimension_to_fact(engine, d, splits)) for d in dimensions)
    return {role: index for role, index in indexes if index}


def follow(indexes: Mapping[int, WorkTable]) -> tuple[list[exp.Join], list[Expr]]:
    """The joins of a fact table "t" to D2F indexes, and the child that each of them gives."""
    joins, children = [], []
    for role, index in indexes.items():
        alias = f"d2f_{role}"
        on = [
            sql.equal(sql.column(NODE, "t"), sql.column("parent", alias)),
            sql.equal(sql.column(key_name(role), "t"), sql.column("key", alias)),
        ]
        joins.append(sql.left_join(index.sql(alias), sql.all_of(on)))
        children.append(sql.column("child", alias))
    return joins, children
