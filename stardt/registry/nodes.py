"""A model as the rows of stardt.nodes and stardt.rules."""

from stardt.model.formats import node_records, rule
from stardt.model.tree import Fitted
from stardt.registry.templates import Stored


def nodes_of(model: Fitted) -> list[Stored]:
    records: list[Stored] = []
    members = [model.member(tree) for tree in range(len(model.trees))]
    for record in node_records(model):
        counts = {label: record.pop(f"count_{label}") for label in model.classes}
        leads = (
            None
            if record["feature"]
            else rule(members[int(record["tree"] or 0)], int(record["node"] or 0))
        )
        records.append({**record, "counts": counts, "rule": leads})
    return records
