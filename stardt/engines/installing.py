"""Running the statement that installs the `stardt` schema, which only PostgreSQL can hold."""

from stardt.engines import DIALECTS, _engine_for
from stardt.errors import InputError, StardtError
lazy from stardt.engines.postgres.connection import Server
lazy from stardt.engines.postgres.publishing import as_function


def check_installable(source: object, what: str = "install") -> None:
    if (engine := _engine_for(source)) != "postgres":
        raise InputError(
            f"{what} needs a PostgreSQL URL: {DIALECTS[engine]} has no stored procedures, "
            "and training and scoring with a model file need nothing installed"
        )


def address_without_secrets(source: object) -> str:
    return Server(source).address()


def publishing_routine() -> str:
    return as_function()


def as_script(statement: str) -> str:
    # With one snapshot for the transaction, it would miss the work of an installer it waited for.
    return f"BEGIN ISOLATION LEVEL READ COMMITTED;\n\n{statement}\nCOMMIT;"


def run_install(source: object, statement: str) -> None:
    """Inside a caller's transaction, the caller decides whether it is committed."""
    connection = Server(source).connect()

    def run(text: str) -> None:
        with connection.cursor(text) as cursor:
            cursor.execute(text)

    if connection.nested:
        script = f"SAVEPOINT stardt; {statement} RELEASE stardt"
    else:
        script = as_script(statement)
    try:
        run(script)
    except StardtError:
        if connection.alive:
            run(connection.undo)
        raise
    finally:
        connection.close()
