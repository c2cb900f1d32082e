"""What is compared with what, and the ratio to reach."""

import os
from dataclasses import dataclass

from benchmarks.workloads import SHAPES

BINS = 255
FOREST_TREES = 20
ROUNDS, LEARNING_RATE = 50, 0.1

# One server for every contender. work_mem lets the peers' hash joins fit in memory, and without
# autovacuum no background work lands on one contender's clock.
SERVER_SETTINGS = {
    "shared_buffers": "2GB",
    "work_mem": "256MB",
    "max_wal_size": "8GB",
    "autovacuum": "off",
}
# Likewise. MLlib keeps the joined rows in memory, and a join of 128 MB or less needs no shuffle.
SPARK_SETTINGS = {
    "spark.master": "local[*]",
    "spark.driver.memory": "8g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    "spark.sql.autoBroadcastJoinThreshold": "128m",
}


@dataclass(frozen=True)
class Mode:
    """One way to run stardt."""

    learner: tuple[str, ...] = ()
    bins: int | None = None
    strategy: str | None = None
    stored_index: bool = False  # Built before the clock starts.
    api: bool = False
    defaults: bool = False  # No learner option at all, so the tree is pruned.
    depth: int | None = None  # In place of --max-depth, for the peer too.
    scores: bool = False  # What is timed is scoring into a new table, with a tree made beforehand.
    regresses: bool = False  # On the label as 0 or 1.


MODES = {
    "exact": Mode(),
    "api": Mode(api=True),
    "deep": Mode(depth=12),
    "defaults": Mode(defaults=True, depth=10),
    "binned": Mode(bins=BINS),
    "index": Mode(bins=BINS, stored_index=True),
    "scoring": Mode(bins=BINS, scores=True),
    "forest": Mode(("--algorithm", "forest", "--trees", str(FOREST_TREES)), bins=BINS),
    "boost": Mode(
        (
            *("--algorithm", "boost", "--task", "regression", "--trees", str(ROUNDS)),
            *("--learning-rate", str(LEARNING_RATE), "--l2", "0", "--min-samples-leaf", "1"),
        ),
        bins=BINS,
        regresses=True,
    ),
    "id3": Mode(("--algorithm", "id3"), strategy="bitmap"),
    "id3-index": Mode(("--algorithm", "id3"), strategy="bitmap", stored_index=True),
}


@dataclass(frozen=True)
class Peer:
    """Another learner, and by what fraction stardt's training `metric` may exceed its own.

    Greedy trees that differ in one split differ below it, so a better split (a subset of
    categories, another bin edge) can end in a slightly worse tree. ID3 leaves no such choice.
    """

    title: str
    module: str
    metric: str
    tolerance: float
    requirements: str = ""  # A file in peers/, if it needs an environment of its own.


PEERS = {
    "sklearn": Peer("export + sklearn", "export_sklearn", "gini", 0.003),
    "lightgbm": Peer("export + LightGBM", "export_lightgbm", "log_loss", 0.003),
    "expert": Peer("expert", "expert", "log_loss", 0.003),
    "copy-back": Peer("export, predict, COPY back", "export_scores", "gini", 1e-4),
    "expert-scores": Peer("expert", "export_scores", "gini", 1e-4),
    "joinboost": Peer("JoinBoost", "joinboost_tree", "gini", 0.003),
    # The trees of two forests draw other features, which moves their mean fit by a few percent.
    "sklearn-forest": Peer("export + sklearn's forest", "export_forest", "gini", 0.03),
    "lightgbm-boost": Peer("export + LightGBM", "export_boosting", "gini", 0.005),
    "joinboost-boost": Peer("JoinBoost", "joinboost_boosting", "gini", 0.005),
    "featuretools": Peer(
        "export + Featuretools + sklearn", "export_featuretools", "gini", 0.003, "featuretools.txt"
    ),
    "pandas": Peer("export + pandas + sklearn", "export_pandas", "gini", 0.003),
    # MLlib takes its bins' edges from a sample.
    "mllib": Peer("join + MLlib", "mllib", "gini", 0.003),
    "id3-view": Peer("ID3_View", "id3_view", "log_loss", 1e-9),
    "id3-memory": Peer("export + ID3", "export_id3", "log_loss", 1e-9),
}


@dataclass(frozen=True)
class Case:
    engine: str
    workload: str
    mode: str
    peer: str
    target: float | None = None  # The peer's time over stardt's, at scale 1.


CASES = [
    Case("postgres", "tpch", "exact", "sklearn", 4),
    Case("postgres", "tpch", "binned", "lightgbm", 2),
    Case("postgres", "tpch", "binned", "expert", 1),
    Case("postgres", "tpch", "index", "lightgbm", 6),
    Case("postgres", "teaches", "binned", "lightgbm", 3),
    Case("postgres", "teaches", "binned", "expert"),
    Case("postgres", "flights", "exact", "sklearn", 2),
    Case("postgres", "titanic50", "id3", "id3-view"),
    Case("postgres", "titanic50", "id3", "id3-memory"),
    Case("postgres", "titanic50", "id3-index", "id3-view"),
    Case("postgres", "titanic500", "id3", "id3-view"),
    Case("postgres", "titanic500", "id3", "id3-memory"),
    Case("postgres", "titanic500", "id3-index", "id3-view"),
    Case("postgres", "titanic5000", "id3", "id3-view", 4),
    Case("postgres", "titanic5000", "id3", "id3-memory"),
    Case("postgres", "titanic5000", "id3-index", "id3-view", 30),
    Case("duckdb", "tpch", "exact", "sklearn", 10),
    Case("duckdb", "tpch", "exact", "joinboost", 10),
    Case("duckdb", "tpch", "binned", "lightgbm", 2),
    Case("duckdb", "tpch", "binned", "expert"),
    Case("duckdb", "teaches", "binned", "lightgbm", 5),
    Case("duckdb", "teaches", "binned", "expert"),
    Case("duckdb", "flights", "exact", "sklearn", 2),
    Case("duckdb", "flights", "boost", "joinboost-boost", 10),
    Case("spark", "tpch", "binned", "mllib", 2),
]
for engine in ("postgres", "duckdb"):
    CASES += [Case(engine, "tpch", "forest", "sklearn-forest", 3)]
    CASES += [Case(engine, "customers", "exact", "featuretools", 3)]
    CASES += [Case(engine, "customers", "exact", "pandas")]
    CASES += [Case(engine, "flights", "boost", "lightgbm-boost")]
    CASES += [Case(engine, "tpch", "scoring", "copy-back", 3)]
    CASES += [Case(engine, "tpch", "scoring", "expert-scores")]
    CASES += [Case(engine, "flights", mode, "sklearn", 1) for mode in ("api", "defaults")]
    CASES += [Case(engine, "titanic1", "exact", "sklearn", 1)]
    CASES += [Case(engine, shape.name, "exact", "sklearn", 1) for shape in SHAPES]
    CASES += [Case(engine, "sales", mode, "sklearn", 1) for mode in ("api", "deep", "defaults")]
