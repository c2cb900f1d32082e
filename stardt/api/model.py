"""`Model`: a trained tree or ensemble, and all that can be done with one."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct
lazy import numpy as np
lazy from numpy.typing import NDArray

from stardt import names
from stardt.api.star import Names, Star, check_star, comma_list
from stardt.arguments import check_whole
from stardt.engines import connect, dialect_named
from stardt.engines.base import Access
from stardt.errors import InputError
from stardt.files import check_writable, replacing
from stardt.log import counted, remark
from stardt.model import file, formats, outline
from stardt.model.tree import Fitted
from stardt.star.definition import Definition
from stardt.star.roles import ROOT
from stardt.values import NUMBERS, Kind
lazy from stardt.api import evaluating, extracting, importance, locating, predicting
lazy from stardt.api.importance import Importance
lazy from stardt.api.registering import follow
lazy from stardt.model import scoring
lazy from stardt.model.metrics import Evaluation
lazy from stardt.registry import models, routines
lazy from stardt.registry.models import Reference
lazy from stardt.report.dot import as_dot
lazy from stardt.report.notebook import framed_model
lazy from stardt.report.page import model_page

FORMATS = ["text", "rules", "nodes", "sql", "dot", "html", "complexity"]
IMPORTANCE_ROWS = 20_000
_READERS: dict[Kind, Callable[[str], object]] = {
    **dict.fromkeys(NUMBERS, float),
    Kind.INTEGER: int,
    Kind.BOOLEAN: lambda label: label == "true",
}


class Training(Struct, frozen=True):
    seconds: float
    statements: int
    remarks: list[str]


class Model:
    """Holds no connection. `training` describes the run that made it, and is not saved.

    `stored` is its name and version in a registry. If it was loaded by its name alone, a view of it
    `follows` whichever version is promoted.
    """

    def __init__(
        self,
        fitted: Fitted,
        training: Training | None = None,
        stored: Reference | None = None,
        follows: bool = False,
    ) -> None:
        self.fitted = fitted
        self.training = training
        self.stored, self.follows = stored, follows

    @property
    def version(self) -> str:
        """What its scores are stamped with: NAME@VERSION, or the start of its file's checksum."""
        return str(self.stored) if self.stored else file.checksum_of(self.fitted)[:12]

    @property
    def classes(self) -> list[str]:
        return list(self.fitted.classes)

    @property
    def importances(self) -> dict[str, float]:
        """Each used feature's share of the gain, the greatest first."""
        return self.fitted.importances()

    @property
    def table_importances(self) -> dict[str, float]:
        """Those shares, summed for each table or role."""
        return self.fitted.table_importances()

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes as booleans, numbers or text."""
        if not self.fitted.classes:
            raise AttributeError("a regression has no classes_")
        kind = self.fitted.target.type.kind
        return np.array([_READERS.get(kind, str)(label) for label in self.fitted.classes])

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        return np.array(list(map(self.fitted.feature_name, range(len(self.fitted.features)))))

    @property
    def feature_importances_(self) -> NDArray[Any]:
        """In the order of `feature_names_in_`."""
        shares = self.importances
        return np.array([shares.get(name, 0.0) for name in self.feature_names_in_])

    @property
    def evaluation(self) -> Evaluation | None:
        """How it did on the rows that training held out, if any."""
        return _restored(self.fitted.evaluation)

    @property
    def validation(self) -> Evaluation | None:
        """How it did out of bag, across folds, or on the rows that stopped it early."""
        return _restored(self.fitted.validation)

    @property
    def complexity(self) -> list[dict[str, float]]:
        """The table of cost-complexity pruning, if it was pruned that way."""
        return list(self.fitted.complexity)

    def nodes(self, node: int = 0, tree: int | None = None) -> list[formats.Record]:
        """The records of `show(format="nodes")`."""
        return formats.node_records(self.fitted, node, tree)

    def show(
        self,
        format: str = "text",
        dialect: str | None = None,
        node: int | None = None,
        tree: int | None = None,
        *,
        color: bool = False,
        width: int | None = None,
    ) -> str:
        """The trees, or one `tree` from `node` down, in one of FORMATS.

        `color` and `width` suit text to a terminal.
        """
        format, model = names.find(format, FORMATS, "format"), self.fitted
        if format == "sql":
            return self.to_sql(dialect, node, tree)
        if dialect is not None and format != "html":
            raise InputError("--dialect goes with --format sql or html")
        if format == "complexity":
            if node is not None or tree is not None:
                raise InputError("--format complexity takes neither --node nor --tree")
            return formats.as_complexity(model)
        self._check_place(node, tree)
        if format == "html":
            return model_page(model, dialect_named(dialect or model.dialect), node or 0, tree)
        if format == "dot":
            return as_dot(model, node or 0, tree)
        if format == "nodes":
            return formats.as_nodes(model, node or 0, tree)
        if format == "rules":
            return formats.each_tree(model, formats.as_rules, tree, node or 0)
        draw = partial(outline.as_text, color=color, width=width)
        return formats.each_tree(model, draw, tree, node or 0)

    def _check_place(self, node: int | None, tree: int | None) -> None:
        if node is not None and tree is None and self.fitted.is_ensemble:
            raise InputError("the model has many trees, so --node needs --tree")

    def to_sql(
        self, dialect: str | None = None, node: int | None = None, tree: int | None = None
    ) -> str:
        """A query that scores the root table or, given a node, selects that node's rows."""
        model, spelling = self.fitted, dialect_named(dialect or self.fitted.dialect)
        self._check_place(node, tree)
        if node is not None:
            rows = scoring.node_query(model.member(tree or 0), node, spelling)
            return spelling.untemplated(spelling.render(rows, pretty=True))
        if tree is not None:
            raise InputError("with --format sql, --tree goes with --node")
        if not (key := [(ROOT, name) for name in model.star.key]):
            remark("The root has no key, so nothing ties these scores to rows; train with --key.")
        query = scoring.prediction_query(model, Definition(model.star.roles), spelling, key)
        pretty = not model.is_ensemble  # indents would double an ensemble's size
        return spelling.untemplated(spelling.render(query, pretty))

    def predict(
        self,
        star: Star,
        *,
        into: str | None = None,
        view: str | None = None,
        out: str | os.PathLike[str] | None = None,
        frame: str | None = None,
        mode: str | None = None,
        keep: Names = None,
        reason: bool = False,
        allow_orphans: bool = False,
    ) -> Any:
        """Score the star's rows into a table, a view or a CSV file, and return the rows written.

        Or return the scores as a `frame`: "pandas", "polars" or "arrow".
        """
        check_star(star)
        if sum(place is not None for place in (into, view, out, frame)) != 1:
            raise InputError("give exactly one of --into, --view and --out, or in Python a frame")
        if mode is not None and into is None:
            raise InputError("--mode goes with --into")
        if out is not None:
            check_writable(Path(out), star.source)
        request = predicting.Request(
            star.spec, comma_list(keep), reason, allow_orphans, mode or "replace"
        )
        with star.session(
            Access.READ if into is None and view is None else Access.PUBLISH
        ) as engine:
            here = locating.locate(engine, self.fitted, star.spec, copying=True)
            if into is not None:
                return predicting.into_table(here, request, into, self.version)
            if out is not None:
                return predicting.into_file(here, request, Path(out))
            if view is None:
                return predicting.into_frame(here, request, str(frame))
            if self.stored and self.follows:
                follow(here, request, view, self.stored)
            else:
                predicting.into_view(here, request, view)
            return None

    def evaluate(
        self, star: Star, *, allow_orphans: bool = False, held_out: bool = False
    ) -> Evaluation:
        """Compare the predictions for the star's rows with the model's target."""
        check_star(star)
        with star.session(Access.READ) as engine:
            here = locating.locate(engine, self.fitted, star.spec)
            return evaluating.evaluate(here, star.spec, allow_orphans, held_out)

    def importance(
        self,
        star: Star,
        *,
        allow_orphans: bool = False,
        held_out: bool = False,
        sample: int = IMPORTANCE_ROWS,
        seed: int = 0,
    ) -> Importance:
        """What each feature and table is worth: by gain, and when shuffled in a sample of rows."""
        check_star(star)
        check_whole("sample", sample, 2)
        check_whole("seed", seed, 0)
        with star.session(Access.READ) as engine:
            here = locating.locate(engine, self.fitted, star.spec)
            test = evaluating.trial(here, star.spec, allow_orphans, held_out)
            return importance.by_permutation(test, sample, seed)

    def extract(self, star: Star, node: int, *, into: str) -> dict[str, int]:
        """Write each table's training rows at a node, with class counts, to the schema `into`."""
        check_star(star)
        if self.fitted.is_ensemble:
            raise InputError("extract takes a node of a single tree, and this model has many trees")
        with star.session(Access.WRITE) as engine:
            schema = names.unquoted(into)
            return extracting.extract(locating.locate(engine, self.fitted, star.spec), node, schema)

    def save(self, path: str | os.PathLike[str]) -> None:
        file.save(self.fitted, Path(path))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the page of `show("html")` to a file."""
        with replacing(Path(path)) as draft:
            draft.write_text(self.show("html"), "utf-8")

    def __str__(self) -> str:
        if not self.fitted.is_ensemble:
            return self.show()
        return f"{self.show(tree=0)}\n\nshow() draws every tree."

    def __repr__(self) -> str:
        target = self.fitted.target.expression.text
        trees = f"{counted(len(self.fitted.trees), 'tree')}, " * self.fitted.is_ensemble
        nodes = sum(len(tree.nodes) for tree in self.fitted.trees)
        return f"<stardt.Model of {target!r}, {trees}{nodes} nodes>"

    def _repr_html_(self) -> str:
        return framed_model(self.fitted, dialect_named(self.fitted.dialect))


def _restored(fields: dict[str, Any] | None) -> Evaluation | None:
    return None if fields is None else Evaluation.of(fields)


def load(model: str | os.PathLike[str], source: object = None) -> Model:
    """Read a model file or, where no file has that name, NAME or NAME@VERSION from `source`."""
    path = Path(model)
    # Path.exists would raise on a name that is too long for a file.
    if not isinstance(model, str) or (os.path.exists(path) and not path.is_dir()):  # noqa: PTH110
        return Model(file.load(path))
    names.check_not_url(model, "a model's file or name")
    if source is None:
        raise InputError(f"there is no model file {model}; for a stored model, give --source")
    with connect(source, Access.READ) as engine:
        if not routines.is_installed(engine):
            raise InputError(f"there is no model file {model}, and this database stores no models")
        engine.begin([])
        wanted = models.Reference.parse(model)
        found = models.pinned(engine, wanted, "model file or stored model")
        return Model(models.fetch(engine, found), stored=found, follows=wanted.version is None)
