"""Reading the models that the database stores."""

import json

from sqlglot import exp

from stardt import names, sql
from stardt.engines.base import Engine
from stardt.engines.catalog import TableName
from stardt.errors import InputError
from stardt.model import file
from stardt.model.tree import Fitted

MODELS = TableName("stardt", "models")


def fetch(engine: Engine, name: str) -> Fitted:
    """The current role's model of that name, checked as a model file is."""
    if MODELS not in engine.catalog.tables:
        raise InputError(f"there is no model file {name}, and this database stores no models")
    engine.begin([MODELS])
    # Row security does not bind the table's owner or a superuser.
    own = sql.equal(sql.column("owner"), exp.Var(this="CURRENT_USER"))
    named = sql.all_of([own, sql.equal(sql.column("name"), sql.string(name))])
    columns = [sql.column("format_version"), sql.cast(sql.column("model"), "text")]
    found = engine.rows(sql.select(columns, MODELS.sql(), where=named))
    if not found:
        others = engine.rows(sql.select([sql.column("name")], MODELS.sql(), where=own))
        raise names.unknown(name, (other for (other,) in others), "model file or stored model")
    [(version, body)] = found
    origin = f'the stored model "{name}"'
    file.check_version(version, origin)
    return file.validated(json.loads(body), origin)
