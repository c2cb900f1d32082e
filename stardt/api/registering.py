"""Putting a model in the registry, and making the views that follow it."""

import os

from msgspec import to_builtins

from stardt import log, names, sql
from stardt.api import predicting
from stardt.api.locating import Located, locate
from stardt.api.model import Model
from stardt.api.star import Star
from stardt.engines.base import Access, Engine
from stardt.errors import InputError
from stardt.model import file, scoring
from stardt.model.tree import Fitted
from stardt.registry import routines, templates
from stardt.registry.models import Reference, check_name, fetch
from stardt.registry.nodes import nodes_of
from stardt.registry.templates import Stored
from stardt.sql import Expr
from stardt.star.identity import Identity
from stardt.star.resolve import StarSpec
from stardt.star.roles import ROOT
from stardt.values import Kind
lazy from stardt.api.learners import Learner


def fit_and_register(
    learner: Learner, star: Star, out: str | os.PathLike[str] | None, name: str
) -> Model:
    check_name(name)
    with routines.registry(star.source, Access.READ, star.tracer):
        pass  # a missing registry is refused now, and not after the training
    model = learner.fit(star, out)
    assert model.training
    spec = _options(star, learner, model.fitted)
    with routines.transaction(star.source, star.tracer) as engine:
        stored = register(engine, model.fitted, name, spec, model.training.seconds)
    return Model(model.fitted, model.training, stored)


def _options(star: Star, learner: Learner, model: Fitted) -> Stored:
    """As a spec's [train] section would give them."""
    options = star.options | model.learner
    options |= {"task": learner.task, "seed": learner.seed, "index_as_of": None}
    if model.is_ensemble:  # these were not its to choose
        options |= dict.fromkeys({"prune", "criterion"} - learner.get_params().keys())
    if held := learner.request().holdout:
        options |= held.options
    return {name: value for name, value in options.items() if value not in (None, [], ())}


def register(engine: Engine, model: Fitted, name: str, spec: Stored, seconds: float) -> Reference:
    """Add a version, within the session's transaction."""
    log.progress(f"Registering {name}")
    here, nodes = locate(engine, model, StarSpec()), nodes_of(model)
    columns = {
        "seconds": seconds,
        "rows": model.rows,
        "spec": spec,
        "metrics": model.evaluation,
        "format_version": file.VERSION,
        "model": to_builtins(model),
        "nodes": nodes,
        "scoring": templates.scoring_of(model, engine.dialect),
        "trial": trial(here, _existed(here)),
    }
    return Reference(name, routines.call(engine, "_register", name, columns))


def trial(here: Located, existed: Expr | None = None) -> Stored:
    star, dialect = here.model.star, here.engine.dialect
    identity = Identity.of_rows(star.roles, here.tables[ROOT], star.key, star.expressions, dialect)
    return templates.trial(here.engine, star, star.identity or identity, existed)


def _existed(here: Located) -> Expr | None:
    """A row whose key is past today's greatest is new, so even a model with no hold-out has not
    seen it. The primary key's index makes that cheap to find."""
    root, key = here.tables[ROOT], here.model.star.key
    if not key or key != root.primary_key or not (first := root.columns[key[0]]).readable:
        return None
    if first.type is None or first.type.kind is not Kind.INTEGER:
        return None
    column = here.roles.column(ROOT, first.name)
    [(last,)] = here.engine.rows(sql.select([sql.call("max", column)], here.roles.table(ROOT)))
    return None if last is None else sql.at_most(column, last)


def source_of(here: Located, request: predicting.Request, stamps: list[str]) -> Stored:
    """Check the request as `predict` would, and describe its rows for whichever version comes."""
    for own, trained in zip(here.roles.all[1:], here.model.star.roles.all[1:], strict=True):
        if own.table != trained.table:
            raise InputError(
                f"a stored model joins the tables that it was trained on, so it cannot read "
                f"{own.table} in place of {trained.table}; name only the root, with --table"
            )
    here.check_lasting()
    chosen = predicting.choose(here, request)
    plain = scoring.prediction_query(
        here.model, chosen.rows, here.engine.dialect, [], reason=request.reason
    )
    kept = names.distinct_names((c for _, c in chosen.kept), [*plain.named_selects, *stamps])
    columns = {n: here.roles.column(*place) for n, place in zip(kept, chosen.kept, strict=True)}
    joined = {*chosen.rows.expression_roles, *(role for role, _ in chosen.kept)}
    return {
        **templates.source(here.engine, chosen.rows, columns, joined, dated=here.redated),
        "key": kept[: len(chosen.key)],
        "keys": templates.keys(here.engine.dialect, here.roles, chosen.key, joined),
        "reason": request.reason,
        "allow_orphans": request.allow_orphans,
    }


def follow(here: Located, request: predicting.Request, typed: str, version: Reference) -> None:
    """Make a view of the promoted version, where `version` was that when the model was loaded."""
    engine, name = here.engine, predicting.output_for(here, request, typed)
    source = source_of(here, request, ["model_version"])
    if not routines.is_installed(engine) or fetch(engine, version) != here.model:
        raise InputError(f"a view can follow {version.name} only in the database that stores it")
    routines.call(engine, "_follow", version.name, name.schema, name.name, source)
    engine.commit()
