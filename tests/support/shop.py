"""A small star whose tree is known: an order is late if it is heavy and goes north."""


def load_shop(db):
    db.run("""
        CREATE TABLE regions (id integer PRIMARY KEY, name text);
        INSERT INTO regions VALUES (0, 'north'), (1, 'south');
        CREATE TABLE customers (
            id integer PRIMARY KEY, region_id integer REFERENCES regions (id), age integer);
        INSERT INTO customers SELECT i, i % 2, 30 + (i - i % 2)
        FROM generate_series(0, 9) AS s(i);
        CREATE TABLE couriers (id integer PRIMARY KEY, brand text);
        INSERT INTO couriers VALUES (0, 'ant'), (1, 'bee');
        CREATE TABLE orders (
            id integer PRIMARY KEY, customer_id integer REFERENCES customers (id),
            courier_id integer REFERENCES couriers (id), kilos double precision, late boolean);
        INSERT INTO orders
        SELECT i, i % 10, (i >= 100)::integer, k, i % 2 = 0 AND k > 2
        FROM (SELECT i, (i % 50 - i % 10) / 10 AS k FROM generate_series(0, 199) AS s(i)) AS t;
    """)
    return db.star("orders", "late")
