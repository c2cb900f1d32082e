"""Random shops with one-to-many tables."""

import random
from datetime import datetime, timedelta

from stardt.engines.base import Access
from stardt.star.resolve import resolve

START = datetime(2024, 1, 1)


class Shop:
    """snapshot -> customer <- orders <- line -> product, and customer <- note, which is undated.

    Times fall on few instants, so that many are equal to a moment or to a window's start.
    """

    def __init__(self, seed, customers=6, snapshots=30):
        self.random = rng = random.Random(seed)
        self.types = {
            name: rng.choice(["date", "timestamp", "timestamptz"])
            for name in ("at", "placed", "shipped", "returned")
        }
        self.types["price"] = rng.choice(["double precision", "numeric(9, 2)", "integer"])
        self.rows = {
            "customer": [(i, self.time("at")) for i in range(customers)],
            "snapshot": [
                (i, self.maybe(rng.randrange(customers)), self.time("at"), rng.random() < 0.5)
                for i in range(snapshots)
            ],
            "product": [(i, ["a", "A", "o'k"][i % 3], rng.randrange(9)) for i in range(5)],
            "note": [(rng.randrange(customers), rng.random() < 0.5) for _ in range(8)],
            "orders": [],
            "line": [],
        }
        for _ in range(40):
            self.add_order(rng.randrange(1, customers), self.time("placed"))

    def maybe(self, value):
        return None if self.random.random() < 0.1 else value

    def time(self, column, start=START):
        hours = 0 if self.types[column] == "date" else self.random.choice([0, 0, 12])
        return self.maybe(start + timedelta(self.random.randrange(12), hours=hours))

    def add_order(self, customer, placed, kinds=("web", "shop", "phone")):
        rng, number = self.random, len(self.rows["orders"])
        price = rng.randrange(-500, 5000) / (1 if self.types["price"] == "integer" else 100)
        price = int(price) if self.types["price"] == "integer" else price
        own = (self.maybe(price), self.maybe(rng.choice(kinds)), self.time("returned"))
        self.rows["orders"].append((number, customer, placed, *own))
        for _ in range(rng.randrange(4)):
            self.add_line(number, self.time("shipped"))

    def add_line(self, order, shipped):
        rng = self.random
        self.rows["line"].append((order, shipped, self.maybe(rng.randrange(5)), rng.randrange(9)))

    @property
    def columns(self):
        types = self.types
        return {
            "customer": f"id int PRIMARY KEY, joined {types['at']}",
            "snapshot": f"id int PRIMARY KEY, customer_id int, at_ {types['at']}, y boolean",
            "product": "id int PRIMARY KEY, kind text, size int",
            "note": "customer_id int, angry boolean",
            "orders": f"id int PRIMARY KEY, customer_id int, placed {types['placed']}, "
            f"price {types['price']}, channel text, returned {types['returned']}",
            "line": f"order_id int, shipped {types['shipped']}, product_id int, quantity int",
        }

    def load(self, db):
        def spelled(value):
            return f"{value}+00" if isinstance(value, datetime) else value

        for name, columns in self.columns.items():
            db.table(name, columns, [list(map(spelled, row)) for row in self.rows[name]])
        return self

    def star(self, db, **options):
        joins = ["snapshot.customer_id = customer.id", "orders.customer_id = customer.id"]
        joins += ["line.order_id = orders.id", "line.product_id = product.id"]
        joins += ["note.customer_id = customer.id"]
        children = ["line=shipped", "orders=placed", "note=none"]
        own = {"join": joins, "children": children, "as_of": "at_", "windows": "3d,36h"}
        own |= {"key": "id", "exclude": "snapshot.at_"}
        return db.star("snapshot", "y", **own | options)


def derived_values(star):
    """{key: {name: value}} of all of a star's features, as scoring computes them."""
    with star.session(Access.READ) as engine:
        resolved = resolve(engine, star.spec)
        rows, features = resolved.definition, resolved.selection.candidates
        roles, dialect = rows.roles, engine.dialect
        columns = [dialect.comparable(roles.column(c.role, c.column), c.type) for c in features]
        key = roles.column(0, rows.key[0])
        found = engine.rows(rows.rows(dialect, [key, *columns], roles=resolved.used_dimensions))
    names = [roles.feature_name(c.role, c.column) for c in features]
    assert len({key for key, *_ in found}) == len(found)
    return {key: dict(zip(names, values, strict=True)) for key, *values in found}
