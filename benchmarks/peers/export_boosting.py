"""Export the join, then boost with LightGBM, by squared error as JoinBoost must."""

from benchmarks.cases import LEARNING_RATE, ROUNDS
from benchmarks.peers import main
from benchmarks.peers.export import export_join
from benchmarks.peers.export_lightgbm import booster
from benchmarks.quality import Quality
from benchmarks.workloads import Workload


def fit(source: str, workload: Workload, depth: int) -> Quality:
    rows = export_join(source, workload)
    model = booster(rows, workload, depth, ROUNDS, learning_rate=LEARNING_RATE)
    [(_, _, error, _)] = model.eval_train()  # From the scores that it holds already.
    return Quality.of_squared_error(len(rows.label), error)


if __name__ == "__main__":
    main(fit)
