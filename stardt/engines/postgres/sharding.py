"""Parting rows among connections or workers: by their pages, or by a hash of their values."""

import json
import re
from collections.abc import Sequence
from typing import Any

from stardt import sql
from stardt.sql import Expr

# Steps of a plan whose rows do not depend on the order or the moment in which they are read.
_STEADY_STEP = (
    r"(Seq|Index|Index Only|Bitmap Heap|Bitmap Index|Subquery) Scan|Bitmap(And|Or)|Hash|Result|Sort"
    r"|(Hash|Merge) Join|Nested Loop|(Merge )?Append|Gather( Merge)?|Materialize|Memoize"
)


def is_steady(plan: Any, text: str) -> bool:
    """Whether two connections would get the same rows, functions apart, by both forms of a plan."""
    steps = re.findall(r'"Node Type": "([^"]*)"', json.dumps(plan))
    plain = all(re.fullmatch(_STEADY_STEP, step) for step in steps)
    return plain and not re.search(rf"{sql.READS_CLOCK}|pg_temp", text)


def hashes_to(shard: int, count: int, values: Sequence[Expr]) -> Expr:
    hashed = sql.call("hash_record", sql.call("row", 0, *values))
    return sql.equal(sql.remainder(sql.bit_and(hashed, 2**31 - 1), count), shard)


def in_pages(shard: int, count: int, pages: int, alias: str) -> Expr:
    def starts(shard: int) -> Expr:
        return sql.cast(sql.string(f"({pages * shard // count},0)"), "tid")

    place = sql.column("ctid", alias)
    return sql.all_of(
        [
            sql.at_least(place, starts(shard)) if shard else None,
            sql.less(place, starts(shard + 1)) if shard + 1 < count else None,
        ]
    )
