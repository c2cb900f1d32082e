"""A real PostgreSQL server for tests and benchmarks, reached as an ordinary role.

`python -m tests.support.server` exits with status 0 if one can be had, and 1 if not; with
`--local`, only local binaries count. With `--lacks-pg-cron`, it prints the Debian package that the
local binaries still need, if any.
"""

import hashlib
import hmac
import os
import pwd
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import psycopg2
from psycopg2.extensions import parse_dsn

OLDEST_VERSION = 15
DOCKERFILE = Path(__file__).parents[2] / "docker/postgres.Dockerfile"
# Background workers need no password, unlike the connections that pg_cron would otherwise open.
PG_CRON = {"shared_preload_libraries": "pg_cron", "cron.use_background_workers": "on"}
START_SECONDS = 120


class ServerError(RuntimeError):
    """No server could be had. Tests fail on it, since a skip would hide half of the suite."""


@contextmanager
def postgres_server(
    settings: dict[str, str] | None = None, data_dir: Path | None = None
) -> Iterator[str]:
    """Yield the URL of a UTF8 database, for a role that owns it and is no superuser.

    The server is the one at `STARDT_TEST_URL`, else a container, else local binaries. `settings`
    apply to the last two. The database sorts text by ICU where it can, which exposes code that
    assumes byte order. An ordinary role's `STARDT_TEST_URL` is yielded as it is.

    With `data_dir`, as in benchmarks, the server is always local, sorts by bytes, and keeps its
    database in that folder for the next call.
    """
    settings = settings or {}
    if data_dir is not None:
        with _local_server(settings, data_dir.resolve()) as (admin, port):
            yield url_of(_owner("stardt", admin, for_tests=False), host="127.0.0.1", port=port)
    elif url := os.environ.get("STARDT_TEST_URL"):
        with _given_server(url) as ordinary_url:
            yield ordinary_url
    elif _docker_runs():
        with _container(settings) as admin:
            yield url_of(_owner("stardt", admin))
    else:
        with _local_server({"fsync": "off", **settings}, None) as (admin, port):
            yield url_of(_owner("stardt", admin), host="127.0.0.1", port=port)


class OwnServer:
    """A server with pg_cron, on which tests may make roles and databases."""

    def __init__(self, admin: dict[str, Any], address: dict[str, Any]) -> None:
        self._admin, self._address = admin, address

    def new_role(self, database_of: str | None = None) -> str:
        """Make an ordinary role that owns an empty database; give its URL there or elsewhere."""
        login = _owner(f"role_{secrets.token_hex(4)}", self._admin)
        if database_of:
            login["dbname"] = database_of.rpartition("/")[2]
        return url_of(login, **self._address)

    def as_superuser(self, statement: str, database_of: str = "postgres") -> list[tuple[Any, ...]]:
        return _execute({**self._admin, "dbname": database_of.rpartition("/")[2]}, statement)


@contextmanager
def own_server() -> Iterator[OwnServer]:
    if _docker_runs():
        with _container(PG_CRON) as admin:
            yield OwnServer(admin, {})
    else:
        with _local_server({"fsync": "off", **PG_CRON}, None) as (admin, port):
            yield OwnServer(admin, {"host": "127.0.0.1", "port": port})


def _execute(login: dict[str, Any], statement: str, *values: str) -> list[tuple[Any, ...]]:
    with closing(psycopg2.connect(**login)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []


def _owner(name: str, admin: dict[str, Any], *, for_tests: bool = True) -> dict[str, Any]:
    """Make sure of a role and a database of this name, and return their login."""
    password = secrets.token_hex(12)
    if not _execute(admin, "SELECT 1 FROM pg_roles WHERE rolname = %s", name):
        _execute(admin, f"CREATE ROLE {name} LOGIN")
    stored = _quick_verifier(password) if for_tests else password
    _execute(admin, f"ALTER ROLE {name} PASSWORD %s", stored)
    if not _execute(admin, "SELECT 1 FROM pg_database WHERE datname = %s", name):
        create = f"CREATE DATABASE {name} OWNER {name} TEMPLATE template0 ENCODING UTF8 LOCALE 'C'"
        if for_tests and _execute(admin, "SELECT 1 FROM pg_collation WHERE collprovider = 'i'"):
            create += " LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
        _execute(admin, create)
    return {**admin, "user": name, "password": password, "dbname": name}


def _quick_verifier(password: str) -> str:
    """SCRAM with one round of hashing: the usual 4,096 take most of a connection's time."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = salt, stored_key, hmac.digest(salted, b"Server Key", "sha256")
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(b64encode(part).decode() for part in parts))


def url_of(login: dict[str, Any], **overrides: Any) -> str:
    rest = {**login, **overrides}
    user, password, database = rest.pop("user"), rest.pop("password"), rest.pop("dbname")
    address = ""
    # A socket folder, an IPv6 address or a list of hosts is only safe in the query string.
    if rest.get("host") and not set(rest["host"]) & set("/:,"):
        address = f"{rest.pop('host')}:{rest.pop('port', 5432)}"
    query = f"?{urlencode(rest, quote_via=quote)}" if rest else ""
    return f"postgresql://{user}:{password}@{address}/{database}{query}"


@contextmanager
def _given_server(url: str) -> Iterator[str]:
    login = parse_dsn(url)
    if _execute(login, "SHOW is_superuser") == [("off",)]:
        yield url
        return
    # A superuser would hide missing privileges, so it only lends a role and a database.
    name = f"stardt_test_{secrets.token_hex(4)}"
    try:
        yield url_of(_owner(name, login))
    finally:
        _execute(login, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        _execute(login, f"DROP ROLE IF EXISTS {name}")


def _docker_runs() -> bool:
    try:
        return subprocess.run(["docker", "info"], capture_output=True, timeout=20).returncode == 0
    except OSError, subprocess.TimeoutExpired:
        return False


@contextmanager
def _container(settings: dict[str, str]) -> Iterator[dict[str, Any]]:
    from testcontainers.community.postgres import PostgresContainer

    with DOCKERFILE.open() as recipe:
        image = subprocess.check_output(["docker", "build", "-q", "-"], stdin=recipe, text=True)
    container = PostgresContainer(image.strip(), password=secrets.token_hex(12), driver=None)
    with container.with_command(["postgres", *_options(settings)]):
        yield parse_dsn(container.get_connection_url())


def _options(settings: dict[str, str]) -> list[str]:
    return [f"--{name}={value}" for name, value in settings.items()]


def _binaries() -> Path:
    """The folder `STARDT_TEST_PG_BIN`, else that of the newest installed server."""
    if chosen := os.environ.get("STARDT_TEST_PG_BIN"):
        folders = [Path(chosen).resolve()]
    else:
        folders = list(Path("/usr/lib/postgresql").glob("*/bin"))
        if initdb := shutil.which("initdb"):
            folders.append(Path(initdb).resolve().parent)
    newest = max(folders, key=_major_version, default=None)
    if newest is None or _major_version(newest) < OLDEST_VERSION:
        raise ServerError(
            f"no PostgreSQL {OLDEST_VERSION}+ server found{f' in {chosen}' if chosen else ''}: "
            "install one, or set STARDT_TEST_PG_BIN to the folder that holds initdb"
        )
    return newest


def client(name: str) -> str:
    """A program such as psql, of the local server's version where there is one."""
    return name if _docker_runs() else str(_binaries() / name)


def _missing_pg_cron() -> str:
    binaries = _binaries()
    # Debian's pg_config comes apart from the server, and its libraries lie beside the binaries.
    folders = [binaries.parent / "lib", binaries.parent / "lib/postgresql"]
    found = any(library for folder in folders for library in folder.glob("pg_cron.*"))
    return "" if found else f"postgresql-{_major_version(binaries)}-cron"


def _major_version(folder: Path) -> int:
    if not (folder / "initdb").exists():
        return 0
    number = subprocess.check_output([folder / "initdb", "--version"], text=True).split()[2]
    return int(re.split(r"\D", number)[0])


def hand_over(*folders: Path) -> dict[str, Any]:
    """Return the `subprocess` options that run the server, and give its user the folders."""
    if os.geteuid() != 0:
        return {}
    # PostgreSQL refuses to run as root.
    try:
        user = pwd.getpwnam("postgres")
    except KeyError:
        user = pwd.getpwnam("nobody")
    for folder in folders:
        os.chown(folder, user.pw_uid, user.pw_gid)
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def _local_server(
    settings: dict[str, str], data_dir: Path | None
) -> Iterator[tuple[dict[str, Any], int]]:
    """Yield the superuser's login, which works only through a private socket, and the port."""
    binaries = _binaries()
    with tempfile.TemporaryDirectory(prefix="stardt-pg-") as name:
        scratch = Path(name)
        data = data_dir or scratch / "data"
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        how = {"cwd": scratch, **hand_over(scratch, data)}
        if not (data / "PG_VERSION").exists():
            initdb = [str(binaries / "initdb"), "-D", str(data), "-U", "postgres", "--no-sync"]
            initdb += ["-E", "UTF8", "--locale=C"]
            initdb += ["--auth-local=trust", "--auth-host=scram-sha-256"]
            made = subprocess.run(initdb, capture_output=True, text=True, **how)
            if made.returncode:
                raise ServerError(f"initdb failed; can its user reach {data}?\n{made.stderr}")

        port = free_port()
        address = {"listen_addresses": "127.0.0.1", "port": str(port)}
        options = _options({**settings, **address, "unix_socket_directories": name})
        admin = {"host": name, "port": port, "user": "postgres", "dbname": "postgres"}
        log = scratch / "log"
        with log.open("w") as output:
            command = [str(binaries / "postgres"), "-D", str(data), *options]
            server = subprocess.Popen(command, stdout=output, stderr=output, **how)
        try:
            wait_until_ready(server, admin, log)
            yield admin, port
        finally:
            server.send_signal(signal.SIGINT)  # The "fast" shutdown, which waits for no client.
            server.wait()


def wait_until_ready(server: subprocess.Popen[Any], admin: dict[str, Any], log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            psycopg2.connect(**admin).close()
        except psycopg2.OperationalError:
            time.sleep(0.05)
        else:
            return
    raise ServerError(f"the server did not start:\n{log.read_text()}")


if __name__ == "__main__":
    if "--lacks-pg-cron" in sys.argv:
        print("" if _docker_runs() else _missing_pg_cron())
    elif "--local" in sys.argv or not _docker_runs():
        try:
            _binaries()
        except ServerError as error:
            sys.exit(str(error))
