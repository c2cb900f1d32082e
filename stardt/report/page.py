"""Pages that carry all that they need, and may fetch nothing."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from msgspec import Struct, json

from stardt.engines.dialect import Dialect
from stardt.log import amount, counted, printable, visible
from stardt.model import formats
from stardt.model.metrics import Evaluation
from stardt.model.tree import Fitted
from stardt.report import palette
from stardt.report.confusion import folded
from stardt.report.rules import Pieces
from stardt.report.stars import drawn_star
from stardt.report.trees import drawn_tree
from stardt.star.roles import ROOT


class Form(Struct, frozen=True):
    template: str
    most_nodes: int  # shared equally among the trees
    most_trees: int


REPORT = Form("report.html", 13_000, 500)  # which holds all that boosting grows by default

_HERE = Path(__file__).parent
_STYLES = ["theme", "page", "diagram", "charts"]
STAR_SCRIPTS = ["format", "diagram", "star"]
_MODEL_SCRIPTS = [*STAR_SCRIPTS, "marks", "viewport", "tree", "details", "leaves", "explorer"]

templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(
    printable=printable,
    counted=counted,
    folded=folded,
    whole="{:,}".format,
    share="{:.1%}".format,
    amount=amount,
    visible=visible,
)


def model_page(
    model: Fitted, dialect: Dialect, top: int = 0, tree: int | None = None, form: Form = REPORT
) -> str:
    numbers, pieces = formats.tree_numbers(model, tree)[: form.most_trees], Pieces(model, dialect)
    nodes = form.most_nodes // len(numbers)
    marks, columns = palette.marks(model), [(f.role, f.column) for f in model.features]
    star, measured = model.star, model.evaluation or model.validation
    data = {
        "classes": [
            {"name": printable(name), "mark": marks.get(k), "colour": palette.colour(marks.get(k))}
            for k, name in enumerate(map(visible, model.classes))
        ],
        "boosted": model.is_boosted,
        "ensemble": model.is_ensemble,
        "trees": [drawn_tree(model, n, top, nodes, pieces) for n in numbers],
        "tests": pieces.tests,
        "queries": pieces.queries,
        "star": drawn_star(star.roles, columns, star.expression_roles, model.table_importances()),
    }
    return render(
        form.template,
        _MODEL_SCRIPTS,
        data,
        model=model,
        root=star.roles[ROOT],
        dialect=dialect.name,
        formats=formats,
        trees_left_out=len(model.trees) - len(numbers) if tree is None else 0,
        measured=Evaluation.of(measured) if measured else None,
    )


def render(template: str, scripts: Sequence[str], data: Mapping[str, Any], **values: Any) -> str:
    def read(*paths: str) -> str:
        return "\n".join((_HERE / path).read_text("utf-8") for path in paths)

    script = read("vendor/d3.min.js", *(f"static/{name}.js" for name in [*scripts, "main"]))
    return templates.get_template(template).render(
        style=read(*(f"static/{name}.css" for name in _STYLES)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        licence=read("vendor/LICENSE"),
        data=json.encode(data).decode().replace("<", r"\u003c"),  # or it could end its tag
        **values,
    )
