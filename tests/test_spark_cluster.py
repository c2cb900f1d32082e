"""A standalone cluster on this machine: a master, two workers, and a Spark Connect server."""

import json
import os
import signal
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.checks import grow
from tests.support.server import free_port
from tests.support.spark import Spark
from tests.support.spark_server import (
    LOOPBACK,
    QUICK_JVM,
    SMALL,
    connect_server,
    session_at,
    spark_process,
)

pytestmark = [pytest.mark.spark, pytest.mark.spark_all]

TABLES = """
    CREATE TABLE shops AS SELECT i AS id, i * 37 % 101 AS area FROM range(500) AS r (i);
    CREATE TABLE sales AS
    SELECT i AS id, i % 500 AS shop_id, hash(i) % 9973 / 7 AS price,
           price + i % 500 * 37 % 101 * 9 + hash(i, 1) % 600 > 1400 AS large
    FROM range(300000) AS r (i)
"""


def start_daemon(stack, role, folder, *arguments):
    """Its process, its port, and that of its status page, which cannot be turned off."""
    port, page = free_port(), free_port()
    words = [f"org.apache.spark.deploy.{role.lower()}.{role}", "--host", LOOPBACK, "--port", port]
    words += ["--webui-port", page, *arguments]
    options = f"{QUICK_JVM} -Dspark.master.rest.enabled=false"
    running = spark_process("spark-class", words, folder, port, SPARK_DAEMON_JAVA_OPTS=options)
    return stack.enter_context(running), port, page


def status(page):
    with build_opener(ProxyHandler({})).open(f"http://{LOOPBACK}:{page}/json/") as response:
        return json.load(response)


def executors_of(worker):
    """Its children may also include a shell that launched it."""
    threads = Path(f"/proc/{worker.pid}/task").glob("*/children")
    children = (int(pid) for thread in threads for pid in thread.read_text().split())
    return [pid for pid in children if b"Executor" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def test_the_cluster_loses_a_worker_midway_and_gives_duckdbs_tree(duck, tmp_path):
    with ExitStack() as stack:
        _, port, page = start_daemon(stack, "Master", tmp_path)
        master = f"spark://{LOOPBACK}:{port}"
        size = ["--cores", 1, "--memory", "1g"]
        workers = [
            start_daemon(stack, "Worker", tmp_path, *size, "--work-dir", tmp_path / name, master)[0]
            for name in ("first", "second")
        ]
        settings = SMALL | {
            "spark.master": master,
            "spark.executor.extraJavaOptions": QUICK_JVM,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
            "spark.cores.max": 2,
            "spark.sql.files.openCostInBytes": 2**16,  # so that both workers get a part
        }
        url = stack.enter_context(connect_server(tmp_path, settings))
        spark = stack.enter_context(Spark(url, stack.enter_context(session_at(url)), "a", tmp_path))
        for db in (spark, duck):
            db.run(TABLES)
        levels = []

        def lose_a_worker(statement, _):
            """As if its machine had failed, when the second level has been counted."""
            levels.extend([statement] * statement.startswith("SELECT `key`"))
            if len(levels) == 2 and workers[0].poll() is None:
                [executor] = executors_of(workers[0])
                for pid in (workers[0].pid, executor):
                    os.kill(pid, signal.SIGKILL)
                workers[0].wait()

        star = {
            "table": "sales",
            "target": "large",
            "key": "id",
            "join": "sales.shop_id = shops.id",
        }
        model = grow(spark.star(**star, show_sql=lose_a_worker), max_depth=4, strategy="propagate")
        assert len(levels) >= 4
        assert sorted(worker["state"] for worker in status(page)["workers"]) == ["ALIVE", "DEAD"]
        assert model.nodes() == grow(duck.star(**star), max_depth=4).nodes()
        assert spark.relations() == [("a", "sales"), ("a", "shops")]
