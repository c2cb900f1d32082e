"""Train and score with a SparkSession that has no server. It runs in a process of its own, since
the JVM stays until that ends."""

import json
import sys
from tempfile import NamedTemporaryFile

import pytest
from pyspark.sql import SparkSession

import stardt


def check(spark):
    def state():
        return spark.conf.getAll, spark.catalog.listTables(), SparkSession.getActiveSession()

    spark.conf.set("spark.sql.ansi.enabled", "false")
    spark.sql("SELECT id, id % 4 AS k, id % 4 > 1 AS y FROM range(40)").createTempView("t")
    spark.sql("SELECT id, id * 1.5 AS x FROM range(4)").cache().createTempView("d")
    before = state()
    star = stardt.Star(spark, "t", "y", key="id", join="t.k = d.id")
    model = stardt.DecisionTree().fit(star)
    assert [node["condition"] for node in model.nodes()[1:]] == ["d.x <= 2.2", "d.x > 2.2"]
    with NamedTemporaryFile(suffix=".csv") as file, pytest.raises(stardt.InputError, match="ZERO"):
        model.predict(star.where("1 / k > 0"), out=file.name)
    assert state() == before
    assert spark.catalog.isCached("d")
    assert model.predict(star, into="scores") == spark.table("scores").count() == 40


if __name__ == "__main__":
    with SparkSession.builder.config(map=json.loads(sys.argv[1])).getOrCreate() as session:
        check(session)
