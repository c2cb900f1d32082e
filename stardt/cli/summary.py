"""What training ends by saying."""

from pathlib import Path
from typing import Any

from stardt.api.model import Model
from stardt.cli.terminal import screen
from stardt.log import amount, counted, printable
from stardt.model.formats import as_complexity, kind_of, validation_title
from stardt.model.outline import as_text
from stardt.model.tree import Fitted

MOST_NODES_DRAWN = 40  # of a saved model; past this, only its top is drawn
TOP_DEPTH = 3
MOST_FEATURES_NAMED = 8
MOST_SUBTREES_LISTED = 12


def facts(model: Model) -> dict[str, Any]:
    fitted, training = model.fitted, model.training
    assert training
    counts = fitted.counts or fitted.tree.nodes[0].counts
    return {
        "task": "classification" if fitted.classes else "regression",
        "rows": fitted.rows,
        "classes": dict(zip(fitted.classes, counts, strict=False)),
        "features": [fitted.feature_name(f) for f in range(len(fitted.features))],
        "trees": len(fitted.trees),
        "nodes": sum(len(tree.nodes) for tree in fitted.trees),
        "leaves": sum(len(tree.leaves) for tree in fitted.trees),
        "depth": max(max(tree.depths) for tree in fitted.trees),
        **_training_fit(fitted),
        "version": model.version if model.stored else None,
        "evaluation": fitted.evaluation,
        "validation": fitted.validation,
        "complexity": fitted.complexity,
        "importances": model.importances,
        "table_importances": model.table_importances,
        "seconds": training.seconds,
        "statements": training.statements,
        "remarks": training.remarks,
    }


def _training_fit(fitted: Fitted) -> dict[str, float]:
    """What a single tree's leaves tell without another pass."""
    leaves = [fitted.tree.nodes[leaf] for leaf in fitted.tree.leaves]
    if fitted.is_ensemble:
        return {}
    if fitted.classes:
        return {"training_accuracy": sum(n.counts[n.prediction] for n in leaves) / fitted.rows}
    masses = [sum(leaf.weights or leaf.counts) for leaf in leaves]
    squares = (m * (leaf.deviation or 0) ** 2 for m, leaf in zip(masses, leaves, strict=True))
    return {"training_rmse": (sum(squares) / sum(masses)) ** 0.5}


def describe(model: Model, saved: Path | None, report: Path | None, whole: bool) -> str:
    fitted, known = model.fitted, facts(model)
    cut = fitted.is_ensemble or (not whole and known["nodes"] > MOST_NODES_DRAWN)
    lines = [*_headline(fitted, known)]
    if saved:
        lines.append(f"Saved to {saved}." + " `stardt show` draws all of it." * cut)
    if model.stored and model.stored.version == 1:
        lines.append(f"Registered and promoted as {model.version}.")
    elif model.stored:
        lines.append(f"Registered as {model.version}; `stardt models promote` puts it to use.")
    if fitted.complexity:
        lines += ["", *as_complexity(fitted, most=MOST_SUBTREES_LISTED).splitlines()]
    if model.validation:
        lines += ["", f"{validation_title(fitted)}: {model.validation.headline}."]
    if top := list(model.importances.items())[:MOST_FEATURES_NAMED]:
        lines += ["", "Features that mattered most (would each be known at prediction time?):"]
        lines += [f"  {share:6.1%}  {name}" for name, share in top]
    if len(tables := list(model.table_importances.items())[:MOST_FEATURES_NAMED]) > 1:
        lines.append(f"By table: {', '.join(f'{name} {share:.1%}' for name, share in tables)}.")
    if model.evaluation:
        lines += ["", "On rows kept out of training:", *str(model.evaluation).splitlines()]
    if report:
        lines += ["", f"Open the report in a browser: {Path(report).absolute()}"]
    depth = TOP_DEPTH if cut else None
    drawn = [] if fitted.is_ensemble else [as_text(fitted, depth=depth, **screen()), ""]
    return "\n".join([*drawn, *map(printable, lines)])


def _headline(fitted: Fitted, known: dict[str, Any]) -> tuple[str, str]:
    size = counted(known["leaves"], "leaf", "leaves")
    if fitted.is_ensemble:
        size, fit = f"{counted(known['trees'], 'tree')}, {size}", ""
    elif fitted.classes:
        fit = f"; right on {known['training_accuracy']:.1%} of those rows"
    else:
        fit = f"; RMSE {amount(known['training_rmse'])} on those rows"
    return (
        f"{kind_of(fitted)} for {fitted.target.expression.text}: {size}, depth {known['depth']}.",
        f"Learned from {counted(known['rows'], 'row')} and "
        f"{counted(len(known['features']), 'feature')} in {known['seconds']:.1f} s{fit}.",
    )
