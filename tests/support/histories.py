"""Random shops with one-to-many tables, and their summaries as pandas computes them, row by row."""

import math
import random
import re
from datetime import datetime, timedelta

import pandas as pd

from stardt.engines.base import Access
from stardt.star.resolve import resolve

START = datetime(2024, 1, 1)
DAY = pd.Timedelta(days=1)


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

    def frame(self, name):
        names = re.findall(r"(?:^|, )([a-z_]+) ", self.columns[name])
        frame = pd.DataFrame(self.rows[name], columns=names)
        for column in {"joined", "at_", "placed", "shipped", "returned"} & set(names):
            frame[column] = pd.to_datetime(frame[column])
        return frame

    def events(self):
        """Each child's rows, with their `time` and their customer."""
        orders, products = self.frame("orders"), self.frame("product").add_prefix("product.")
        lines = self.frame("line").merge(orders, left_on="order_id", right_on="id")
        lines = lines.merge(products, "left", left_on="product_id", right_on="product.id")
        return {
            "orders": orders.assign(time=orders.placed),
            "line": lines.assign(time=lines[["placed", "shipped"]].max(axis=1, skipna=False)),
            "note": self.frame("note"),
        }

    def expected(self, names, moment=None):
        """{snapshot: {name: value}}, each value worked out from no more than its name."""
        events, joined = self.events(), self.frame("customer").set_index("id").joined
        found = {}
        for row in self.frame("snapshot").itertuples():
            at = pd.Timestamp(moment) if moment else row.at_
            found[row.id] = dict.fromkeys(names)
            if pd.isna(row.customer_id):
                continue
            seen = {}
            for name, rows in events.items():
                rows = rows[rows.customer_id == row.customer_id]
                if "time" not in rows or pd.notna(at):
                    seen[name] = rows[rows.time < at] if "time" in rows else rows
            since = (at - joined[row.customer_id]) / DAY
            for name in names:
                is_age = name == "days_since(customer.joined)"
                value = (since if since > 0 else None) if is_age else summary(name, seen, at)
                found[row.id][name] = None if pd.isna(value) else value
        return found


def summary(name, seen, at):
    function, distinct, table, column, category, missing, span = re.fullmatch(
        r"(\w+)\((distinct )?(\w+)(?:\.([\w.]+))?(?: = (.*?))?( is missing)?(?:, last (.*))?\)",
        name,
    ).groups()
    if (rows := seen.get(table)) is None:
        return None
    if span:
        rows = rows[rows.time >= at - pd.Timedelta(span)]
    values = rows[column or ("time" if "time" in rows else "customer_id")]
    if column == "returned":
        values = values.where(values < at)
    match function:
        case "count":
            return values.nunique() if distinct else values.isna().sum() if missing else len(rows)
        case "share":
            wanted = category == "true" if column == "angry" else category[1:-1].replace("''", "'")
            return (values == wanted).mean()
        case "days_since_first" | "days_since_last":
            return (at - (values.min() if "first" in function else values.max())) / DAY
        case "mean_days_until":
            return ((values - rows.time) / DAY).mean()
    return getattr(values, function)()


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


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, own in found.items():
        for name, value in own.items():
            wanted = expected[key][name]
            same = value is wanted or (
                None not in (value, wanted) and math.isclose(value, wanted, abs_tol=1e-9)
            )
            assert same, (key, name, value, wanted)
