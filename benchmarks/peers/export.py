"""Pull rows out of the database as Arrow, and turn them into the arrays that learners take."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.workloads import Role, Workload


@dataclass(frozen=True)
class Rows:
    features: np.ndarray  # Column-major float32, which neither learner has to copy.
    label: np.ndarray

    @classmethod
    def blank(cls, workload: Workload, label: pa.ChunkedArray) -> Rows:
        width = sum(len(role.features) for role in workload.roles)
        return cls(np.empty((len(label), width), np.float32, order="F"), encode(label))


def fetch(source: str, query: str) -> pa.Table:
    if source.startswith("postgresql://"):
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(source) as connection, connection.cursor() as cursor:
            cursor.execute(query)
            return cursor.fetch_arrow_table()
    import duckdb

    with duckdb.connect(source, read_only=True) as connection:
        # Order means nothing to a learner, and keeping it would serialise the export.
        connection.execute("SET preserve_insertion_order = false")
        return connection.sql(query).to_arrow_table()


def select_list(role: Role, alias: str) -> list[str]:
    """A role's features. The server casts numbers, since ADBC takes twice as long on decimals."""
    return [
        f"{alias}.{column}{'::float4' if column in role.numbers else ''} AS {alias}_{column}"
        for column in role.features
    ]


def encode(column: pa.ChunkedArray) -> np.ndarray:
    """Numbers as they are, dates as days, text as its rank, and NULL as NaN."""
    if pa.types.is_string(column.type):
        coded = column.dictionary_encode().combine_chunks()
        # Ranks, unlike order of appearance, give the same tree for any order of rows.
        column = pc.subtract(pc.rank(coded.dictionary), 1).cast(pa.float32()).take(coded.indices)
    elif pa.types.is_date(column.type):
        column = column.cast(pa.int32())
    return np.asarray(column.cast(pa.float32()).to_numpy(zero_copy_only=False))


def joined(workload: Workload, roles: set[Role]) -> str:
    """The root, joined to these roles and to those on the way to them."""
    alias, schema, root = workload.alias, workload.schema, workload.root
    tables = f"{schema}.{workload.root_name} {alias(root)}"
    for parent, role in root.links():
        if roles & {role, *(below for _, below in role.links())}:
            pairs = zip(role.via, role.key, strict=True)
            on = " AND ".join(f"{alias(parent)}.{a} = {alias(role)}.{b}" for a, b in pairs)
            tables += f" {'LEFT ' * role.orphans}JOIN {schema}.{role.table} {alias(role)} ON {on}"
    return tables


def export_join(source: str, workload: Workload) -> Rows:
    columns = [item for role in workload.roles for item in select_list(role, workload.alias(role))]
    query = f"SELECT {workload.target} AS target, {', '.join(columns)}"
    query += f" FROM {joined(workload, set(workload.roles))}"
    if workload.unlabelled:
        query += f" WHERE ({workload.target}) IS NOT NULL"

    label, *features = fetch(source, query).columns
    rows = Rows.blank(workload, label)
    # Popping frees each Arrow column as soon as it is copied.
    while features:
        column = features.pop()
        rows.features[:, len(features)] = encode(column)
    return rows
