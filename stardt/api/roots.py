"""What to tell a user who has named a source, but no table in it."""

from stardt.engines.base import Engine
from stardt.errors import InputError
from stardt.names import find
from stardt.star.resolve import StarSpec

MOST_NAMED = 12


def check_root_named(engine: Engine, spec: StarSpec, other_way: str = "") -> None:
    catalog = engine.catalog
    if spec.table is not None or catalog.sole_table():
        return
    schema = spec.schema and find(spec.schema, catalog.schemas, "schema")
    path = [schema] if schema else catalog.search_path()
    near = sorted({table.name for place in path for table in catalog.tables_in(place)})
    if not near and not schema and (schemas := sorted({table.schema for table in catalog.tables})):
        found = f"the tables are in {_some(schemas)}, and --schema lists those of one"
    else:
        found = f"choose from {_some(near)}" if near else "there is none that you can see"
    raise InputError(f"name the root table with --table{other_way}; {found}")


def _some(names: list[str]) -> str:
    rest = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {rest:,} more" * (rest > 0)
