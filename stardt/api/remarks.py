"""What training says about the data, before it learns."""

from collections.abc import Iterator, Sequence

from stardt import log
from stardt.star.definition import Definition
from stardt.survey.census import Census
from stardt.survey.features import Feature
from stardt.values import NUMBERS


def remarks_on(
    definition: Definition, census: Census, features: Sequence[Feature], task: str | None
) -> Iterator[str]:
    roles, target = definition.roles, definition.target
    classes = len(census.classes.labels)
    if census.scale and not task:
        yield "The target has fractions, so this is regression."
    elif target and target.type.kind in NUMBERS and not task:
        yield f"The target's whole numbers are taken as {log.counted(classes, 'class', 'classes')}."
    if census.unlabelled:
        yield f"Left out of training: {log.counted(census.unlabelled, 'row')} whose target is NULL."
    if census.weightless:
        yield f"Left out of training: {log.counted(census.weightless, 'row')} of weight zero."
    for role, gaps in census.gaps.items():
        if (gaps.orphans or gaps.null_keys) and not roles[role].computed:
            yield f"{roles[role].name} is missing for {gaps}; such rows stay in training."
    if census.scale and census.scale.least == census.scale.greatest:
        yield "The target has one value, so the tree is one leaf."
    elif classes == 1 and not census.scale:
        yield "The target has one class, so the tree is one leaf."
    elif not features:
        yield "No usable column varies, so the tree is one leaf; `stardt inspect` says why."
