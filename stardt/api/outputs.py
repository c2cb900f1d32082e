"""Lasting tables and views. stardt marks those that it makes, and replaces no others."""

from collections.abc import Collection

from sqlglot import exp

from stardt import names, sql
from stardt.engines.base import Engine
from stardt.engines.catalog import MARK, TableName
from stardt.errors import InputError


def output_name(engine: Engine, typed: str, schema: str | None) -> TableName:
    qualifier, name = names.schema_and_name(typed)
    schema = qualifier or schema or engine.catalog.default_schema()
    if schema is None:
        raise InputError(f"there is no default schema to make {typed} in; write schema.{typed}")
    output, path = output_in(engine, schema, name), engine.catalog.search_path()
    found = None if qualifier or output.schema not in path else engine.catalog.lookup(name, None)
    if found and path.index(found.schema) < path.index(output.schema):
        raise InputError(f"{found} would hide {output}; choose another name, or write {output}")
    return output


def output_in(engine: Engine, schema: str, name: str) -> TableName:
    """The name as the catalog has it, if it exists."""
    for part in (schema, name):
        if not 0 < len(part.encode()) <= names.NAME_BYTES:
            raise InputError(f'the name "{part}" must be 1 to {names.NAME_BYTES} bytes long')
    schema = names.lookup(schema, engine.catalog.schemas) or schema
    existing = schema in engine.catalog.schemas and engine.catalog.lookup(name, schema)
    return existing or TableName(schema, name)


def check_replaceable(engine: Engine, name: TableName, read: Collection[TableName]) -> None:
    # After a comma, the mark of a view says which model it follows.
    if engine.catalog.has(name) and (engine.catalog.comment(name)[1] or "").split(",")[0] != MARK:
        raise InputError(f"{name} exists and stardt did not make it, so it will not be replaced")
    if name in read:
        raise InputError(f"{name} cannot be replaced while it is being read")


def create_schema(engine: Engine, schema: str) -> None:
    if schema not in engine.catalog.schemas:
        engine.execute(exp.Create(this=exp.Table(db=sql.name(schema)), kind="SCHEMA"))
