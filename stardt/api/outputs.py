"""Lasting tables and views. stardt marks those that it makes, and replaces no others."""

from collections.abc import Collection

from sqlglot import exp

from stardt import names, sql
from stardt.engines.base import Engine
from stardt.engines.catalog import Grant, TableName
from stardt.errors import InputError
from stardt.sql import Expr

MARK = "Made by stardt"


def output_name(engine: Engine, typed: str, schema: str | None) -> TableName:
    qualifier, name = names.schema_and_name(typed)
    schema = qualifier or schema or engine.catalog.default_schema()
    if schema is None:
        raise InputError(f"there is no default schema to make {typed} in; write schema.{typed}")
    return output_in(engine, schema, name)


def output_in(engine: Engine, schema: str, name: str) -> TableName:
    """The name as the catalog has it, if it exists."""
    for part in (schema, name):
        if not 0 < len(part.encode()) <= names.NAME_BYTES:
            raise InputError(f'the name "{part}" must be 1 to {names.NAME_BYTES} bytes long')
    schema = names.lookup(schema, engine.catalog.schemas) or schema
    existing = schema in engine.catalog.schemas and engine.catalog.lookup(name, schema)
    return existing or TableName(schema, name)


def check_replaceable(engine: Engine, name: TableName, read: Collection[TableName]) -> None:
    if name in engine.catalog.tables and engine.catalog.comment(name)[1] != MARK:
        raise InputError(f"{name} exists and stardt did not make it, so it will not be replaced")
    if name in read:
        raise InputError(f"{name} cannot be replaced while it is being read")
    if name in engine.catalog.tables and engine.catalog.secures_rows(name):
        raise InputError(f"{name} has row-level security, which replacing it would lose")


def publish(engine: Engine, name: TableName, query: Expr, view: bool = False) -> None:
    """Within the session's transaction, so that a failure leaves the old one in place."""
    grants = engine.catalog.grants(name) if name in engine.catalog.tables else None
    if grants is not None:
        was_view = engine.catalog.comment(name)[0]
        engine.execute(exp.Drop(tables=[name.sql()], kind="VIEW" if was_view else "TABLE"))
    engine.create(name, query, view)
    kind = "VIEW" if view else "TABLE"
    engine.execute(exp.Comment(this=name.sql(), kind=kind, expression=sql.string(MARK)))
    if grants is not None:
        _restore_grants(engine, name, grants)


def _restore_grants(engine: Engine, name: TableName, grants: set[Grant]) -> None:
    """Default privileges may have given the new table some that the old one had lost."""

    def clauses(grant: Grant) -> dict[str, object]:
        columns = [sql.name(grant.column)] if grant.column else None
        privilege = exp.GrantPrivilege(this=exp.Var(this=grant.privilege), expressions=columns)
        principal = exp.GrantPrincipal(this=sql.name(grant.grantee))
        return {"privileges": [privilege], "securable": name.sql(), "principals": [principal]}

    by_default = engine.catalog.grants(name)
    for grant in sorted(by_default - grants):
        engine.execute(exp.Revoke(**clauses(grant)))
    columns = engine.catalog.describe([name])[name].columns if grants else {}
    for grant in sorted(grants - by_default):
        if not grant.column or grant.column in columns:
            engine.execute(exp.Grant(**clauses(grant), grant_option=grant.grantable))


def create_schema(engine: Engine, schema: str) -> None:
    if schema not in engine.catalog.schemas:
        engine.execute(exp.Create(this=exp.Table(db=sql.name(schema)), kind="SCHEMA"))


def count_rows(engine: Engine, name: TableName) -> int:
    return int(engine.rows(sql.select([sql.count()], name.sql()))[0][0])
