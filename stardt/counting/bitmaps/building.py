"""The one pass over the users' tables that a bitmap index needs."""

from collections.abc import Sequence

from stardt import log
from stardt.counting.bitmaps.index import PackedRows, Sliced, last_code
from stardt.counting.encoding import encode
from stardt.counting.layout import Layout
from stardt.counting.packing import Packing
from stardt.counting.planner import Plan
from stardt.engines.base import Engine
from stardt.errors import InputError
from stardt.star.definition import Definition
from stardt.star.roles import ROOT
from stardt.survey.census import Census


def check_unweighted(weight: str | None, what: str) -> None:
    if weight:
        raise InputError(f"{what} counts bits, so it cannot serve --weight")


def pack_rows(
    engine: Engine,
    definition: Definition,
    layout: Layout,
    census: Census,
    widths: Sequence[int] | None = None,
) -> PackedRows:
    """Dimensions' features are gathered onto the root's rows, which makes theirs a join index."""
    features = layout.features
    log.progress(f"Encoding {log.counted(len(features), 'feature')}")
    widths = widths or [last_code(feature.bins).bit_length() for feature in features]
    plan = Plan(definition.roles.on_the_way(feature.role for feature in features), set(), False)
    packing = Packing(widths)
    table = encode(engine, definition, layout, census, plan, packing)[ROOT]
    sliced = [Sliced(feature.bins, widths[f], f) for f, feature in enumerate(features)]
    return PackedRows(table, packing, sliced, layout.classes)
