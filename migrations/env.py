"""Revisions are only ever rendered as SQL, so that `stardt install` and a DBA run one script.

They cannot read the database from Python. stardt/registry/script.py puts them together.
"""

from alembic import context
from alembic.util import CommandError

if not context.is_offline_mode():
    raise CommandError("apply these migrations with `stardt install`")

context.configure(
    dialect_name="postgresql",
    dialect_opts={"paramstyle": "named"},  # leaves a % as it is
    literal_binds=True,
    transactional_ddl=False,  # the script has one transaction around all revisions
    version_table_schema="stardt",
)
context.run_migrations()
