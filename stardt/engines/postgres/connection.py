"""Opening or borrowing connections to PostgreSQL, and reading their errors."""

import re
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import IO, Any
from urllib.parse import quote, unquote, urlencode

import psycopg2
from psycopg2.extensions import parse_dsn
lazy from sqlalchemy.exc import SQLAlchemyError

from stardt.errors import DatabaseError, InputError

# SQLSTATE classes that blame the statement or the data: not supported, cardinality, data,
# dependent objects, read-only transaction, schema name, and syntax or access.
_BAD_INPUT = ("0A", "21", "22", "2B", "25006", "3F", "42")
_PUBLIC_SETTINGS = (
    *("host", "hostaddr", "port", "service", "options", "target_session_attrs", "channel_binding"),
    *("sslmode", "sslrootcert", "sslcert", "sslkey", "sslcrl"),
)


class Connection:
    """A psycopg2 or psycopg 3 connection, on which stardt says where transactions begin and end."""

    def __init__(self, driver: Any, give_back: Callable[[], None]) -> None:
        self._driver = driver
        self._give_back = give_back
        self._autocommit = driver.autocommit
        self.nested = driver.info.transaction_status != 0  # inside the caller's transaction
        if not self.nested:
            driver.autocommit = True

    @property
    def alive(self) -> bool:
        return not self._driver.closed

    @property
    def undo(self) -> str:
        """The statement that ends stardt's part of a transaction, and keeps none of it."""
        return "ROLLBACK TO stardt; RELEASE stardt" if self.nested else "ROLLBACK"

    @property
    def settings(self) -> dict[str, str]:
        """Those of libpq's settings that say where and as whom it is connected, less defaults."""
        info = self._driver.info
        given = info.dsn_parameters if hasattr(info, "dsn_parameters") else info.get_parameters()
        used = {name: given[name] for name in _PUBLIC_SETTINGS if name in given}
        used |= {"user": info.user, "dbname": info.dbname}
        return {name: value for name, value in used.items() if value not in ("prefer", "any")}

    @contextmanager
    def cursor(self, statement: str) -> Iterator[Any]:
        try:
            with self._driver.cursor() as cursor:
                yield cursor
        except self._driver.Error as error:
            message = error.diag.message_primary or " ".join(str(error).split())
            blamed = (error.diag.sqlstate or "").startswith(_BAD_INPUT)
            failure = (InputError if blamed else DatabaseError)(f"PostgreSQL: {message}")
            failure.add_note(statement)
            raise failure from error

    def copy_out(self, statement: str, file: IO[bytes]) -> int:
        with self.cursor(statement) as cursor:
            if hasattr(cursor, "copy_expert"):
                cursor.copy_expert(statement, file)
            else:
                with cursor.copy(statement) as blocks:
                    file.writelines(blocks)
            return int(cursor.rowcount)

    def copy_in(self, statement: str, file: IO[bytes]) -> None:
        with self.cursor(statement) as cursor:
            cursor.copy_expert(statement, file)

    def cancel(self) -> None:
        if self.alive:
            self._driver.cancel()

    def hang_up(self) -> None:
        """End another thread's wait for an answer. A pooler's queue does not heed `cancel`."""
        with socket.fromfd(self._driver.fileno(), socket.AF_INET, socket.SOCK_STREAM) as line:
            line.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self.alive and not self.nested:
            self._driver.autocommit = self._autocommit
        self._give_back()


class Server:
    """Where connections come from: a URL, or a SQLAlchemy Engine or Connection."""

    def __init__(self, source: Any) -> None:
        self._source = source
        if not isinstance(source, str):
            driver = getattr(getattr(source, "dialect", None), "driver", None)
            if driver not in ("psycopg2", "psycopg"):
                raise InputError(
                    "a SQLAlchemy source must be an Engine or a Connection for PostgreSQL, "
                    "through psycopg2 or psycopg"
                )

    def has_spare(self) -> bool:
        """Whether one more connection can be asked for without waiting on the caller's pool."""
        if isinstance(self._source, str):
            return True
        pool: Any = getattr(self._source, "pool", None)
        return hasattr(pool, "checkedout") and bool(pool.checkedout() < pool.size())

    def address(self) -> str:
        """A URL for the same database and role that needs no environment, and has no secret."""
        with closing(self.connect()) as connection:
            used = connection.settings
        user, database = (quote(used.pop(name), safe="") for name in ("user", "dbname"))
        host = used.pop("host", "")
        # Only a plain name is safe before the path: not a socket's folder, IPv6 or a list.
        plain = re.fullmatch(r"[\w.-]+", host)
        place = f"{host}:{used.pop('port', 5432)}" if plain else ""
        used |= {} if plain else {"host": host}
        query = urlencode({k: v for k, v in used.items() if v}, quote_via=quote, safe="/")
        return f"postgresql://{user}@{place}/{database}{'?' * bool(query)}{query}"

    def connect(self) -> Connection:
        source = self._source
        if isinstance(source, str):
            settings = {"fallback_application_name": "stardt", **_settings(source)}
            with _connecting(psycopg2.Error):
                driver = psycopg2.connect(**{**settings, "client_encoding": "UTF8"})
            return Connection(driver, driver.close)
        with _connecting(SQLAlchemyError, source.dialect.loaded_dbapi.Error):
            if hasattr(source, "raw_connection"):
                pooled = source.raw_connection()
                return Connection(pooled.driver_connection, pooled.close)
            return Connection(source.connection.driver_connection, lambda: None)


@contextmanager
def _connecting(*failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failures as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"cannot connect to PostgreSQL: {reason}") from None


def _settings(url: str) -> dict[str, Any]:
    """libpq's settings for a URL. No message quotes the URL, since it may hold a password."""
    scheme, separator, rest = url.partition("://")
    if separator and "=" not in scheme:
        if not re.fullmatch(r"postgres(ql)?(\+\w+)?", scheme):
            raise InputError("stardt reads postgresql:// and sc:// URLs, and not this one")
        # SQLAlchemy allows a bare "/" or "%" in a password. libpq would read the pieces of such
        # a password as a port or a database, and quote them in its errors.
        # It ends at the last "@" before the settings, which start with "?name=".
        address = re.split(r"\?(?=\w+=)", rest)[0]
        if login := re.match(r"([^:/?]*):(.*)@", address, re.DOTALL):
            rest = f"{login[1]}:{quote(unquote(login[2]), safe='')}@{rest[login.end() :]}"
        url = f"postgresql://{rest}"
    try:
        return dict(parse_dsn(url))
    except psycopg2.ProgrammingError:
        raise InputError(
            "the PostgreSQL URL is malformed; its form is postgresql://user:password@host:port/db"
        ) from None
