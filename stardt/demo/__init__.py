"""Two stars to try stardt on, with no set-up."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from stardt import log, names
from stardt.api.learners import DecisionTree
from stardt.api.model import Model
from stardt.api.star import Star
from stardt.demo import flights, teaches
from stardt.model.metrics import Evaluation

DEMOS = {"teaches": teaches, "flights": flights}


def run(
    name: str = "teaches", url: str | None = None, show_sql: bool = False
) -> tuple[Model, Evaluation]:
    """Load a demo, train on four fifths of it, and evaluate on the rest."""
    demo = DEMOS[names.find(name, DEMOS, "demo")]
    with ExitStack() as stack:
        source = url or Path(stack.enter_context(TemporaryDirectory())) / "demo.duckdb"
        demo.load(source, demo.SCHEMA)
        log.remark(demo.ABOUT + f" The tables are in the schema {demo.SCHEMA}." * bool(url))
        star = Star(source, schema=demo.SCHEMA, show_sql=show_sql, **demo.STAR)
        model = DecisionTree().fit(star.where("id % 5 <> 0"))
        return model, model.evaluate(star.where("id % 5 = 0"))
