"""`stardt install`, and the rights that it gives. These tests have a server of their own."""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest
import sqlalchemy
from click.testing import CliRunner
from hatchling.builders.wheel import WheelBuilder

import stardt
from stardt.cli.app import app
from stardt.registry import script
from tests.support.server import client

TOP = Path(__file__).parents[1]
GROW = """CREATE TEMP TABLE t AS SELECT x, x > {} AS y FROM generate_series(1, 9) AS x;
          CALL stardt.id3_bitmap('tree', 't', 'y', '{{x}}')"""
TRUE_ROWS = "SELECT counts -> 'true' FROM stardt.nodes('tree') WHERE node = 0"


@pytest.fixture
def new_role(cluster):
    return cluster.new_role


@pytest.fixture
def url(new_role):
    return new_role()


def run(url, statement):
    with closing(psycopg2.connect(url)) as connection, connection, connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


def works(url):
    return run(url, f"{GROW.format(5)}; {TRUE_ROWS}") == [(4,)]


def test_a_second_install_changes_nothing(url):
    run(url, "CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")
    assert CliRunner().invoke(app, ["install", url]).exit_code == 0
    assert works(url)
    routines = "SELECT xmin::text FROM pg_proc WHERE pronamespace = 'stardt'::regnamespace"
    before = run(url, routines)
    stardt.install(url)
    assert run(url, routines) == before
    assert run(url, TRUE_ROWS) == [(4,)]
    assert run(url, "TABLE alembic_version") == [("theirs",)]


def test_a_schema_that_holds_an_index_is_kept(url, new_role):
    database = url.rpartition("/")[2]
    run(url, "CREATE SCHEMA stardt; CREATE TABLE stardt.index_a AS SELECT 1")
    run(url, f"REVOKE CREATE ON DATABASE {database} FROM CURRENT_USER")
    stardt.install(url)
    assert works(url)
    assert run(url, "TABLE stardt.index_a") == [(1,)]
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        run(new_role(url), "TABLE stardt.index_a")


@pytest.mark.parametrize("first", [script.install_statement, lambda: "CREATE SCHEMA stardt"])
def test_installs_that_overlap_all_succeed(url, first):
    run(url, "ALTER ROLE CURRENT_USER SET default_transaction_isolation = serializable")
    with ThreadPoolExecutor() as threads, closing(psycopg2.connect(url)) as connection:
        connection.cursor().execute(first())
        others = [threads.submit(stardt.install, url) for _ in range(2)]
        while run(url, "SELECT count(*) FROM pg_locks WHERE NOT granted") != [(2,)]:
            assert not any(other.done() for other in others)
            time.sleep(0.02)
        connection.commit()
        for other in others:
            other.result()
    assert works(url)


def test_the_script_runs_twice_in_psql(url):
    printed = CliRunner().invoke(app, ["install", "--sql"]).stdout
    for _ in range(2):
        command = [client("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", url]
        done = subprocess.run(command, input=printed, text=True, capture_output=True)
        assert (done.returncode, done.stderr) == (0, "")
    stardt.install(url)
    assert works(url)


def test_a_later_release_migrates_and_an_earlier_one_refuses(url, tmp_path, monkeypatch):
    stardt.install(url)
    assert works(url)
    [(head,)] = run(url, "TABLE stardt.alembic_version")
    for name in ("sql", "migrations"):
        shutil.copytree(TOP / name, tmp_path / name)
    (tmp_path / "sql/later.sql").write_text("CREATE FUNCTION stardt.later() RETURNS int RETURN 7;")
    (tmp_path / "migrations/versions/later.py").write_text(
        f"from alembic import op\nrevision, down_revision = 'later', '{head}'\n"
        "def upgrade(): op.execute(\"ALTER TABLE stardt.models ADD note text DEFAULT '5%'\")"
    )
    with monkeypatch.context() as patch:
        patch.setattr(script, "_folder", tmp_path.joinpath)
        stardt.install(url)
    assert run(url, "SELECT name, note, stardt.later() FROM stardt.models") == [("tree", "5%", 7)]
    with pytest.raises(stardt.InputError, match="needs a newer stardt"):
        stardt.install(url)


def test_a_callers_transaction_is_left_to_the_caller(url):
    engine = sqlalchemy.create_engine(url.replace("://", "+psycopg2://"))
    with engine.connect() as connection:
        path = connection.exec_driver_sql("SHOW search_path").scalar()
        stardt.install(connection)
        assert connection.exec_driver_sql("SHOW search_path").scalar() == path
        connection.rollback()
    assert run(url, "SELECT to_regnamespace('stardt')") == [(None,)]
    stardt.install(engine)
    engine.dispose()
    assert works(url)


def test_refusals_say_why(url, new_role, duck):
    guest = new_role(url)
    for arguments, message in [
        ([str(duck.source)], "DuckDB has no stored procedures"),
        ([], "give --sql"),
        ([guest], "permission denied for database"),
    ]:
        refused = CliRunner().invoke(app, ["install", *arguments])
        assert refused.exit_code == 2
        assert message in refused.output
        assert sqlalchemy.make_url(guest).password not in refused.output


def test_each_role_has_its_own_trees(url, new_role):
    stardt.install(url)
    ann, bob = new_role(url), new_role(url)
    stardt.install(ann)
    run(ann, GROW.format(5))
    for stranger in (bob, url):
        with pytest.raises(psycopg2.Error, match="no model named"):
            run(stranger, TRUE_ROWS)
        with pytest.raises(stardt.InputError, match="no model file or stored model"):
            stardt.load("tree", source=stranger)
    assert run(bob, "TABLE stardt.models") == run(bob, "TABLE stardt.versions") == []
    run(bob, "UPDATE stardt.models SET latest = 9; DELETE FROM stardt.models")
    run(bob, GROW.format(7))
    anns_name = sqlalchemy.make_url(ann).username
    for forbidden in (
        f"INSERT INTO stardt.models VALUES ('{anns_name}', 'other')",
        f"UPDATE stardt.models SET owner = '{anns_name}', name = 'other'",
        "TRUNCATE stardt.models",
        "DELETE FROM stardt.alembic_version",
        "CREATE TABLE stardt.mine ()",
    ):
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            run(bob, forbidden)
    assert (run(ann, TRUE_ROWS), run(bob, TRUE_ROWS)) == ([(4,)], [(2,)])


def test_the_procedure_reads_only_what_its_caller_may(url, new_role):
    stardt.install(url)
    run(
        url,
        """CREATE TABLE t AS SELECT x, x AS secret, x > 5 AS y FROM generate_series(1, 9) AS x;
           GRANT SELECT (x, y) ON t TO PUBLIC;
           ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (x < 8)""",
    )
    guest = new_role(url)
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        run(guest, "CALL stardt.id3_bitmap('tree', 't', 'y', '{secret}')")
    assert run(guest, f"CALL stardt.id3_bitmap('tree', 't', 'y', '{{x}}'); {TRUE_ROWS}") == [(2,)]


def test_help_and_training_do_not_import_alembic():
    code = "import sys, stardt.cli, stardt; stardt.DecisionTree; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=TOP).split()
    assert not {"alembic", "sqlalchemy", "stardt.registry"} & set(loaded)


def test_the_wheel_carries_the_script_and_the_report(tmp_path):
    wheel = next(WheelBuilder(str(TOP)).build(directory=str(tmp_path), versions=["standard"]))
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    printed = subprocess.check_output(
        [sys.executable, "-m", "stardt", "install", "--sql"], text=True, cwd=tmp_path / "site"
    )
    assert printed == f"{stardt.install(sql=True)}\n"
    model = TOP / "tests/golden/version_1.json"
    page = subprocess.check_output(
        [sys.executable, "-m", "stardt", "show", model, "--format", "html"], cwd=tmp_path / "site"
    )
    assert page.decode() == f"{stardt.load(model).show('html')}\n"
