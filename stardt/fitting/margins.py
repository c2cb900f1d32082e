"""Boosting's working table: each row's margins, and its gradients and hessians as integers.

Each is computed from its own row alone and then rounded, so no sum depends on the order of rows.
"""

import math
from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from stardt import sql
from stardt.counting.grove import View
from stardt.counting.layout import LABEL, NODE, SQUARE, VALUE, WEIGHT
from stardt.counts import Units
from stardt.engines.base import WorkTable
from stardt.errors import InputError
from stardt.fitting.problem import GROUP_LOT, LOT, Problem
from stardt.learning.ensembles import Boosting
from stardt.model import measuring
from stardt.model.estimates import ESTIMATE, chance_names, from_margins, sum_names
from stardt.model.measuring import ACTUAL
from stardt.model.metrics import Evaluation
from stardt.sql import Expr
from stardt.star.holdout import limit_of
from stardt.star.identity import HASH_RANGE, mixed
from stardt.survey.scale import SUM_BITS, rounded

VALIDATION_SHARE = 0.1
_PLAIN_BITS = 30  # for classes without weights, so that the engines add 32-bit integers
_MOST_BITS = 44
_LOSS_BITS = 6  # above those of a gradient: a log loss is under 35
_MOST_RESIDUAL = 2  # times the range of the target; only a fit that diverges comes near it
_DRAWN, _LOSS = "drawn", "loss"


class Margins:
    def __init__(self, problem: Problem, table: WorkTable, options: Boosting) -> None:
        self._problem, self._dialect, self.table = problem, problem.engine.dialect, table
        self._options = options
        census, self._classes = problem.census, len(problem.classes)
        self.names = sum_names(self._classes)
        dropped = {NODE, VALUE, SQUARE} | (set() if census.weights else {WEIGHT})
        self._kept = [name for name in table.columns if name not in dropped]
        most = _PLAIN_BITS if self._classes and not census.weights else _MOST_BITS
        self._bits = min(most, SUM_BITS - _LOSS_BITS - census.rows.bit_length())
        self._exponent = census.scale.exponent if census.scale else 0
        self.units = Units(0, math.ldexp(1, self._exponent))
        self.mass_of_one = math.ldexp(census.mass_of_one, self._bits - census.weight_bits)
        self.validates: Expr | None = None
        self.trains: Expr | None = None
        if options.early_stopping:
            if len(lots := problem.group_lots(table)) == 1:
                raise InputError("--early-stopping needs more than one row or group")
            self.validates = sql.less(sql.column(GROUP_LOT), limit_of(VALIDATION_SHARE, lots))
            self.trains = sql.negate(self.validates)

    def advance(self, steps: Sequence[Expr], round_: int) -> list[View]:
        """Add to each margin, and write the table again for a round. Round 0 starts from none."""
        dialect = self._dialect
        margins = {
            name: sql.add(sql.column(name), step) if round_ else step
            for name, step in zip(self.names, steps, strict=True)
        }
        # A dropped table may keep its memory until the transaction ends, so update where that pays.
        row_id = dialect.row_id if round_ and dialect.updates_in_place else None
        carried = [*self._kept, *filter(None, [row_id])]
        whole = sql.select(sql.columns([*self.table.columns, *carried]), self.table.sql())
        kept = [*carried, *self.names]
        rows = from_margins(dialect.extended(whole, carried, margins), kept, self._classes, dialect)
        own, where = sql.columns(kept), self.trains
        for k, (gradient, hessian) in enumerate(self._derivatives()):
            own[f"gradient_{k}"], own[f"hessian_{k}"] = gradient, hessian
        if self._options.subsample < 1:
            lot = mixed([sql.column(LOT)], self._problem.seed_of(round_))
            own[_DRAWN] = sql.less(lot, round(self._options.subsample * HASH_RANGE))
            where = sql.all_of([where, sql.column(_DRAWN)])
        if self.validates or not self._classes:
            own[_LOSS] = sql.cast(self._whole(self._loss()), "bigint")
        self._write(sql.select(own, rows), row_id)
        columns = (map(sql.column, (f"gradient_{k}", f"hessian_{k}")) for k in range(len(margins)))
        return [View(where, {LABEL: sql.value(0), VALUE: g, WEIGHT: h}) for g, h in columns]

    def _write(self, rows: exp.Select, row_id: str | None) -> None:
        engine = self._problem.engine
        if row_id is None:
            old, self.table = self.table, engine.store("margins", rows)
            engine.release(old)
            return
        changed = (name for name in self.table.columns if name not in self._kept)
        same = sql.equal(sql.column(row_id, "old"), sql.column(row_id, "new"))
        join = sql.join(sql.subquery(rows, "new"), same)
        engine.execute(sql.update(self.table.sql("old"), sql.columns(changed, "new"), join))

    def loss(self, where: Expr | None) -> int:
        total = sql.coalesce(sql.total(sql.column(_LOSS)), 0)
        query = sql.select([total], self.table.sql(), where=where)
        return int(self._problem.engine.gather(query, [np.int64])[0].sum())

    def validation(self) -> Evaluation:
        """On the rows that are set aside to stop early."""
        problem, dialect = self._problem, self._dialect
        rows = sql.select(
            sql.columns([ACTUAL, *self.names]), self.table.sql(), where=self.validates
        )
        estimated = from_margins(rows, [ACTUAL], self._classes, dialect)
        result = measuring.measure(
            problem.fetch, dialect, estimated, problem.classes, problem.centre
        )
        assert result
        return result

    def _derivatives(self) -> list[tuple[Expr, Expr]]:
        """Minus the gradient of the loss, and its hessian, for each margin."""
        pairs = [(self._residual(), self._dialect.double(1))] if not self._classes else []
        # With a margin for every class, one is redundant. LightGBM makes the same allowance.
        allowance = self._classes / (self._classes - 1) if self._classes > 2 else 1
        for k, name in list(enumerate(chance_names(self._classes)))[self._classes == 2 :]:
            chance, truth = sql.column(name), sql.cast(sql.equal(sql.column(LABEL), k), "integer")
            spread = sql.multiply(chance, sql.subtract(1, chance))
            pairs.append(
                (sql.subtract(truth, chance), sql.multiply(spread, self._dialect.double(allowance)))
            )
        kind = "integer" if self._bits <= _PLAIN_BITS and self._classes else "bigint"
        return [
            (
                sql.cast(self._whole(g), kind),
                sql.cast(sql.call("greatest", self._whole(h), 1), kind),
            )
            for g, h in pairs
        ]

    def _residual(self) -> Expr:
        error = sql.subtract(sql.column(ACTUAL), sql.column(ESTIMATE))
        scaled = sql.multiply(error, self._dialect.double(math.ldexp(1, -self._exponent)))
        return sql.call("least", sql.call("greatest", scaled, -_MOST_RESIDUAL), _MOST_RESIDUAL)

    def _loss(self) -> Expr:
        if self._classes:
            return measuring.log_loss(self._classes, self._dialect)
        return measuring.squared(self._residual(), self._dialect)

    def _whole(self, number: Expr) -> Expr:
        census = self._problem.census
        weighed = sql.multiply(number, sql.column(WEIGHT)) if census.weights else number
        return rounded(weighed, self._bits - census.weight_bits, self._dialect)
