import gc
import os
import secrets

import pytest
from hypothesis import HealthCheck, settings
from msgspec.structs import replace

import stardt
from stardt.engines import DIALECTS, dialect_named
from tests.support import spark_suite, turns
from tests.support.database import DuckDB, Postgres
from tests.support.server import own_server, postgres_server
from tests.support.spark import Spark
from tests.support.spark_server import session_at, spark_server

# Once Spark is connected, gRPC would restart its threads in each child between fork and exec,
# where they can crash it.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

# As in the command: searching sqlglot's trees for garbage so often slows every test.
gc.set_threshold(200_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--spark",
        choices=["part", "all"],
        default="part",
        help="which tests run on Spark: a representative part (the default), or all",
    )


@pytest.hookimpl(tryfirst=True)  # before xdist and -m read the marks
def pytest_collection_modifyitems(config, items):
    spark_suite.choose(config, items)
    turns.choose(config, items)
    items.sort(key=lambda item: item.get_closest_marker("last") is not None)


@pytest.fixture
def caplog(caplog, monkeypatch):
    """Its `text` is the bare messages, since pyspark's loggers make pytest's handler write JSON."""
    monkeypatch.setattr(type(caplog), "text", property(lambda log: "\n".join(log.messages)))
    return caplog


@pytest.fixture(scope="session")
def server():
    with postgres_server({"fsync": "off"}) as url:
        yield url


@pytest.fixture
def kept_open(request):
    """Not for tests of connections, locks or rights: stardt cannot open a DuckDB file read-only
    while the test holds it."""
    return request.node.get_closest_marker("kept_open") is not None


@pytest.fixture
def postgres(server, kept_open):
    with Postgres(server, f"test_{secrets.token_hex(4)}", kept_open) as database:
        yield database


@pytest.fixture(scope="session")
def cluster():
    with own_server() as server:
        yield server


@pytest.fixture
def installed(cluster):
    """A database of its own, with the stardt schema."""
    database = Postgres(cluster.new_role(), "shop")
    stardt.install(database.source)
    return database.__enter__()  # it goes with its server


@pytest.fixture
def duck(tmp_path, kept_open):
    with DuckDB(tmp_path / "test.duckdb", "test_data", kept_open) as database:
        yield database


@pytest.fixture(scope="session")
def spark_url():
    with spark_server() as url:
        yield url


@pytest.fixture(scope="session")
def spark_session(spark_url):
    with session_at(spark_url) as session:
        yield session


@pytest.fixture
def spark(spark_url, spark_session, tmp_path_factory):
    schema = f"test_{secrets.token_hex(4)}"
    with Spark(spark_url, spark_session, schema, tmp_path_factory.mktemp(schema)) as database:
        yield database


@pytest.fixture(params=["postgres", "duck", "spark"])
def db(request):
    """Every engine in turn, each with an empty schema."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def tiny_budgets(monkeypatch):
    """Send a small table down the paths of a huge one: samples, coarse bins, many batches."""
    for name, value in {
        "survey.features.COARSE_BINS": 3,
        "survey.features.SAMPLE_ROWS": 10,
        "survey.features.SHORT_ROWS": 0,
        "survey.features.MANY_VALUES": 10,
        "star.lookups.LOOKUPS_AN_ITEM": 0.1,
        "counting.refinement.PIECES": 2,
        "counting.refinement.FEW_ROWS": 0,
        "engines.duckdb.dialect.FEW_ROWS": 0,
        "counting.histograms.FEWEST_ROWS_A_GROUP": 1,
        "counting.histograms.CACHED_GROUPS": 0,
        "counting.planner.BINS_A_ROOT": 40,
        "learning.search.CELLS_AT_ONCE": 100,
        "learning.search.RANGES_AT_ONCE": 30,
        "learning.grower.BATCH_CELLS": 600,
        "learning.grower.KEPT_CELLS": 400,
    }.items():
        monkeypatch.setattr(f"stardt.{name}", value)
    for dialect in map(dialect_named, DIALECTS):
        costs = replace(dialect.costs, most_parts=4, nodes_by_case=3)
        monkeypatch.setattr(type(dialect), "costs", costs)
