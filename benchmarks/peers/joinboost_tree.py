"""JoinBoost, which also avoids the join. It only regresses, which on two classes is gini."""

import duckdb
from joinboost.app import DecisionTree
from joinboost.executor import DuckdbExecutor
from joinboost.joingraph import JoinGraph

from benchmarks.peers import Leaves, main, two_classes
from benchmarks.workloads import Workload

# JoinBoost rounds a category's mean to two places when it applies a split. On a 0/1 label that
# would send rows to the wrong side, so the label is 0 or this.
POSITIVE = 1e6


def fit(source: str, workload: Workload, depth: int) -> Leaves:
    # JoinBoost writes many working tables, which are quickest in an in-memory database.
    db = duckdb.connect()
    quoted = source.replace("'", "''")
    db.execute(f"ATTACH '{quoted}' AS source (READ_ONLY)")
    graph = JoinGraph(DuckdbExecutor(db))
    for role in workload.roles:
        is_root, name = role is workload.root, workload.alias(role)
        columns = (
            [f"({workload.target})::int * {POSITIVE}::double AS y"] if is_root else [*role.key]
        )
        columns += [*(to.via[0] for to in role.dimensions), *role.numbers, *role.categories]
        columns += [f"{date} - DATE '1970-01-01' AS {date}" for date in role.dates]
        table = f"source.{workload.schema}.{role.table}"
        db.execute(f"CREATE TABLE {name} AS SELECT {', '.join(columns)} FROM {table}")
        graph.add_relation(name, list(role.features), "y" if is_root else None, [*role.categories])
    for parent, role in workload.root.links():
        graph.add_join(workload.alias(parent), workload.alias(role), [*role.via], [*role.key])

    tree = DecisionTree(max_leaves=2**depth, max_depth=depth)
    tree.fit(graph)
    sums = [leaf.get_semi_ring().get_value() for leaf in tree.leaf_nodes]
    return [two_classes(int(n), (tree.constant_ + total / n) / POSITIVE) for total, n in sums]


if __name__ == "__main__":
    main(fit)
