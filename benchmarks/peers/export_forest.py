"""Export the join, then fit scikit-learn's forest on every core."""

from dataclasses import replace

from sklearn.ensemble import RandomForestClassifier

from benchmarks.cases import FOREST_TREES
from benchmarks.peers import main
from benchmarks.peers.export import export_join
from benchmarks.peers.export_sklearn import leaves_of
from benchmarks.quality import Quality
from benchmarks.workloads import Workload


def fit(source: str, workload: Workload, depth: int) -> Quality:
    rows = export_join(source, workload)
    forest = RandomForestClassifier(FOREST_TREES, max_depth=depth, n_jobs=-1, random_state=0)
    trees = forest.fit(rows.features, rows.label).estimators_
    leaves = [leaf for tree in trees for leaf in leaves_of(tree)]
    return replace(Quality.of_leaves(leaves), rows=len(rows.label))


if __name__ == "__main__":
    main(fit)
