"""Store jobs, and the log of their runs."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("""CREATE TABLE stardt.jobs (
    owner name NOT NULL DEFAULT current_user,
    name text NOT NULL,
    spec jsonb NOT NULL,
    schedule text,
    scheduler text,
    trains text,  -- the name of a model
    metric text,
    training jsonb,  -- how SQL trains it, or else
    obstacle text,  -- why it cannot
    scores text,  -- NAME or NAME@VERSION
    scoring jsonb,
    PRIMARY KEY (owner, name)
)""")
    # No foreign key: a run starts without waiting for the one under way, and outlives its job.
    op.execute("""CREATE TABLE stardt.runs (
    owner name NOT NULL DEFAULT current_user,
    id bigint GENERATED ALWAYS AS IDENTITY,
    job text NOT NULL,
    pid integer,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    status text NOT NULL DEFAULT 'running'
        CHECK (status IN ('running', 'succeeded', 'failed', 'abandoned')),
    trained text,
    promoted boolean,
    comparison jsonb,
    scored_with text,
    rows bigint,
    message text,
    PRIMARY KEY (owner, id)
)""")
    op.execute("CREATE INDEX ON stardt.runs (owner, job, id)")
    for table in ("stardt.jobs", "stardt.runs"):
        op.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
        op.execute(f"CREATE POLICY own_rows ON {table} USING (owner = current_user)")
        op.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON {table} TO PUBLIC")
