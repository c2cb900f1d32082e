"""Store the versions of models, and the views that follow them."""

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    # The owner is a name, not an oid, so that a dump restores on any server.
    op.execute("""CREATE TABLE stardt.models (
    owner name NOT NULL DEFAULT current_user,
    name text NOT NULL,
    latest integer NOT NULL DEFAULT 1,  -- so that a dropped version's number is not used again
    promoted integer,
    earlier integer[] NOT NULL DEFAULT '{}',  -- what a rollback returns to, the next one first
    CONSTRAINT models_pkey PRIMARY KEY (owner, name)
)""")
    op.execute("""CREATE TABLE stardt.versions (
    owner name NOT NULL DEFAULT current_user,
    name text NOT NULL,
    version integer NOT NULL,
    trained_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    promoted_at timestamptz,
    seconds float8 NOT NULL,
    rows bigint NOT NULL,
    spec jsonb NOT NULL,
    metrics jsonb,
    format_version integer NOT NULL,
    model jsonb NOT NULL,
    nodes jsonb NOT NULL,
    scoring jsonb NOT NULL,
    trial jsonb,
    PRIMARY KEY (owner, name, version),
    FOREIGN KEY (owner, name) REFERENCES stardt.models ON DELETE CASCADE ON UPDATE CASCADE
)""")
    # A view is found by its comment, which a rename and a dump both keep.
    op.execute("""CREATE TABLE stardt.views (
    owner name NOT NULL DEFAULT current_user,
    name text NOT NULL,
    mark text NOT NULL,
    source jsonb NOT NULL,
    PRIMARY KEY (owner, mark),
    FOREIGN KEY (owner, name) REFERENCES stardt.models ON DELETE CASCADE ON UPDATE CASCADE
)""")
    op.execute("GRANT USAGE ON SCHEMA stardt TO PUBLIC")
    op.execute("GRANT SELECT ON stardt.alembic_version TO PUBLIC")
    for table in ("stardt.models", "stardt.versions", "stardt.views"):
        # Not FORCE: the table's owner could undo that anyway, and its pg_dump would fail.
        op.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
        op.execute(f"CREATE POLICY own_rows ON {table} USING (owner = current_user)")
        op.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON {table} TO PUBLIC")
