"""JoinBoost, which also avoids the join. It only regresses, which on two classes is gini."""

import duckdb
from joinboost.app import DecisionTree
from joinboost.executor import DuckdbExecutor
from joinboost.joingraph import JoinGraph

from benchmarks.peers import Leaves, main, two_classes
from benchmarks.workloads import Role, Workload

# JoinBoost rounds a category's mean to two places when it applies a split. On a 0/1 label that
# would send rows to the wrong side, so the label is 0 or this.
POSITIVE = 1e6

# It loses the rows of NULLs and of orphan keys, so NULL becomes a value below all others, and
# orphans point to a dimension's row of those.
_MISSING = {"numbers": "-1e9", "dates": "-1000000", "categories": "'missing'"}


def join_graph(source: str, workload: Workload) -> JoinGraph:
    # JoinBoost writes many working tables, which are quickest in an in-memory database.
    db = duckdb.connect()
    quoted = source.replace("'", "''")
    db.execute(f"ATTACH '{quoted}' AS source (READ_ONLY)")
    graph = JoinGraph(DuckdbExecutor(db))
    has_gaps = any(role.orphans for role in workload.roles)
    for role in reversed(workload.roles):
        name, is_root = workload.alias(role), role is workload.root
        query = _rows(workload, role, has_gaps)
        db.execute(f"CREATE TABLE {name} AS {query}")
        features, categories = (
            [f"{name}_{c}" for c in some] for some in (role.features, role.categories)
        )
        graph.add_relation(name, features, "y" if is_root else None, categories)
    for parent, role in workload.root.links():
        key = [f"{workload.alias(role)}_key"]
        graph.add_join(workload.alias(parent), workload.alias(role), key, key)
    return graph


def _rows(workload: Workload, role: Role, has_gaps: bool) -> str:
    name, joins, blank = workload.alias(role), "", []
    if role is workload.root:
        columns = [f"({workload.target})::int * {POSITIVE}::double AS y"]
    else:
        columns = [f"t.{'rowid' if role.orphans else role.key[0]} AS {name}_key"]
    for to in role.dimensions:
        alias, key = workload.alias(to), f"t.{to.via[0]}"
        if to.orphans:
            on = " AND ".join(f"t.{a} = {alias}.{b}" for a, b in zip(to.via, to.key, strict=True))
            joins += f" LEFT JOIN source.{workload.schema}.{to.table} {alias} ON {on}"
            key = f"coalesce({alias}.rowid, -1)"
        columns.append(f"{key} AS {alias}_key")
    for kind, missing in _MISSING.items():
        for column in getattr(role, kind):
            value = f"t.{column} - DATE '1970-01-01'" if kind == "dates" else f"t.{column}"
            value = f"coalesce({value}, {missing})" if has_gaps else value
            columns.append(f"{value} AS {name}_{column}")
            blank.append(missing)
    query = f"SELECT {', '.join(columns)} FROM source.{workload.schema}.{role.table} t{joins}"
    if role is workload.root and workload.unlabelled:
        query += f" WHERE ({workload.target}) IS NOT NULL"
    if role.orphans:
        query += f" UNION ALL SELECT {', '.join(['-1'] * (1 + len(role.dimensions)) + blank)}"
    return query


def fit(source: str, workload: Workload, depth: int) -> Leaves:
    tree = DecisionTree(max_leaves=2**depth, max_depth=depth)
    tree.fit(join_graph(source, workload))
    sums = [leaf.get_semi_ring().get_value() for leaf in tree.leaf_nodes]
    return [two_classes(int(n), (tree.constant_ + total / n) / POSITIVE) for total, n in sums]


if __name__ == "__main__":
    main(fit)
