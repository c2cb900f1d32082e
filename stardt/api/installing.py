"""`install`: the `stardt` schema, with its stored procedures."""

from stardt.engines.installing import as_script, check_installable, run_install
from stardt.errors import InputError
from stardt.registry.script import install_statement


def install(source: object = None, *, sql: bool = False) -> str | None:
    """Make the `stardt` schema in a PostgreSQL database, or bring it up to date.

    With `sql`, connect to nothing and return the script that would be run.
    """
    if source is not None:
        check_installable(source)
    if sql:
        return as_script(install_statement())
    if source is None:
        raise InputError("name the database to install in, or give --sql to print the script")
    run_install(source, install_statement())
    return None
