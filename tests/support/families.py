"""Random trees of dimensions and one-to-many tables, and their summaries as pandas finds them.

Table t3 has the columns t3_x (a number), t3_k (a category) and t3_end (a date), and may have t3_at,
its time. Times fall on few instants, so that many are equal to a moment or to a window's start.
"""

import random
import re
from dataclasses import dataclass
from datetime import timedelta

import pandas as pd

from tests.support.histories import START

DAY = pd.Timedelta(days=1)
TIMES = ["date", "timestamp", "timestamptz"]
SUMMARY = re.compile(
    r"(\w+)\((distinct )?(\w+)(?:[\w.]*\.(\w+))?(?: = '(.*)')?( is missing)?(?:, last (.*))?\)"
)


@dataclass(eq=False)
class Node:
    name: str
    parent: Node | None
    is_child: bool  # it references its parent, and not its parent it
    key: list[str]
    types: dict[str, str]

    @property
    def way(self):
        return [*self.parent.way, self] if self.parent else [self]

    @property
    def time(self):
        return f"{self.name}_at" if f"{self.name}_at" in self.types else None

    @property
    def link(self):
        """The referencing table and its columns, then the referenced table."""
        source, target = (self, self.parent) if self.is_child else (self.parent, self)
        return source, [f"{source.name}_to_{column}" for column in target.key], target


class Family:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.nodes = []
        for i in range(rng.randrange(4, 8)):
            name, parent = f"t{i}", rng.choice(self.nodes[-3:]) if i else None
            is_child = i == 2 or (i > 0 and rng.random() < 0.5)
            key = [f"{name}_id", f"{name}_part_id"][: rng.choice([1, 2]) if i else 1]
            types = dict.fromkeys(key, "int") | {f"{name}_k": "text"}
            types[f"{name}_x"] = rng.choice(["double precision", "numeric(9, 2)", "int"])
            for time in ["end"] + ["at"] * (i in (0, 2) or (is_child and rng.random() < 0.6)):
                types[f"{name}_{time}"] = rng.choice(TIMES)
            self.nodes.append(Node(name, parent, is_child, key, types))
        self.children = [node for node in self.nodes if node.is_child]
        self.moment = rng.choice([None, None, "2024-01-08", "2024-01-08 12:00"])
        self.frames = {node: self._rows(node) for node in self.nodes}
        for source, columns, target in (node.link for node in self.nodes[1:]):
            rows, keys = self.frames[source], self.frames[target][target.key].to_numpy().tolist()
            keys += [[None] * len(columns), [99] * len(columns)]
            rows[columns] = pd.DataFrame(rng.choices(keys, k=len(rows)), dtype=object)
            source.types |= dict.fromkeys(columns, "int")

    def _rows(self, node):
        count = 24 if node.is_child else 5 if node.parent else 10
        keys = [divmod(i, 2) if len(node.key) == 2 else [i] for i in range(count)]
        rows = pd.DataFrame(keys, columns=node.key, dtype=object)
        for column, kind in list(node.types.items())[len(node.key) :]:
            rows[column] = pd.Series([self._value(kind) for _ in keys], dtype=object)
        return rows

    def _value(self, kind):
        rng = self.random
        if rng.random() < 0.1:
            return None
        if kind in TIMES:
            return START + timedelta(
                rng.randrange(10), hours=rng.choice([0, 12]) * (kind != "date")
            )
        if kind == "text":
            return rng.choice(["a", "A", "o'k"])
        return rng.randrange(-9, 99) if kind == "int" else rng.randrange(-900, 9900) / 100

    def load(self, db):
        joins = []
        for node, rows in self.frames.items():
            columns = [f"{name} {kind}" for name, kind in node.types.items()]
            spelled = [
                [f"{value}+00" if hasattr(value, "year") else value for value in row]
                for row in rows[list(node.types)].to_numpy()
            ]
            db.table(node.name, ", ".join(columns), spelled)
        for source, columns, target in (node.link for node in self.nodes[1:]):
            pairs = zip(columns, target.key, strict=True)
            joins.append(" AND ".join(f"{source.name}.{a} = {target.name}.{b}" for a, b in pairs))
        options = {"children": {node.name: node.time or "none" for node in self.children}}
        options |= {"as_of": self.moment or "t0_at", "windows": "36h,3d"}
        return db.star("t0", key="t0_id", join=joins, **options)

    def plain_summaries(self):
        return {
            name.format(node.name)
            for node in self.children
            for name in ("count({})", "mean({0}.{0}_x)", "count({0}.{0}_end is missing)")
        }

    def _frame(self, node):
        """Beside each date is the time by which it had surely come."""
        rows = self.frames[node].copy()
        for column, kind in node.types.items():
            if kind in TIMES:
                rows[column] = pd.to_datetime(rows[column])
                rows[f"{column}_known"] = rows[column] + int(kind == "date") * (
                    DAY - pd.Timedelta("1s")
                )
            elif kind != "text":
                rows[column] = rows[column].astype(float)
        return rows

    def _merged(self, rows, node, how):
        _, columns, target = node.link
        left, right = (target.key, columns) if node.is_child else (columns, target.key)
        return rows.merge(self._frame(node).dropna(subset=right), how, left_on=left, right_on=right)

    def _with_dimensions(self, rows, node):
        for own in (own for own in self.nodes if own.parent is node and not own.is_child):
            rows = self._with_dimensions(self._merged(rows, own, "left"), own)
        return rows

    def _events(self, roots, child):
        """The child's rows beside each root row's that may see them, and the roots that can ask."""
        top = next(node for node in child.way if node.is_child)
        rows = roots = roots.dropna(subset=[*top.parent.key, "moment"])
        for node in child.way[child.way.index(top) :]:
            rows = self._merged(rows, node, "inner")
        rows = self._with_dimensions(rows, child)
        if times := [node.time for node in child.way[1:] if node.time]:
            rows["time"] = rows[times].max(axis=1, skipna=False)
            rows["known"] = rows[[f"{time}_known" for time in times]].max(axis=1, skipna=False)
            rows = rows[rows.known < rows.moment]
        return {key: rows[rows.t0_id == key] for key in roots.t0_id}

    def expected(self, names):
        """{root row: {name: value}}, each value worked out from no more than its name."""
        roots = self._with_dimensions(self._frame(self.nodes[0]), self.nodes[0])
        roots["moment"] = pd.Timestamp(self.moment) if self.moment else roots.t0_at
        events = {child.name: self._events(roots, child) for child in self.children}

        def value(name, row):
            if not (parts := SUMMARY.fullmatch(name)):
                return row[name.split(".")[1]]
            function, distinct, table, column, category, missing, span = parts.groups()
            if function == "days_since":
                past = row[f"{column}_known"] < row.moment
                return (row.moment - row[column]) / DAY if past else None
            if (rows := events[table].get(row.t0_id)) is None:
                return None
            if span:
                rows = rows[rows.known >= row.moment - pd.Timedelta(span)]
            values = rows[column or ("time" if "days" in function else "t0_id")]
            if f"{column}_known" in rows:
                values = values.where(rows[f"{column}_known"] < row.moment)
            match function:
                case "count":
                    return values.nunique() if distinct else sum(values.isna() == bool(missing))
                case "share":
                    return (values == category.replace("''", "'")).mean()
                case "days_since_first":
                    return (row.moment - values.min()) / DAY
                case "days_since_last":
                    return (row.moment - values.max()) / DAY
                case "mean_days_until":
                    return ((values - rows.time) / DAY).mean()
            return getattr(values, function)()

        return {
            row.t0_id: {name: None if pd.isna(x := value(name, row)) else x for name in names}
            for _, row in roots.iterrows()
        }
