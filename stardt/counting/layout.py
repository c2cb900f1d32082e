"""The columns of working tables.

A table that is counted has `node` and `label`, then its measures: `rows` if a row can stand for
several, `value` and `square` for a numeric target, and `weight`. After them come a small integer
code for each feature, a dense key for each dimension that is counted apart, and the position of
each feature whose bins are coarse.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from sqlglot import exp

from stardt import sql
from stardt.counts import MISSING, Grid
from stardt.engines.base import WorkTable
from stardt.engines.dialect import Dialect
from stardt.sql import Expr
from stardt.survey.features import Feature

NODE, LABEL = "node", "label"
ROWS, VALUE, SQUARE, WEIGHT = _MEASURES = "rows", "value", "square", "weight"
_CODE, _KEY, _POSITION = "code_", "key_", "position_"

# A row of PostgreSQL has 1,600 columns and 8 kB at most. Arrays take one column, and can be
# stored outside the row.
MOST_POSITION_COLUMNS = 400
MOST_COLUMNS = 1400  # of codes and positions
POSITIONS_IN_AN_ARRAY = 32


class Layout:
    def __init__(self, features: Sequence[Feature], classes: int) -> None:
        self.features = features
        self.classes = classes
        self.merging = 1  # stored bins to a bin of the grid
        self.grid = Grid([feature.bins for feature in features])
        coarse = [f for f, feature in enumerate(features) if feature.bins.coarse]
        self._in_arrays = len(coarse) > min(MOST_POSITION_COLUMNS, MOST_COLUMNS - len(features))
        self._holders: dict[str, Sequence[int]] = {
            f"{_POSITION}{some[0]}": some
            for role in {features[f].role for f in coarse}
            for some in sql.chunks(
                [f for f in coarse if features[f].role == role],
                POSITIONS_IN_AN_ARRAY if self._in_arrays else 1,
            )
        }
        self._holder = {f: name for name, some in self._holders.items() for f in some}

    def divided(self, parts: int) -> Layout:
        """Columns that hold finer codes."""
        finer = [
            replace(f, bins=f.bins.divided(parts)) if f.bins.coarse else f for f in self.features
        ]
        return Layout(finer, self.classes)

    def merged(self, parts: int) -> Layout:
        """The same columns, counted in wider bins."""
        layout = copy.copy(self)
        layout.merging = parts
        layout.grid = Grid([feature.bins.merged(parts) for feature in self.features])
        return layout

    def code(self, feature: int, dialect: Dialect) -> Expr:
        """A row's code in the grid."""
        stored, counted = self.features[feature].bins, self.grid.features[feature]
        column = sql.column(code_name(feature))
        if stored.codes == counted.codes:
            return column
        codes, wide = stored.codes_in(counted), sql.cast(column, "integer")
        shift = self.merging.bit_length() - 1
        if (codes == np.arange(stored.codes) + self.merging - 1 >> shift).all():
            return sql.shift_right(sql.add(wide, self.merging - 1), shift)
        return sql.item(dialect.numbers(codes, "integer"), sql.add(wide, 1))

    def of_role(self, role: int) -> list[int]:
        return [f for f, feature in enumerate(self.features) if feature.role == role]

    def held_by(self, table: WorkTable) -> list[int]:
        names = set(table.columns)
        return [f for f in range(len(self.features)) if code_name(f) in names]

    def position_name(self, feature: int) -> str:
        return self._holder[feature]

    def position(self, feature: int) -> Expr:
        column = sql.column(name := self._holder[feature])
        if not self._in_arrays:
            return column
        place = sql.value(self._holders[name].index(feature) + 1)
        return exp.Bracket(this=column, expressions=[place], offset=1)

    def position_columns(self, positions: Mapping[int, Expr]) -> dict[str, Expr]:
        """The columns that hold those of a role's positions that are needed."""
        holders = {
            self._holder[f]: self._holders[self._holder[f]] for f in positions if f in self._holder
        }
        return {
            name: exp.Array(expressions=[positions[f] for f in some])
            if self._in_arrays
            else positions[some[0]]
            for name, some in holders.items()
        }


def code_name(feature: int) -> str:
    return f"{_CODE}{feature}"


def key_name(role: int) -> str:
    return f"{_KEY}{role}"


def payload(names: Iterable[str]) -> list[str]:
    """The columns that describe a row, in the order in which they are stored."""
    names = list(names)
    return [name for kind in (_CODE, _KEY, _POSITION) for name in names if name.startswith(kind)]


def or_missing(names: Iterable[str], alias: str, dialect: Dialect) -> dict[str, Expr]:
    """Columns from a LEFT JOIN. With no match they are those of the all-missing row, key 0."""
    zero = sql.cast(MISSING, dialect.whole_type(1))
    return {
        name: column if name.startswith(_POSITION) else sql.coalesce(column, zero)
        for name, column in sql.columns(names, alias).items()
    }


def measures(names: Iterable[str]) -> list[str]:
    return [name for name in names if name in _MEASURES]


def summed(names: Iterable[str]) -> dict[str, Expr]:
    """The aggregates that add up the statistics of a table with these columns."""
    return {ROWS: sql.count()} | {name: sql.total(sql.column(name)) for name in measures(names)}
