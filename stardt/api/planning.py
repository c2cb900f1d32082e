"""From a job's spec to the SQL that the database will run for it, with every name checked now."""

from msgspec import to_builtins
from msgspec.structs import fields, replace
from sqlglot import exp

from stardt import log, names, sql
from stardt.api import predicting, registering
from stardt.api.learners import DecisionTree
from stardt.api.locating import locate
from stardt.api.request import Request
from stardt.api.spec import Options
from stardt.api.star import Star, comma_list
from stardt.api.training import open_star, survey_star
from stardt.engines.base import Engine
from stardt.errors import InputError
from stardt.indexes import tables
from stardt.indexes.building import UNVARYING
from stardt.indexes.choosing import check_agrees
from stardt.model.tree import Feature, Fitted, Node, Tree
from stardt.registry import routines, templates
from stardt.registry.templates import Stored
from stardt.star.checks import orphan_count
from stardt.star.definition import Definition
from stardt.star.resolve import StarSpec
from stardt.star.roles import ROOT
from stardt.survey.classes import MOST_CLASSES, class_text, too_many_classes

_FREE_IN_SQL = ("max_depth", "max_bins")


def obstacle(spec: StarSpec, request: Request) -> str | None:
    """Why SQL alone cannot do this training; None if it can."""
    own, plain = request.settings, DecisionTree(algorithm="id3").request().settings
    if own.algorithm != "id3":
        return f"SQL alone retrains only id3, not {own.algorithm}"
    asked = [f.name for f in fields(own) if getattr(own, f.name) != getattr(plain, f.name)]
    others = {"weight": spec.weight, "categorical": spec.lists.categorical, "index": request.index}
    asked += ["class_weight"] * (request.class_weight is not None)
    asked += [name for name, value in others.items() if value]
    beyond = [f"--{name.replace('_', '-')}" for name in asked if name not in _FREE_IN_SQL]
    beyond += spec.deriving
    return f"SQL alone cannot retrain with {' or '.join(beyond)}" if beyond else None


def plan_training(engine: Engine, spec: StarSpec, request: Request) -> tuple[Fitted, Stored | None]:
    """A stand-in for the models to come and, if SQL can train them, how: see stardt._retrain."""
    spec = replace(spec, holdout=request.holdout)
    if request.index is not None:
        index = tables.find(engine, request.index)
        contents = tables.read(engine, index)
        check_agrees(contents, spec, request.settings.max_bins, str(index))
        if contents.star.holdout is None:
            raise InputError(
                f"the index {index} holds no rows out, and a job needs some to judge its models; "
                "build it again with --holdout"
            )
        return _stand_in(engine, contents.star), None
    if spec.target is None:
        raise InputError("name what to predict with target, in [train]")
    star, settings = open_star(engine, spec, request)
    if obstacle(spec, request):
        return _stand_in(engine, star.definition, bool(request.ensemble)), None

    seen = survey_star(engine, star, settings, replace(request, strategy="fold", jobs=None))
    # A column that does not vary today may do so on the night.
    features = tuple(
        Feature(c.role, c.column, c.type, c.categorical)
        for c in star.selection.candidates
        if seen.features.left_out.get((c.role, c.column)) in (None, *UNVARYING)
    )
    if not features:
        raise InputError("no column can be a feature; `stardt inspect` says why")
    model = replace(_stand_in(engine, star.definition), features=features)

    rows, dialect = model.star, engine.dialect
    values = [model.target.expression.sql(rows.roles, dialect)]
    values += [rows.roles.column(f.role, f.column) for f in features]
    columns = names.distinct_names(["target", *map(model.feature_name, range(len(features)))])
    flat = rows.rows(dialect, dict(zip(columns, values, strict=True)), roles=star.used_dimensions)
    doubtful = [role for role in star.used_dimensions if role not in star.found.enforced]
    counts = [
        orphan_count(rows.roles, r) if r in doubtful else 0 for r in range(len(model.orphans))
    ]
    listed = [sql.call("to_jsonb", exp.Array(expressions=list(map(sql.value, counts))))]
    orphans = rows.rows(dialect, listed, roles=doubtful, where=[rows.trains(dialect)])
    return model, {
        "model": {**to_builtins(model), "learner": request.recorded(settings)},
        "query": dialect.render(flat),
        "columns": columns,
        "keys": templates.keys(dialect, rows.roles, rows.key, star.used_dimensions),
        "orphans": dialect.render(orphans if doubtful else sql.select(listed)),
        "trial": registering.trial(locate(engine, model, StarSpec())),
    }


def _stand_in(engine: Engine, star: Definition, ensemble: bool = False) -> Fitted:
    """One leaf with today's classes, which is enough to check [predict] and the metric."""
    classes, value = ((), 0.0) if star.is_regression else (_classes(engine, star), None)
    leaf = Tree((Node((1,) * (len(classes) or 1), value=value),))
    orphans = (0,) * len(star.roles.all)
    return Fitted(
        engine.dialect.name, star, orphans, classes, (), {}, (leaf,), counts=(1,) * ensemble
    )


def _classes(engine: Engine, star: Definition) -> tuple[str, ...]:
    dialect = engine.dialect
    labels = star.all_rows(dialect, [star.label(dialect)], where=[star.trains(dialect)], group=[1])
    found = [class_text(star, label) for (label,) in engine.rows(labels.limit(MOST_CLASSES + 1))]
    if len(found) > MOST_CLASSES:
        raise too_many_classes(star)
    return tuple(sorted(found)) or ("0",)  # the rows may come before the first run


def metric_for(model: Fitted, metric: str | None) -> str:
    """That by which a job judges its versions."""
    fitting = ("log_loss", "accuracy", "auc") if model.classes else ("rmse", "mae", "r2")
    if metric is not None and metric not in fitting:
        task = "classification" if model.classes else "regression"
        raise InputError(f"--metric {metric} cannot judge {task}; use {' or '.join(fitting)}")
    if metric == "auc" and len(model.classes) > 2:
        raise InputError(
            f"--metric auc cannot judge {len(model.classes)} classes; use log_loss or accuracy"
        )
    return metric or fitting[0]


def remark_on_judging(engine: Engine, model: Fitted, name: str) -> None:
    """Say now what would otherwise keep every night's version from being judged fairly."""
    star, holdout = model.star, model.star.holdout
    if not star.key and holdout and not (holdout.by or holdout.where):
        log.remark(
            f"{star.roles[ROOT].table} has no key, so a row that is updated may be held out after "
            "it was learned from; if rows change, give key or holdout_by in [train]."
        )
    if not routines.rows(engine, "_list_versions", name):
        return
    promoted = routines.call(engine, "_version", name)
    question = registering.trial(locate(engine, model, StarSpec()))["question"]
    if not promoted["trial"] or promoted["trial"]["question"] != question:
        why = "cannot be compared with this job's versions"
    elif not promoted["model"]["star"]["holdout"]:
        why = "held no rows out, so only rows that it has never seen can judge its successors"
    else:
        return
    log.remark(
        f"{name}@{promoted['version']} is promoted and {why}. After the first run, "
        "`stardt models promote` puts the new version in its place."
    )


def plan_scoring(engine: Engine, model: Fitted, options: Options) -> Stored:
    if "into" not in options:
        raise InputError("name the table of scores with into, in [predict]")
    rows = {k: v for k, v in options.items() if k in ("schema", "table", "key", "where", "as_of")}
    request = predicting.Request(
        Star(None, **rows).spec,
        comma_list(options.get("keep")),
        options.get("reason", False),
        allow_orphans=True,  # today's do not matter: each run checks its own
        mode=options.get("mode", "replace"),
    )
    here = locate(engine, model, request.spec)
    into = predicting.output_for(here, request, options["into"])
    if into not in engine.catalog.tables and not engine.catalog.may_create_in(into.schema):
        raise InputError(f"there is no schema {into.schema} in which you may create {into.name}")
    if into in engine.catalog.tables and engine.catalog.comment(into)[0]:
        raise InputError(f"{into} is a view, and a job writes a table")
    source = registering.source_of(here, request, ["model_version", "scored_at"])
    source["allow_orphans"] = options.get("allow_orphans", False)
    return {"source": source, "into": to_builtins(into), "mode": request.mode}


def pinned_options(engine: Engine, options: Options, model: Fitted) -> Options:
    """A run must find the same root or index, whatever its search path."""
    if "index" in options:
        index = tables.find(engine, options["index"])
        held = tables.read(engine, index).recipe.spec.holdout
        assert held
        name = engine.dialect.render(sql.table(index.name, index.schema))
        return {**options, **held.options, "index": name}
    return {**options, "table": engine.dialect.render(model.star.roles[ROOT].table.sql())}
