"""ID3_View: a view for each node that is examined, and a GROUP BY for each attribute."""

import itertools
from contextlib import closing
from dataclasses import dataclass

import psycopg2
from psycopg2.extensions import cursor as Cursor

from benchmarks.peers import Leaves, id3, main
from benchmarks.workloads import Workload

_numbers = itertools.count()


@dataclass(frozen=True)
class View:
    cursor: Cursor
    name: str
    target: str

    def count(self, attribute: str) -> dict[str, list[int]]:
        self.cursor.execute(
            f"SELECT {attribute}, {self.target}, count(*) FROM {self.name} GROUP BY 1, 2"
        )
        cells = {(value, label): count for value, label, count in self.cursor}
        labels = sorted({label for _, label in cells})
        return {value: [cells.get((value, label), 0) for label in labels] for value, _ in cells}

    def child(self, attribute: str, value: str) -> View:
        name = f"node_{next(_numbers)}"
        query = f"SELECT * FROM {self.name} WHERE {attribute} = %s"
        self.cursor.execute(f"CREATE TEMP VIEW {name} AS {query}", [value])
        return View(self.cursor, name, self.target)


def fit(source: str, workload: Workload, depth: int) -> Leaves:
    with closing(psycopg2.connect(source)) as connection:
        table = f"{workload.schema}.{workload.root.table}"
        root = View(connection.cursor(), table, workload.target)
        return id3.grow(root, workload.root.categories, depth)


if __name__ == "__main__":
    main(fit)
