"""The in-memory peer of the Titanic experiment: export the table, then ID3 with numpy."""

from dataclasses import dataclass

import numpy as np

from benchmarks.peers import Leaves, id3, main
from benchmarks.peers.export import export_join
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Arrays:
    codes: np.ndarray  # A row for each attribute.
    label: np.ndarray  # 0 or 1.

    def count(self, attribute: int) -> dict[int, list[int]]:
        cells = np.bincount(self.codes[attribute] * 2 + self.label, minlength=256).reshape(-1, 2)
        return {value: counts for value, counts in enumerate(cells.tolist()) if any(counts)}

    def child(self, attribute: int, value: int) -> Arrays:
        keep = self.codes[attribute] == value
        return Arrays(self.codes.compress(keep, axis=1), self.label[keep])


def fit(source: str, workload: Workload, depth: int) -> Leaves:
    rows = export_join(source, workload)
    root = Arrays(rows.features.T.astype(np.uint8), rows.label.astype(np.uint8))
    return id3.grow(root, range(len(root.codes)), depth)


if __name__ == "__main__":
    main(fit)
