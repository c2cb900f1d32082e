"""Making a demo's schema and filling it: all of it, or nothing."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlglot
from sqlglot import exp

from stardt import log, names, sql
from stardt.api.outputs import create_schema
from stardt.engines import connect
from stardt.engines.base import Access
from stardt.engines.catalog import TableName
from stardt.errors import InputError


def load_tables(
    source: object, schema: str, script: str, rows: Mapping[str, Iterable[Sequence[object]]]
) -> None:
    """Run a script's CREATE statements, fill the tables in order, then add its unchecked keys."""
    text = resources.files(__package__).joinpath(script).read_text("utf-8")
    statements = [tree for tree in sqlglot.parse(text, "postgres") if tree]
    for table in (table for tree in statements for table in tree.find_all(exp.Table)):
        table.set("db", sql.name(schema))
    with connect(source, Access.CREATE) as engine, TemporaryDirectory() as folder:
        if names.lookup(schema, engine.catalog.schemas):
            raise InputError(f"the schema {schema} already exists; drop it to load the demo again")
        engine.begin([])
        create_schema(engine, schema)
        for statement in statements:
            if isinstance(statement, exp.Create):
                engine.execute(statement)
        for name, records in rows.items():
            log.progress(f"Loading {name}")
            path = Path(folder, f"{name}.csv")
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(records)
            engine.read_csv(TableName(schema, name), path)
        for statement in statements:
            if isinstance(statement, exp.Alter) and engine.dialect.unchecked_keys:
                engine.execute(statement)
        engine.commit()
