"""Models and stars in a notebook. Each is a page in a frame, where it can meet no other."""

from collections.abc import Sequence

from stardt.engines.dialect import Dialect
from stardt.model.formats import kind_of
from stardt.model.tree import Fitted
from stardt.report.page import STAR_SCRIPTS, Form, model_page, render, templates
from stardt.report.stars import DrawnRole

BRIEF = Form("brief.html", 2_000, 20)  # small, since a notebook is saved with its outputs
TALLEST, ROLE_HEIGHT, TITLE_HEIGHT = 660, 86, 60  # pixels


def framed_model(model: Fitted, dialect: Dialect) -> str:
    return _framed(model_page(model, dialect, form=BRIEF), kind_of(model), TALLEST)


def framed_star(star: Sequence[DrawnRole], target: str | None) -> str:
    page = render("star.html", STAR_SCRIPTS, {"star": star}, star=star, target=target)
    ends = {role.id for role in star} - {role.parent for role in star}
    return _framed(page, "Star", min(TITLE_HEIGHT + ROLE_HEIGHT * len(ends), TALLEST))


def _framed(page: str, title: str, height: int) -> str:
    return templates.get_template("frame.html").render(page=page, title=title, height=height)
