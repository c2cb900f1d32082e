"""Export the tables, make stardt's summaries with pandas' aggregates, then fit scikit-learn."""

import pandas as pd

from benchmarks.peers import Leaves, main
from benchmarks.peers.export_children import export, fit_tree
from benchmarks.workloads import Role, Workload


def summarise(rows: pd.DataFrame, role: Role, key: str, moment: pd.Timestamp) -> pd.DataFrame:
    groups = rows.groupby(key)
    count = groups.size()
    parts = [count, groups[list(role.numbers)].agg(["sum", "mean", "min", "max"])]
    parts += [(moment - groups[role.dates[0]].agg(end)).dt.days for end in ("min", "max")]
    for column in role.categories:
        counts = rows.groupby([key, column], observed=True).size().unstack(fill_value=0)
        parts += [counts.div(count, axis=0), (counts > 0).sum(axis=1)]
    return pd.concat(parts, axis=1, ignore_index=True).add_prefix(role.table)


def fit(source: str, workload: Workload, depth: int) -> Leaves:
    lines, orders, _ = workload.roles
    line_rows, order_rows, parents = (export(source, workload, role) for role in workload.roles)
    key, moment = orders.dimensions[0].via[0], pd.Timestamp(workload.as_of)
    line_rows[key] = line_rows[orders.via[0]].map(order_rows.set_index(orders.key[0])[key])
    summaries = [
        summarise(order_rows, orders, key, moment),
        summarise(line_rows, lines, key, moment),
    ]
    return fit_tree(workload, parents, pd.concat(summaries, axis=1), depth)


if __name__ == "__main__":
    main(fit)
