"""Random snowflakes, with NULLs, orphans, composite keys and tables in several roles."""

import random
from dataclasses import dataclass
from fractions import Fraction

_TYPES = {
    "few": "integer",
    "many": "bigint",
    "real": "double precision",
    "tag": "text",
    "word": "text",
}


@dataclass
class Role:
    name: str
    table: str
    parent: Role | None
    key: tuple


class Snowflake:
    """Table t0 is the root. Tables link only to later ones, some of them more than once."""

    def __init__(self, seed, numeric=False, composite_share=0.3):
        self.numeric = numeric
        self.random = rng = random.Random(seed)
        count = rng.randint(2, 5)
        self.classes = rng.randint(2, 5)
        self.sizes = [rng.randint(40, 150), *(rng.randint(3, 40) for _ in range(count - 1))]
        self.composite = [t > 0 and rng.random() < composite_share for t in range(count)]
        self.links = [(rng.randrange(t), t) for t in range(1, count)]
        self.links += [rng.choice(self.links) for _ in range(rng.randint(0, 1))]
        self.columns = [
            rng.sample(sorted(_TYPES), rng.randint(1 - (t > 0), 3)) for t in range(count)
        ]
        self.rows = [self._rows(t) for t in range(count)]
        self.roles = list(self._roles(Role("t0", "t0", None, ()), 0))

    def _key_columns(self, link):
        return (f"k{link}", f"k{link}b")[: 1 + self.composite[self.links[link][1]]]

    def _rows(self, table):
        rng, rows = self.random, []
        draw = {
            "few": lambda: rng.randint(-2, 3),
            "many": lambda: rng.randint(-500, 500),
            "real": lambda: round(rng.lognormvariate(0, 2) * 64) / 64,
            "tag": lambda: rng.choice(["a", "A", "b", ""]),
            "word": lambda: (
                f"w{rng.randint(1, 5) if self.classes > 2 and table else rng.randint(1, 16)}"
            ),
        }
        nulls = {column: rng.choice([0, 0, 0.3]) for column in self.columns[table]}
        for number in range(self.sizes[table]):
            row = (
                {"id": number // 2, "part": number % 2} if self.composite[table] else {"id": number}
            )
            for link, (source, target) in enumerate(self.links):
                if source == table:
                    other = rng.randrange(self.sizes[target] + 2)
                    key = divmod(other, 2) if self.composite[target] else (other,)
                    for column, part in zip(self._key_columns(link), key, strict=True):
                        row[column] = None if rng.random() < 0.06 else part
            for column, share in nulls.items():
                row[column] = None if rng.random() < share else draw[column]()
            if table == 0:
                row["w"] = rng.choice([0, 0.25, 1, 1, 3.5])
                row["y"] = None if rng.random() < 0.05 else f"c{rng.randrange(self.classes)}"
                if self.numeric and row["y"]:
                    row["y"] = int(row["y"][1:]) * 3 + rng.choice([0, 0, 0.5, 1.25, -40])
            rows.append(row)
        return rows

    def _roles(self, role, table):
        yield role
        for link, (source, target) in enumerate(self.links):
            if source == table:
                yield from self._roles(
                    Role("", f"t{target}", role, self._key_columns(link)), target
                )

    def load(self, db):
        for table, rows in enumerate(self.rows):
            types = {
                **_TYPES,
                "w": "double precision",
                "y": _TYPES["real" if self.numeric else "tag"],
            }
            columns = ", ".join(f"{column} {types.get(column, 'integer')}" for column in rows[0])
            db.table(f"t{table}", columns, [row.values() for row in rows])

    def star(self, db, weighted=False, **more):
        joins = [
            " AND ".join(
                f"t{source}.{own} = t{target}.{other}"
                for own, other in zip(self._key_columns(link), ("id", "part"), strict=False)
            )
            for link, (source, target) in enumerate(self.links)
        ]
        options = {"weight": "w"} if weighted else {"exclude": "w"}
        return db.star("t0", "y", key="id", join=joins, **options, **more)

    def plain_join(self, db, names):
        """Every role's row for each root row, from the database's own LEFT JOIN."""
        columns, joins = [], []
        for name, role in zip(names, self.roles, strict=True):
            role.name = name
            columns += [f"{name}.{column}" for column in self.rows[int(role.table[1:])][0]]
            if role.parent:
                pairs = zip(role.key, ("id", "part"), strict=False)
                on = " AND ".join(f"{role.parent.name}.{a} = {name}.{b}" for a, b in pairs)
                joins.append(f"LEFT JOIN {role.table} AS {name} ON {on}")
        rows = db.run(f"SELECT {', '.join(columns)} FROM t0 {' '.join(joins)}")
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def features(self):
        return {
            f"{role.name}.{column}": _TYPES[column] == "text"
            for role in self.roles
            for column in self.columns[int(role.table[1:])]
        }


def training_rows(joined, weighted):
    exact = {row["t0.y"]: Fraction(row["t0.y"]) for row in joined if isinstance(row["t0.y"], float)}
    rows = (
        (row, exact.get(row["t0.y"], row["t0.y"]), Fraction(row["t0.w"]) if weighted else 1)
        for row in joined
    )
    return [row for row in rows if row[1] is not None and row[2] > 0]
