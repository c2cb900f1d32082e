"""What the peers that summarise child tables share: the export, and the tree at the end."""

import pandas as pd
import pyarrow as pa
from sklearn.tree import DecisionTreeClassifier

from benchmarks.peers import Leaves
from benchmarks.peers.export import fetch
from benchmarks.peers.export_sklearn import leaves_of
from benchmarks.workloads import Role, Workload


def export(source: str, workload: Workload, role: Role) -> pd.DataFrame:
    """A table's features and keys. Rows from the moment on stay in the database."""
    keys = [*role.key[: role is not workload.root], *(to.via[0] for to in role.dimensions)]
    columns = [f"{c}::float8 AS {c}" if c in role.numbers else c for c in role.features]
    columns += [] if role.dates else [workload.target]
    query = f"SELECT {', '.join(keys + columns)} FROM {workload.schema}.{role.table}"
    query += f" WHERE {role.dates[0]} < DATE '{workload.as_of}'" if role.dates else ""
    table = fetch(source, query)
    for date in role.dates:
        place = table.column_names.index(date)
        table = table.set_column(place, date, table[date].cast(pa.timestamp("ns")))
    return table.to_pandas(categories=list(role.categories))


def fit_tree(
    workload: Workload, parents: pd.DataFrame, summaries: pd.DataFrame, depth: int
) -> Leaves:
    """`summaries` are indexed by the parents' key. Categories go in as ranks."""
    top = workload.roles[-1]
    rows = parents.set_index(top.key[0]).sort_index().join(summaries)
    for column in top.categories:
        rows[column] = rows[column].astype(str).rank(method="dense")
    label = rows.pop(workload.target).astype(bool)
    learner = DecisionTreeClassifier(max_depth=depth, random_state=0)
    return leaves_of(learner.fit(rows.astype("float32"), label))
