"""Choosing the rows that training leaves out, from the options that ask for them."""

from collections.abc import Sequence
from numbers import Integral, Real

from msgspec import Struct
from msgspec.structs import replace

from stardt import log, sql
from stardt.engines.base import Engine
from stardt.errors import InputError
from stardt.star.definition import Definition
from stardt.star.identity import HASH_RANGE

DEFAULT_FRACTION = 0.2
FEW = 1000  # rows or groups, up to which the held-out share is made exact


class HoldoutSpec(Struct, frozen=True):
    fraction: float | None = None
    by: str | None = None
    where: str | None = None
    seed: int = 0

    @staticmethod
    def of(
        fraction: float | None, by: str | None, where: str | None, seed: int
    ) -> HoldoutSpec | None:
        if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
            raise InputError(f"--seed must be a whole number from 0 to {2**32 - 1:,}, not {seed!r}")
        if where is not None:
            if fraction is not None or by is not None:
                raise InputError("--holdout-where cannot be given with --holdout or --holdout-by")
            return HoldoutSpec(where=where)
        if fraction is None:
            return None if by is None else HoldoutSpec(DEFAULT_FRACTION, by, seed=int(seed))
        if not isinstance(fraction, Real) or not 0 < fraction < 1:
            raise InputError(f"--holdout must be a fraction between 0 and 1, not {fraction!r}")
        return HoldoutSpec(float(fraction), by, seed=int(seed))

    @property
    def options(self) -> dict[str, float | str]:
        """Those that ask for it, as a spec holds them."""
        if self.where is not None:
            return {"holdout_where": self.where}
        given = {"holdout": self.fraction, "holdout_by": self.by, "seed": self.seed}
        return {name: value for name, value in given.items() if value is not None}

    def __str__(self) -> str:
        if self.where is not None:
            return f'"{self.where}"'
        return f"{self.fraction}{f' by {self.by}' if self.by else ''} with seed {self.seed}"


def with_share(engine: Engine, star: Definition, fraction: float) -> Definition:
    """Set the hash below which rows are held out."""
    dialect, holdout = engine.dialect, star.holdout
    assert holdout
    lots = star.all_rows(dialect, [star.lot(dialect)], where=[star.trains(dialect)])
    if holdout.by:
        lots.group_by(sql.value(1), copy=False)
    found = sorted(lot for (lot,) in engine.rows(lots.limit(FEW + 1, copy=False)))
    if len(found) == 1:
        unit = log.counted(1, "group" if holdout.by else "row")
        raise InputError(f"--holdout would leave nothing to train on: there is only {unit}")
    return replace(star, holdout=replace(holdout, below=limit_of(fraction, found)))


def limit_of(fraction: float, lots: Sequence[int]) -> int:
    """The hash below which a share of the rows or groups lie, given their rising `lots`, or more
    than FEW of those.

    Among few, chance could miss the share widely or leave a side empty, so the limit moves just
    far enough to meet it.
    """
    below = round(fraction * HASH_RANGE)
    if not 1 < len(lots) <= FEW:
        return below
    held = min(max(round(fraction * len(lots)), 1), len(lots) - 1)
    return min(max(below, lots[held - 1] + 1), lots[held])
