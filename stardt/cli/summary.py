"""What training ends by saying."""

from pathlib import Path
from typing import Any

from stardt.api.model import Model
from stardt.log import counted, printable
from stardt.model.formats import as_text

MOST_NODES_DRAWN = 40  # of a saved model; past this, only its top is drawn
TOP_DEPTH = 3
MOST_FEATURES_NAMED = 8


def facts(model: Model) -> dict[str, Any]:
    tree, training = model.fitted.tree, model.training
    assert training
    leaves = [tree.nodes[leaf] for leaf in tree.leaves]
    return {
        "rows": tree.nodes[0].rows,
        "classes": dict(zip(model.classes, tree.nodes[0].counts, strict=True)),
        "features": [model.fitted.feature_name(f) for f in range(len(model.fitted.features))],
        "nodes": len(tree.nodes),
        "leaves": len(leaves),
        "depth": max(tree.depths),
        "training_accuracy": sum(n.counts[n.prediction] for n in leaves) / tree.nodes[0].rows,
        "version": model.version if model.stored else None,
        "evaluation": model.fitted.evaluation,
        "importances": model.importances,
        "seconds": training.seconds,
        "statements": training.statements,
        "remarks": training.remarks,
    }


def describe(model: Model, saved: Path | None, whole: bool) -> str:
    known = facts(model)
    cut = not whole and known["nodes"] > MOST_NODES_DRAWN
    lines = [
        "",
        f"Classification tree for {model.fitted.target.expression.text}: "
        f"{counted(known['leaves'], 'leaf', 'leaves')}, depth {known['depth']}.",
        f"Learned from {counted(known['rows'], 'row')} and "
        f"{counted(len(known['features']), 'feature')} in {known['seconds']:.1f} s; "
        f"right on {known['training_accuracy']:.1%} of those rows.",
    ]
    if saved:
        lines.append(f"Saved to {saved}." + " `stardt show` draws all of it." * cut)
    if model.stored and model.stored.version == 1:
        lines.append(f"Registered and promoted as {model.version}.")
    elif model.stored:
        lines.append(f"Registered as {model.version}; `stardt models promote` puts it to use.")
    if top := list(model.importances.items())[:MOST_FEATURES_NAMED]:
        lines += ["", "Features that mattered most (would each be known at prediction time?):"]
        lines += [f"  {share:6.1%}  {name}" for name, share in top]
    if model.evaluation:
        lines += ["", "On rows kept out of training:", *str(model.evaluation).splitlines()]
    return "\n".join(
        [as_text(model.fitted, depth=TOP_DEPTH if cut else None), *map(printable, lines)]
    )
