"""The example in docs/children.md runs: on made-up rows in Chinook's tables, and on Chinook's."""

import re

import pytest

import stardt
from tests.support.pages import code_blocks, read_page
from tests.support.shared import load_shared, needs_data
from tests.test_docs import Reader

STAND_IN = """
CREATE TABLE "Customer" ("CustomerId" int PRIMARY KEY);
CREATE TABLE "Track" ("TrackId" int PRIMARY KEY);
CREATE TABLE "Invoice" ("InvoiceId" int PRIMARY KEY, "InvoiceDate" timestamp, "BillingCity" text,
    "CustomerId" int REFERENCES "Customer" ("CustomerId"), "Total" numeric(10, 2));
CREATE TABLE "InvoiceLine" ("InvoiceId" int REFERENCES "Invoice" ("InvoiceId"),
    "TrackId" int REFERENCES "Track" ("TrackId"), "Quantity" int);
INSERT INTO "Customer" SELECT i FROM generate_series(0, 9) g(i);
INSERT INTO "Track" VALUES (1);
-- Even customers buy every 100 days, and odd ones stopped in 2021.
INSERT INTO "Invoice" SELECT i, DATE '2021-01-01' + CAST(10 * i AS int), 'Oslo', i % 10, 1.99
FROM generate_series(0, 190) g(i) WHERE i % 2 = 0 OR i < 10;
INSERT INTO "InvoiceLine" SELECT "InvoiceId", 1, 1 FROM "Invoice"
"""


@pytest.fixture
def follow(tmp_path, monkeypatch):
    def run(db, printed):
        page = re.sub(r"\\\n\s*", "", read_page("docs/children.md"))
        page = page.replace("postgresql:///db", str(db.source)).replace("chinook", db.schema)
        monkeypatch.chdir(tmp_path)
        reader = Reader(db)
        for language, block in code_blocks(page):
            if language == "console" and not printed:
                language, block = "sh", "\n".join(re.findall(r"^\$ (.*)", block, re.MULTILINE))
            reader.follow(language, block)

    return run


def test_on_made_up_rows(db, follow):
    db.run(STAND_IN)
    follow(db, printed=False)
    model = stardt.load("churn.json")
    assert model.evaluation.accuracy == 1
    assert db.run("SELECT count(*), count(prediction) FROM churn_risk") == [(10, 10)]


@needs_data
def test_on_chinook(postgres, follow):
    load_shared(postgres, "chinook")
    follow(postgres, printed=True)
