"""The exact peer: export the join, then fit scikit-learn's tree.

It has no subsets of categories, so they go in as ranks: quicker than one-hot columns.
"""

from sklearn.tree import DecisionTreeClassifier

from benchmarks.peers import Leaves, main
from benchmarks.peers.export import export_join
from benchmarks.workloads import Workload


def fit(source: str, workload: Workload, depth: int) -> Leaves:
    rows = export_join(source, workload)
    learner = DecisionTreeClassifier(max_depth=depth, random_state=0)
    return leaves_of(learner.fit(rows.features, rows.label))


def leaves_of(learner: DecisionTreeClassifier) -> Leaves:
    tree = learner.tree_
    return [
        [round(share * tree.n_node_samples[node]) for share in tree.value[node, 0]]
        for node in range(tree.node_count)
        if tree.children_left[node] < 0
    ]


if __name__ == "__main__":
    main(fit)
