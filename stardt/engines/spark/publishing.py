"""Lasting tables and views. Each is written whole as a draft, and only then takes its name."""

import secrets
from contextlib import ExitStack

from msgspec import Struct

from stardt.engines.catalog import MARK, TableName
from stardt.engines.spark.catalog import SparkCatalog
from stardt.engines.spark.runner import Runner
from stardt.engines.spark.statements import append, drop, rename
from stardt.errors import InputError


class Draft(Struct, frozen=True):
    table: TableName
    kind: str
    name: TableName  # that it is to have, or of the table that its rows are added to
    appends: bool = False


def put_in_place(runner: Runner, catalog: SparkCatalog, drafts: list[Draft]) -> None:
    """What is replaced is dropped last, and gets its name back if any step fails."""
    replaced = []
    with ExitStack() as undo:

        def move(table: TableName, kind: str, to: TableName) -> None:
            runner.execute(rename(table, kind, to))
            undo.callback(runner.execute, rename(to, kind, table))

        for draft in drafts:
            name = draft.name
            if catalog.has_now(name):
                is_view, comment = catalog.comment(name)
                if comment != MARK:  # it has come since the first look
                    raise InputError(f"{name} was made meanwhile, and not by stardt")
                if not draft.appends:
                    kind = "VIEW" if is_view else "TABLE"
                    aside = TableName(name.schema, f"stardt_earlier_{secrets.token_hex(4)}")
                    move(name, kind, aside)
                    replaced.append(drop(aside, kind))
            if draft.appends:
                runner.execute(append(name, draft.table))
            else:
                move(draft.table, draft.kind, name)
        undo.pop_all()
    for statement in replaced:
        runner.execute(statement)
