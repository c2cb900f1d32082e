"""JoinBoost's gradient boosting, which has only squared error."""

from joinboost.app import GradientBoosting

from benchmarks.cases import LEARNING_RATE, ROUNDS
from benchmarks.peers import main
from benchmarks.peers.joinboost_tree import POSITIVE, join_graph
from benchmarks.quality import Quality
from benchmarks.workloads import Workload


def fit(source: str, workload: Workload, depth: int) -> Quality:
    model = GradientBoosting(2**depth, LEARNING_RATE, depth, ROUNDS)
    model.fit(join_graph(source, workload))
    residual, _ = model.semi_ring.get_columns_name()
    query = f"SELECT count(*), avg({residual} * {residual}) FROM {model.cjt.target_relation}"
    [(rows, error)] = model.cjt.exe.conn.execute(query).fetchall()
    return Quality.of_squared_error(rows, error / POSITIVE**2)


if __name__ == "__main__":
    main(fit)
