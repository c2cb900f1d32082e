"""The two ways to run publish.sql: by itself, and as a stored function."""

import secrets
from collections.abc import Mapping
from importlib import resources

_PARAMETERS = {
    **dict.fromkeys(("schema_name", "table_name", "query", "mode", "mark"), "text"),
    "key": "text[]",
}
WRITTEN = "stardt.written"  # the setting through which a DO block, which returns nothing, answers


def _block() -> str:
    return resources.files(__package__).joinpath("publish.sql").read_text("utf-8")


def as_statement(arguments: Mapping[str, str]) -> str:
    """`arguments` has the SQL of each parameter's value."""
    quote = f"$stardt_{secrets.token_hex(6)}$"
    declared = "".join(f"{n} {kind} := {arguments[n]};\n" for n, kind in _PARAMETERS.items())
    answer = f"PERFORM set_config('{WRITTEN}', coalesce(written, 0)::text, true);"
    return f"DO {quote} DECLARE\n{declared}written bigint;\nBEGIN\n{_block()}{answer}\nEND {quote}"


def as_function() -> str:
    """It sets no search path, since the query needs that of its author."""
    parameters = ", ".join(f"{name} {kind}" for name, kind in _PARAMETERS.items())
    return (
        f"CREATE OR REPLACE FUNCTION stardt._publish({parameters}, OUT written bigint)\n"
        f"LANGUAGE plpgsql AS $$\nBEGIN\n{_block()}END\n$$;\n"
    )
