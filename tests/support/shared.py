"""The real data sets, kept outside the checkout: in $STARDT_TEST_DATA, or beside it."""

import gzip
import os
import re
from pathlib import Path

import pytest

DATA = Path(os.environ.get("STARDT_TEST_DATA") or Path(__file__).parents[3] / "shared" / "data")
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"{DATA} is absent")


def load_shared(db, name):
    script = (DATA / name / "schema.sql").read_text("utf-8")
    db.run(script)
    for table in re.findall(r'^CREATE TABLE "?(\w+)"? \(', script, re.MULTILINE):
        [path] = (DATA / name).glob(f"{table}.csv*")
        if db.name != "postgres":
            db.run(f"COPY \"{table}\" FROM '{path}' (HEADER, ALLOW_QUOTED_NULLS false)")
            continue
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rb") as file, db.connect() as connection, connection:
            copy = f'COPY "{table}" FROM STDIN (FORMAT csv, HEADER)'
            connection.cursor().copy_expert(copy, file)
