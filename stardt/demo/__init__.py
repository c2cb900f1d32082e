"""Two stars to try stardt on, with no set-up."""

import os
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from stardt import log, names
from stardt.api.learners import DecisionTree
from stardt.api.model import Model
from stardt.api.star import Star
from stardt.demo import flights, teaches

DEMOS = {"teaches": teaches, "flights": flights}
NEXT_STEP = """\
Next, try a table of your own:
  stardt train postgresql:///DB --table TABLE --target COLUMN --holdout 0.2 --report tree.html"""


def run(
    name: str = "teaches", url: str | None = None, show_sql: bool = False
) -> tuple[Model, Path]:
    """Load a demo, train on four fifths of it, test on the rest, and write the report."""
    demo = DEMOS[names.find(name, DEMOS, "demo")]
    with ExitStack() as stack:
        source = url or Path(stack.enter_context(TemporaryDirectory())) / "demo.duckdb"
        demo.load(source, demo.SCHEMA)
        log.remark(demo.ABOUT + f" The tables are in the schema {demo.SCHEMA}." * bool(url))
        star = Star(source, schema=demo.SCHEMA, show_sql=show_sql, **demo.STAR)
        model = DecisionTree(holdout_where="id % 5 = 0").fit(star)
    model.report(report := _new_file())
    return model, report


def _new_file() -> Path:
    """In the current folder, unless that is read-only. No file that exists is touched."""
    folder, numbers = Path.cwd() if os.access(".", os.W_OK) else Path(mkdtemp()), count(2)
    path = folder / "stardt-demo.html"
    while True:
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path
        path = folder / f"stardt-demo-{next(numbers)}.html"
