"""The one statement that takes the `stardt` schema from any revision, or from none, to the last."""

import hashlib
import io
import threading
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import Script, ScriptDirectory

from stardt.engines.installing import publishing_routine

_HERE = Path(__file__).resolve().parent
_RENDERING = threading.Lock()  # Alembic keeps the migration under way in global variables

_MIGRATION = """
IF revision IS NOT DISTINCT FROM {before} THEN
EXECUTE $migration$
{statements}
$migration$;
revision := '{after}';
END IF;
"""


def install_statement() -> str:
    files = sorted(_folder("sql").glob("*.sql"))
    routines = "\n".join([*(file.read_text("utf-8") for file in files), publishing_routine()])
    with _RENDERING:
        revisions = list(ScriptDirectory.from_config(_config()).walk_revisions())[::-1]
        migrations = "".join(map(_migration, revisions))
    frame = (_HERE / "install.sql").read_text("utf-8")
    return frame.format(
        migrations=migrations,
        head=revisions[-1].revision,
        routines=routines,
        stamp=f"routines {hashlib.sha256(routines.encode()).hexdigest()[:16]}",
    )


def _migration(script: Script) -> str:
    """A revision's SQL, to be run only where the schema is at the revision before it."""
    before, after, output = script.down_revision, script.revision, io.StringIO()
    command.upgrade(_config(output), f"{before}:{after}" if before else after, sql=True)
    return _MIGRATION.format(
        before=f"'{before}'" if before else "NULL",
        statements=output.getvalue().strip(),
        after=after,
    )


def _config(output: io.StringIO | None = None) -> Config:
    config = Config(output_buffer=output)
    config.set_main_option("script_location", str(_folder("migrations")).replace("%", "%%"))
    return config


def _folder(name: str) -> Path:
    """A wheel carries these folders in this package. A checkout has them at its top."""
    return _HERE / name if (_HERE / name).is_dir() else _HERE.parents[1] / name
