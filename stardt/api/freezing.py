"""From the grower's nodes, which speak of codes and positions, to a model of real values."""

from collections.abc import Mapping, Sequence
from numbers import Real

from stardt.counts import MASS, ROWS
from stardt.engines.base import Engine
from stardt.learning import grower
from stardt.model.tree import Feature, Fitted, Node, Split, Tree
from stardt.star.definition import Definition
from stardt.survey import features as surveyed
from stardt.survey.census import Census
from stardt.survey.positions import Positions, values_at
from stardt.values import midpoint, to_text


def freeze(
    engine: Engine,
    definition: Definition,
    census: Census,
    features: Sequence[surveyed.Feature],
    root: grower.Node,
    learner: Mapping[str, object],
) -> Fitted:
    numbers = {node: number for number, node in enumerate(root.walk())}
    wanted: dict[Positions, list[float]] = {}
    for node in numbers:
        if node.split and (positions := features[node.split.feature].positions):
            wanted.setdefault(positions, []).extend(end for cut in node.split.cuts for end in cut)
    values = values_at(engine, wanted)

    def frozen_split(node: grower.Node) -> Split | None:
        if (split := node.split) is None:
            return None
        feature = features[split.feature]
        kind, at = feature.type, feature.positions
        return Split(
            feature=split.feature,
            children=tuple(numbers[child] for child in node.children),
            gain=max(split.gain, 0) / float(root.stats[MASS].sum()),
            missing=split.missing,
            saw_missing=split.saw_missing,
            unseen=split.unseen,
            thresholds=tuple(
                to_text(kind, midpoint(kind, values[at, below], values[at, above]))
                for below, above in split.cuts
                if at
            ),
            categories=tuple(
                tuple(feature.categories[code - 1] for code in group.tolist())
                for group in split.groups
            ),
        )

    def frozen(node: grower.Node) -> Node:
        weights = (
            tuple((node.stats[MASS] / census.weights.scale).tolist()) if census.weights else None
        )
        return Node(tuple(node.stats[ROWS].tolist()), weights, frozen_split(node))

    roles = range(len(definition.roles.all))
    return Fitted(
        dialect=engine.dialect.name,
        star=definition,
        orphans=tuple(census.gaps[role].orphans if role in census.gaps else 0 for role in roles),
        classes=census.classes.labels,
        features=tuple(Feature(f.role, f.column, f.type, f.bins.categorical) for f in features),
        learner={name: _plain(value) for name, value in learner.items()},
        trees=(Tree(tuple(map(frozen, numbers))),),
    )


def _plain(value: object) -> str | int | float | None:
    """Options may come as numpy scalars, which JSON cannot hold."""
    if isinstance(value, Real):
        return int(float(value)) if float(value).is_integer() else float(value)
    return None if value is None else str(value)
