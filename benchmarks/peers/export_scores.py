"""The scoring peers: export the join, predict in memory, and copy the scores back.

Both apply stardt's own tree with numpy, which spares them the import of a learner, and write the
columns that stardt writes. One exports every feature, as the `predict` of a learner would need. The
expert exports only those that the tree uses, and joins only their tables.
"""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.peers.export import encode, fetch, joined, select_list
from benchmarks.scores import TABLE
from benchmarks.workloads import WORKLOADS, Role, Workload


def exported_names(model: dict, workload: Workload) -> list[tuple[Role, str]]:
    """The workload's role and column for each of the model's features."""
    roles = [workload.root]
    for own in model["star"]["roles"]["all"][1:]:
        via = tuple(column for column, _ in own["keys"])
        roles.append(next(r for r in roles[own["parent"]].dimensions if r.via == via))
    return [(roles[feature["role"]], feature["column"]) for feature in model["features"]]


def leaves_of(nodes: list[dict], columns: dict[int, pa.ChunkedArray], rows: int) -> np.ndarray:
    coded = {
        feature: column.dictionary_encode().combine_chunks()
        for feature, column in columns.items()
        if pa.types.is_string(column.type)
    }
    values = {f: coded[f].indices.to_numpy() if f in coded else encode(columns[f]) for f in columns}
    leaves, waiting = np.empty(rows, np.int32), [(0, np.arange(rows, dtype=np.int32))]
    while waiting:
        node, members = waiting.pop()
        if (split := nodes[node]["split"]) is None:
            leaves[members] = node
            continue
        feature = split["feature"]
        if feature in coded:
            listed = pc.is_in(coded[feature].dictionary, pa.array(split["categories"][0]))
            left = np.asarray(listed)[values[feature][members]]
        else:
            threshold = pa.chunked_array([split["thresholds"]]).cast(columns[feature].type)
            left = values[feature][members] <= encode(threshold)[0]
        waiting += zip(split["children"], (members[left], members[~left]), strict=True)
    return leaves


def store(source: str, schema: str, scores: pa.Table) -> None:
    if source.startswith("postgresql://"):
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(source) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(TABLE, scores, db_schema_name=schema)  # Binary COPY.
            connection.commit()
        return
    import duckdb

    with duckdb.connect(source) as connection:
        connection.execute("SET preserve_insertion_order = false")
        connection.execute("SET disabled_compression_methods = 'rle,alp,zstd'")  # As stardt does.
        connection.from_arrow(scores).create(f"{schema}.{TABLE}")


def score(source: str, workload: Workload, document: dict, expert: bool) -> None:
    model, root = document["model"], workload.root
    nodes, places = model["trees"][0]["nodes"], exported_names(model, workload)
    used = {node["split"]["feature"] for node in nodes if node["split"]}
    wanted = [place for feature, place in enumerate(places) if feature in used or not expert]
    columns = [f"{workload.alias(root)}.{column}" for column in root.key]
    for role, column in wanted:
        columns.append(select_list(role, workload.alias(role))[role.features.index(column)])
    tables = joined(workload, {role for role, _ in wanted})
    rows = fetch(source, f"SELECT {', '.join(columns)} FROM {tables}")

    features = {f: rows[f"{workload.alias(places[f][0])}_{places[f][1]}"] for f in used}
    leaves = leaves_of(nodes, features, len(rows))
    counts = np.array([node["counts"] for node in nodes])
    shares = counts / counts.sum(axis=1, keepdims=True)
    scores = {
        **{column: rows[column] for column in root.key},
        "prediction": (counts[:, 1] > counts[:, 0])[leaves],
        "leaf": leaves,
        "p_false": shares[leaves, 0],
        "p_true": shares[leaves, 1],
        "model_version": pa.repeat(document["sha256"][:12], len(rows)),
        "scored_at": pa.repeat(datetime.now(UTC), len(rows)),
    }
    store(source, workload.schema, pa.table(scores))


if __name__ == "__main__":
    address, name, path, peer = sys.argv[1:]
    score(address, WORKLOADS[name], json.loads(Path(path).read_bytes()), peer == "expert-scores")
