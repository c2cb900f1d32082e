"""Tables that last as long as a session, kept as Parquet files in the warehouse.

A cache would keep the plan of every level before it, and would be computed again from the sources
when a worker is lost. Files have no past, and no worker holds them.
"""

import re
import secrets
import time
from functools import cached_property, partial
from typing import Any

from stardt import log, names
from stardt.engines.catalog import TableName
from stardt.engines.spark.catalog import TEMPORARY, SparkCatalog
from stardt.engines.spark.failures import translated
from stardt.engines.spark.runner import Runner
from stardt.engines.spark.session import observed
from stardt.engines.spark.statements import count_rows, drop, render
from stardt.errors import DatabaseError

SCHEMA_SETTING = "spark.stardt.workSchema"
ABANDONED_SECONDS = 7 * 86400  # a table so old was left by a client that was killed

_NAME = re.compile(r"stardt_work_(\d{10})_[0-9a-f]{8}_\w+_\d+")


class Scratch:
    def __init__(self, runner: Runner, catalog: SparkCatalog) -> None:
        self._runner, self._catalog = runner, catalog
        self._token, self._made = secrets.token_hex(4), 0
        self._held: dict[TableName, str] = {}  # with TABLE or VIEW

    @cached_property
    def schema(self) -> str:
        """For working tables. Those that were abandoned there are dropped."""
        catalog = self._catalog
        with translated(f"read {SCHEMA_SETTING}"):
            named = self._runner.session.conf.get(SCHEMA_SETTING, catalog.current_schema)
        schema = names.find(named, catalog.schemas, "schema")
        for table in catalog.tables_in(schema):
            made = _NAME.fullmatch(table.name)
            if made and int(made[1]) < time.time() - ABANDONED_SECONDS:
                log.remark(f"Dropping {table}, which an earlier run left behind.")
                self._runner.execute(drop(table, "VIEW" if catalog.comment(table)[0] else "TABLE"))
        return schema

    def new_name(self, label: str) -> str:
        self._made += 1
        return f"stardt_work_{int(time.time())}_{self._token}_{label}_{self._made}"

    def reserve(self, label: str, schema: str | None = None, kind: str = "TABLE") -> TableName:
        """Whatever has this name at the end of the session is dropped."""
        self._held[table := TableName(schema or self.schema, self.new_name(label))] = kind
        return table

    def view(self, label: str, query: str) -> TableName:
        """A temporary one, which ends with the session."""
        view = TableName(TEMPORARY, self.new_name(label))
        self._runner.run(query, lambda frame: frame.createTempView(view.name))
        return view

    def fill(self, table: TableName, query: str) -> int:
        """Make a table of the query's rows, and count them."""
        written = self._runner.run(f"/* Written to {table.name} */ {query}", partial(_write, table))
        [(read,)] = self._runner.rows(count_rows(table))
        if read != written:
            raise DatabaseError(
                f"Spark wrote {written:,} rows to a table in {table.schema}, and found {read:,} "
                "there; that schema must be on storage that all the machines share"
            )
        return int(read)

    def release(self, table: TableName) -> None:
        self._runner.execute(drop(table, self._held[table]))
        del self._held[table]

    def release_all(self) -> None:
        self._runner.to_the_end(lambda: list(map(self.release, list(self._held))))


def _write(table: TableName, frame: Any) -> int:
    frame, observation = observed(frame)
    frame.writeTo(render(table.sql())).using("parquet").create()
    return int(observation.get["rows"])
