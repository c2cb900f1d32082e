"""The hardest peer: export each table apart, join with numpy, then fit one LightGBM tree.

It relies on what an expert would know of `tpch` and `teaches`: keys are single, small integers,
and none is an orphan.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.peers import Leaves, main
from benchmarks.peers.export import Rows, encode, fetch, select_list
from benchmarks.peers.export_lightgbm import one_tree
from benchmarks.workloads import Role, Workload


def _export(source: str, workload: Workload, role: Role) -> pa.Table:
    own = f"{workload.target} AS target" if role is workload.root else role.key[0]
    columns = [own, *(to.via[0] for to in role.dimensions), *select_list(role, "t")]
    return fetch(source, f"SELECT {', '.join(columns)} FROM {workload.schema}.{role.table} t")


def _gather(source: str, workload: Workload) -> Rows:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        exports = pool.map(partial(_export, source, workload), workload.roles)
        tables = dict(zip(workload.roles, exports, strict=True))

    # For each role, the position in its table of each root row's match.
    positions: dict[Role, np.ndarray | slice] = {workload.root: slice(None)}
    for parent, role in workload.root.links():
        keys = tables[role][role.key[0]].to_numpy()
        position_of = np.empty(keys.max() + 1, np.intp)
        position_of[keys] = np.arange(len(keys))
        positions[role] = position_of[tables[parent][role.via[0]].to_numpy()][positions[parent]]

    rows = Rows.blank(workload, tables[workload.root]["target"])
    features = [(role, name) for role in workload.roles for name in role.features]

    def fill(column: int) -> None:
        role, name = features[column]
        rows.features[:, column] = encode(tables[role][f"t_{name}"])[positions[role]]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, range(len(features))))
    return rows


def fit(source: str, workload: Workload, depth: int) -> Leaves:
    return one_tree(_gather(source, workload), workload, depth)


if __name__ == "__main__":
    main(fit)
