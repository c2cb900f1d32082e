"""Store models, each for the role that trained it."""

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    # The owner is a name, not an oid, so that a dump restores on any server.
    op.execute("""CREATE TABLE stardt.models (
    owner name NOT NULL DEFAULT current_user,
    name text NOT NULL,
    trained_at timestamptz NOT NULL DEFAULT statement_timestamp(),
    format_version integer NOT NULL,
    model jsonb NOT NULL,
    CONSTRAINT models_pkey PRIMARY KEY (owner, name)
)""")
    # Not FORCE: the table's owner could undo that anyway, and its pg_dump would fail.
    op.execute("ALTER TABLE stardt.models ENABLE ROW LEVEL SECURITY")
    op.execute("CREATE POLICY own_models ON stardt.models USING (owner = current_user)")
    op.execute("GRANT USAGE ON SCHEMA stardt TO PUBLIC")
    op.execute("GRANT SELECT ON stardt.alembic_version TO PUBLIC")
    op.execute("GRANT SELECT, INSERT, UPDATE, DELETE ON stardt.models TO PUBLIC")
