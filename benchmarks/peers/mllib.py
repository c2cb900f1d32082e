"""Spark's own way: join the tables, then fit MLlib's DecisionTreeClassifier.

Each table's features become numbers before the join, and the joined rows are cached, since MLlib
reads them three times. The columns say how many categories and classes there are, which spares the
passes of a StringIndexer over the join. MLlib merges leaves that predict one class, so its
impurity is a little higher.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import Column, DataFrame, SparkSession, functions

from benchmarks.cases import BINS
from benchmarks.peers import Leaves, main
from benchmarks.workloads import Role, Workload


def fit(source: str, workload: Workload, depth: int) -> Leaves:
    with SparkSession.builder.remote(source).getOrCreate() as spark, TemporaryDirectory() as folder:
        with ThreadPoolExecutor(len(workload.roles)) as threads:
            coded = threads.map(partial(_coded, spark, workload), workload.roles)
            tables = dict(zip(workload.roles, coded, strict=True))
        names = [f"{workload.alias(r)}_{name}" for r in workload.roles for name in r.features]
        rows = _joined(workload, tables, workload.root).select("label", *names).cache()
        assembled = VectorAssembler(inputCols=names, outputCol="features").transform(rows)
        model = DecisionTreeClassifier(maxDepth=depth, maxBins=BINS, seed=0).fit(assembled)
        rows.unpersist()
        model.save(f"{folder}/model")
        nodes = pq.read_table(f"{folder}/model/data").to_pylist()
    return [list(map(round, node["impurityStats"])) for node in nodes if node["leftChild"] < 0]


def _nominal(code: Column, name: str, values: int) -> Column:
    return code.alias(name, metadata={"ml_attr": {"type": "nominal", "num_vals": values}})


def _coded(spark: SparkSession, workload: Workload, role: Role) -> DataFrame:
    """A role's keys, and its features as numbers."""
    table, alias = spark.table(f"{workload.schema}.{role.table}"), workload.alias(role)
    keys = {*role.key, *(name for dimension in role.dimensions for name in dimension.via)}
    columns = [table[name].alias(f"{alias}_{name}") for name in keys]
    columns += [table[name].cast("float").alias(f"{alias}_{name}") for name in role.numbers]
    columns += [functions.unix_date(name).alias(f"{alias}_{name}") for name in role.dates]
    seen = table.select(*role.categories).distinct().collect() if role.categories else []
    for name in role.categories:
        values = sorted({row[name] for row in seen})
        code = (functions.array_position(functions.lit(values), table[name]) - 1).cast("short")
        columns.append(_nominal(code, f"{alias}_{name}", len(values)))
    if role is workload.root:
        columns.append(_nominal(functions.expr(workload.target).cast("byte"), "label", 2))
    return table.select(*columns)


def _joined(workload: Workload, tables: dict[Role, DataFrame], role: Role) -> DataFrame:
    rows = tables[role]
    for dimension in role.dimensions:
        own = f"{workload.alias(role)}_{dimension.via[0]}"
        other = f"{workload.alias(dimension)}_{dimension.key[0]}"
        rows = rows.join(_joined(workload, tables, dimension), functions.expr(f"{own} = {other}"))
    return rows


if __name__ == "__main__":
    main(fit)
