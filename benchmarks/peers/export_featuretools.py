"""Export the tables, make stardt's summaries with Featuretools, then fit scikit-learn.

The summaries are listed one by one: deep feature synthesis would stack many more on them.
"""

from collections.abc import Iterator

import featuretools as ft
import pandas as pd
from featuretools import primitives as p

from benchmarks.peers import Leaves, main
from benchmarks.peers.export_children import export, fit_tree
from benchmarks.workloads import Role, Workload


def summaries(tables: ft.EntitySet, role: Role, parent: str) -> Iterator[ft.FeatureBase]:
    own = tables[role.table].ww

    def aggregate(column: str, primitive: type, **more: object) -> ft.FeatureBase:
        return ft.Feature(own[column], parent_dataframe_name=parent, primitive=primitive, **more)

    yield (count := aggregate(own.index, p.Count))
    yield from (aggregate(role.dates[0], since) for since in (p.TimeSinceFirst, p.TimeSinceLast))
    for column in role.numbers:
        yield from (aggregate(column, function) for function in (p.Sum, p.Mean, p.Min, p.Max))
    for column in role.categories:
        yield aggregate(column, p.NumUnique)
        for category in sorted(tables[role.table][column].cat.categories):
            yield aggregate(own.index, p.Count, where=ft.Feature(own[column]) == category) / count


def fit(source: str, workload: Workload, depth: int) -> Leaves:
    *children, top = workload.roles
    tables, parents = ft.EntitySet(), export(source, workload, top)
    tables.add_dataframe(parents[[top.key[0]]].copy(), top.table, index=top.key[0])
    for role in reversed(children):
        [parent], is_last = role.dimensions, role is workload.root
        tables.add_dataframe(
            export(source, workload, role),
            role.table,
            index="row" if is_last else role.key[0],
            make_index=is_last,
            time_index=role.dates[0],
            # Or it would infer them, which takes longer.
            logical_types=dict.fromkeys(role.numbers, "Double")
            | dict.fromkeys(role.categories, "Categorical"),
        )
        tables.add_relationship(parent.table, parent.key[0], role.table, parent.via[0])
    features = [feature for role in children for feature in summaries(tables, role, top.table)]
    matrix = ft.calculate_feature_matrix(features, tables, pd.Timestamp(workload.as_of))
    return fit_tree(workload, parents, matrix, depth)


if __name__ == "__main__":
    main(fit)
