"""Spark Connect servers for tests and benchmarks. Every process listens on 127.0.0.1 only."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.server import ServerError, free_port

LOOPBACK = "127.0.0.1"
# For small tables: the JVM compiles less, and Spark starts fewer tasks.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"
QUICK_JVM += " -XX:MetaspaceSize=512m -Xmn256m"
SMALL = {
    "spark.master": "local[1]",
    "spark.driver.memory": "2g",
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.sql.shuffle.partitions": "2",
    "spark.buffer.pageSize": "1m",
}


def local_settings(folder):
    return {
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.ui.enabled": "false",
        "spark.log.level": "WARN",
        "spark.local.dir": str(folder / "local"),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }


@contextmanager
def spark_process(program, arguments, folder, port, **environment):
    """One of Spark's programs, from the time that it listens on the port."""
    if not (package := find_spec("pyspark")):
        raise ServerError("Spark is missing: pip install 'stardt[spark]'")
    home, log = Path(package.origin).parent, folder / f"{port}.log"
    environment = {**os.environ, "SPARK_HOME": home, "SPARK_LOCAL_IP": LOOPBACK, **environment}
    command = [home / "bin" / program, *map(str, arguments)]
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as jvm,
    ):
        try:
            deadline = time.monotonic() + 300
            while not _listens(port):
                if jvm.poll() is not None or time.monotonic() > deadline:
                    raise ServerError(
                        f"Spark, which needs Java 17, did not start:\n{log.read_text()[-2000:]}"
                    )
                time.sleep(0.2)
            yield jvm
        finally:
            jvm.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def connect_server(folder, settings):
    port = free_port()
    settings = local_settings(folder) | settings
    settings["spark.connect.grpc.binding.address"] = LOOPBACK
    settings["spark.connect.grpc.binding.port"] = port
    arguments = [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    arguments += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    with spark_process("spark-submit", arguments, folder, port):
        yield f"sc://{LOOPBACK}:{port}"


@contextmanager
def spark_server():
    """The URL in $STARDT_TEST_SPARK, of a server on this machine, or else that of a new one."""
    if url := os.environ.get("STARDT_TEST_SPARK"):
        yield url
        return
    with TemporaryDirectory() as folder, connect_server(Path(folder), SMALL) as url:
        yield url


@contextmanager
def session_at(url):
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession(url)
    try:
        yield session
    finally:
        session.stop()  # left to the interpreter's exit, this may never return
