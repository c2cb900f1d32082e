"""A real PgBouncer in transaction mode, in front of a test's database."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from psycopg2.extensions import parse_dsn

from tests.support.server import ServerError, free_port, hand_over, url_of, wait_until_ready

SETTINGS = """
[databases]
{dbname} = host={host} port={port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {own_port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = {size}
"""


@contextmanager
def pgbouncer(url, size):
    """Yield the URL of a pool of so many connections to the same database, as the same role."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if program is None:
        raise ServerError("PgBouncer is not installed; scripts/test installs it")
    login, port = parse_dsn(url), free_port()
    pooled = {**login, "host": "127.0.0.1", "port": port}
    with tempfile.TemporaryDirectory(prefix="stardt-pgbouncer-") as name:
        folder = Path(name)
        (folder / "users").write_text('"{user}" "{password}"\n'.format(**login))
        (folder / "pool.ini").write_text(SETTINGS.format(**login, own_port=port, size=size))
        with (log := folder / "log").open("w") as output:
            how = {"cwd": folder, "stdout": output, "stderr": output, **hand_over(folder)}
            process = subprocess.Popen([program, "pool.ini"], **how)
        try:
            wait_until_ready(process, pooled, log)
            yield url_of(pooled)
        finally:
            process.kill()
            process.wait()
