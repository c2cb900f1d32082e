"""The binned peer: export the join, then fit one LightGBM tree."""

import os
from typing import Any

import lightgbm

from benchmarks.cases import BINS
from benchmarks.peers import Leaves, main, two_classes
from benchmarks.peers.export import Rows, export_join
from benchmarks.workloads import Workload

PARAMETERS = {
    # On a 0/1 label squared error picks gini's splits, and a leaf's value is its class share.
    "objective": "regression",
    "learning_rate": 1,
    "max_bin": BINS,
    # No regularisation, and any subset of categories, as in stardt's unpruned tree.
    "min_data_in_leaf": 1,
    "min_data_per_group": 1,
    "cat_l2": 0,
    "cat_smooth": 0,
    "max_cat_to_onehot": 1,
    "max_cat_threshold": BINS,
    # For one tree the layouts are as fast as each other, and naming one skips a trial of both.
    "force_col_wise": True,
    "num_threads": os.cpu_count(),
    "verbosity": -1,
}


def booster(
    rows: Rows, workload: Workload, depth: int, rounds: int, **changes: Any
) -> lightgbm.Booster:
    kinds = [name in role.categories for role in workload.roles for name in role.features]
    categories = [position for position, is_category in enumerate(kinds) if is_category]
    data = lightgbm.Dataset(rows.features, rows.label, categorical_feature=categories)
    parameters = {**PARAMETERS, "max_depth": depth, "num_leaves": 2**depth, **changes}
    return lightgbm.train(parameters, data, rounds, keep_training_booster=True)


def one_tree(rows: Rows, workload: Workload, depth: int) -> Leaves:
    model = booster(rows, workload, depth, rounds=1)
    return _leaves(model.dump_model()["tree_info"][0]["tree_structure"])


def _leaves(node: dict[str, Any]) -> Leaves:
    if "leaf_value" in node:
        return [two_classes(node["leaf_count"], node["leaf_value"])]
    return _leaves(node["left_child"]) + _leaves(node["right_child"])


def fit(source: str, workload: Workload, depth: int) -> Leaves:
    return one_tree(export_join(source, workload), workload, depth)


if __name__ == "__main__":
    main(fit)
