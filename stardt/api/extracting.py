"""`extract`: Star(n) as lasting tables, one for each role.

Each holds the role's rows that the node's training rows lead to, with their class counts. Keys
that are NULL or orphans lead to one row of NULLs, so every table's counts add up to the node's.
"""

from msgspec.structs import replace

from stardt import log, names, sql
from stardt.api import outputs
from stardt.api.locating import Located
from stardt.engines.catalog import TableName
from stardt.errors import InputError
from stardt.model import scoring
from stardt.sql import Expr
from stardt.star.roles import ROOT, Roles
from stardt.survey.classes import class_code


def extract(here: Located, node: int, schema: str) -> dict[str, int]:
    """Make the tables, and count the rows of each."""
    engine, model, roles = here.engine, here.model, here.roles
    if not roles.plain(
        {*(feature.role for feature in model.features), *model.star.expression_roles}
    ):
        raise InputError(
            "extract cannot serve a model that was trained with --children, --valid or ages; "
            "`show --format sql --node` selects a node's rows"
        )
    test, _ = scoring.reaches(model, node, engine.dialect)
    dimensions = here.begin({feature.role for feature in model.features}, model.star.expressions)
    made = {r: outputs.output_in(engine, schema, roles.aliases[r]) for r in [ROOT, *dimensions]}
    for name in made.values():
        outputs.check_replaceable(engine, name, [table.name for table in here.tables.values()])
    own = {r: [c.name for c in here.tables[r].columns.values() if c.readable] for r in made}
    taken = [name for columns in own.values() for name in columns]
    counts = names.distinct_names([f"count_{label}" for label in model.classes] or ["count"], taken)

    outputs.create_schema(engine, made[ROOT].schema)
    rows = {}
    for role, name in made.items():
        log.progress(f"Extracting {roles[role].name}")
        columns = sql.columns(own[role], roles.aliases[role])
        if role == ROOT:
            query = _root_rows(here, columns, counts, test)
        else:
            query = _dimension_rows(roles, role, made[roles.parent(role)], columns, counts)
        rows[str(name)] = engine.publish(name, query, "replace")
    engine.commit()
    return rows


def _root_rows(here: Located, columns: dict[str, Expr], counts: list[str], test: Expr) -> Expr:
    dialect, training = here.engine.dialect, replace(here.model.star, roles=here.roles)
    label = class_code(training, here.model.classes, dialect)
    ones = {
        name: sql.cast(sql.case([(sql.equal(label, i), 1)], 0), "bigint")
        for i, name in enumerate(counts)
    }
    needed = scoring.used_roles(here.model)
    return training.rows(
        dialect,
        columns | ones,
        roles=needed,
        where=[sql.not_null(label), training.trains(dialect), test],
    )


def _dimension_rows(
    roles: Roles, role: int, parent: TableName, columns: dict[str, Expr], counts: list[str]
) -> Expr:
    """F2D, from the parent's extracted table."""
    parent_alias = roles.aliases[roles.parent(role)]
    key = {f"key_{i}": column for i, column in enumerate(roles.own_key(role))}
    summed = sql.select(
        key | {name: sql.total(sql.column(name, parent_alias)) for name in counts},
        parent.sql(parent_alias),
        joins=[sql.left_join(roles.table(role), roles.link(role))],
        group=list(key.values()),
    )
    on = [
        *map(sql.equal, sql.columns(key, "stardt_counts").values(), key.values(), strict=True),
        *roles.tests(role),
    ]
    return sql.select(
        columns | sql.columns(counts, "stardt_counts"),
        sql.subquery(summed, "stardt_counts"),
        joins=[sql.left_join(roles.table(role), sql.all_of(on))],
    )
