"""A glance at how well the features predict the class, which only the planner goes by."""

from collections.abc import Sequence

import numpy as np

from stardt import sql
from stardt.engines.base import Engine
from stardt.star.definition import Definition
from stardt.star.roles import ROOT
from stardt.survey.features import SAMPLE_ROWS, Feature

MOST_FEATURES = 200
_LUCK = 12  # a chi-squared that few features reach by chance


def clarity(engine: Engine, rows: Definition, features: Sequence[Feature]) -> float:
    """The most that halving one feature's values explains of a sample's classes, from 0 to 1."""
    if not features:
        return 0
    dialect, roles, features = engine.dialect, rows.roles, features[:MOST_FEATURES]
    halves, joins = [], []
    for feature in features:
        column, middle = roles.column(feature.role, feature.column), len(feature.bins.low) // 2
        if feature.positions:
            position, needed = feature.positions.sql(column, dialect)
            halves.append(sql.less(position, dialect.double(feature.bins.low[middle])))
            joins += needed
        else:
            halves.append(sql.less(dialect.label(column), dialect.text(feature.categories[middle])))
    table = roles[ROOT].table
    share = SAMPLE_ROWS / max(engine.estimate_rows(table), 1)
    source, chosen = engine.sample(table, roles.aliases[ROOT], share)
    query = rows.rows(
        dialect,
        [rows.label(dialect), sql.count(), *map(sql.count, halves)],
        roles=[feature.role for feature in features],
        root=source,
        joins=joins,
        where=[chosen, rows.trains(dialect)],
        group=[1],
    )
    counts = np.array([counts for _, *counts in engine.rows(query)], np.float64)
    if not counts.size:
        return 0
    whole, below = counts[:, :1], counts[:, 1:]
    part = below.sum(axis=0) / whole.sum()
    spread = whole * np.maximum(part * (1 - part), 1 / whole.sum())
    chi_squared = ((below - whole * part) ** 2 / spread).sum(axis=0)
    return float(max(chi_squared.max(initial=0) - _LUCK, 0) / whole.sum())
