"""Links that nobody declared: suggested by `inspect`, and never followed unasked."""

import re
import shlex

import pytest

import stardt
from tests.support.cli import succeed
from tests.support.shared import DATA, needs_data

pytestmark = pytest.mark.kept_open


def joins(star):
    return [link.join for link in star.inspect().suggestions]


@pytest.fixture
def shop(db):
    db.table("regions", "id int, name text", [(1, "north"), (2, "south")])
    db.table("dim_customer", "id int, region_id int", [(n, 1 + n % 2) for n in range(1, 9)])
    db.table("ports", "code text, size int", [("AMS", 1), ("BER", 2), ("CDG", 3), ("DUB", 4)])
    db.table("colours", "id int, name text", [(n, f"c{n}") for n in range(50)])
    db.table("crates", "id int, items int", [(n, n) for n in range(9)])  # alike by chance
    db.table("products", "id int, price int", [(1, 5), (1, 6), (2, 7)])  # its key repeats
    db.table("coupons", "id int, worth int", [(100, 5), (101, 6)])  # and these match nothing
    rows = [
        (n, 1 + n % 8, ["AMS", "BER", "CDG"][n % 3], 1 + n % 5, 1 + n % 2, n % 3, n % 2 == 0)
        for n in range(40)
    ]
    columns = (
        "id int, billed_customer_id int, origin text, items int, product_id int, coupon_id int"
    )
    for name in ("order", "order_copy"):
        db.table(name, f"{columns}, y boolean", rows)
    return db


def test_links_need_like_names_or_telling_values_and_a_unique_key(shop):
    suggestions = shop.star("order", "y").inspect().suggestions
    assert [(link.join, link.matched, link.sampled) for link in suggestions] == [
        ("order.billed_customer_id = dim_customer.id", 40, 40),
        ("order.origin = ports.code", 40, 40),
        ("dim_customer.region_id = regions.id", 8, 8),
    ]
    assert joins(shop.star("order", join=[s.join for s in suggestions])) == []
    assert joins(shop.star("order", exclude=["billed_customer_id"])) == [suggestions[1].join]


def test_train_takes_the_spec_that_inspect_writes(shop, tmp_path):
    star = [shop.source, "--schema", shop.schema, "--table", "order", "--target", "y"]
    printed = succeed("inspect", *star, "--out", spec := tmp_path / "spec.toml").stdout
    assert '--join "order.origin = ports.code"' in printed
    assert "the key is unique, and matches 40 of 40 rows" in printed
    assert "regions.name" in stardt.load_spec(spec).fit(shop.source).feature_names_in_


def test_training_names_likely_links_from_the_catalog_and_follows_none(shop):
    statements = []
    model = stardt.DecisionTree().fit(
        shop.star("order", "y", show_sql=lambda s, _: statements.append(s))
    )
    remark = model.training.remarks[0]
    assert "order.billed_customer_id to dim_customer" in remark
    assert not any("dim_customer" in statement for statement in statements)
    declined = shop.star("order", "y", exclude="*_id")
    assert "Not joined" not in str(stardt.DecisionTree().fit(declined).training.remarks)


def test_prefixed_names_and_keys_of_two_columns(db, monkeypatch):
    monkeypatch.setattr("stardt.star.suggestions.MOST_TABLES", 3)  # as in a large schema
    pairs = [(p, s) for p in range(3) for s in range(3)]
    db.table(
        "lineitem", "l_orderkey int, l_partkey int, l_suppkey int", [(s, p, s) for p, s in pairs]
    )
    db.table("orders", "o_orderkey int, o_custkey int", [(n, n) for n in range(3)])
    db.table("customer", "c_custkey int, c_rank int", [(n, n) for n in range(3)])
    db.table("partsupp", "ps_partkey int, ps_suppkey int, ps_cost int", [(*k, 1) for k in pairs])
    assert joins(db.star("lineitem")) == [
        "lineitem.l_orderkey = orders.o_orderkey",
        "lineitem.l_partkey = partsupp.ps_partkey AND lineitem.l_suppkey = partsupp.ps_suppkey",
        "orders.o_custkey = customer.c_custkey",
    ]


def test_odd_names_are_quoted_for_sql_and_for_the_shell(duck):
    duck.table("2nd Shop's", "id int, size int", [(1, 5), (2, 6)])
    duck.table("select", '"2nd shop\'s ID" int', [(1,), (2,)])
    inspection = duck.star("select").inspect()
    [line] = re.findall(r"--join .*", str(inspection))
    [_, join] = shlex.split(line)
    assert duck.star("select", join=join).inspect().root.dimensions[0].features == {
        "size": "ordered"
    }


def test_a_table_that_cannot_be_read_is_passed_over(tmp_path, caplog):
    (tmp_path / "sales.csv").write_text("shop,y\n7,a\n12,b\n")
    (tmp_path / "ragged.csv").write_text("a,b\n1,2\n3,4\n5\n")
    (tmp_path / "shops.csv").write_text("code,size\n007,1\n7,2\n12,3\n")
    assert joins(stardt.Star(tmp_path, "sales")) == ["sales.shop = shops.code"]
    assert "Not searched for links: ragged" in caplog.text


def test_files_with_one_key_are_linked_once_each_and_our_scores_never(tmp_path):
    (tmp_path / "sales.csv").write_text("sale_id,y\n1,a\n2,b\n")
    for name in ("notes", "terms"):
        (tmp_path / f"{name}.csv").write_text(f"sale_id,{name}\n1,a\n2,b\n")
    (tmp_path / "scores.csv").write_text("sale_id,prediction,leaf\n1,a,1\n2,b,2\n")
    assert joins(stardt.Star(tmp_path, "sales")) == [
        "sales.sale_id = notes.sale_id",
        "notes.sale_id = terms.sale_id",
    ]


def test_a_view_that_fails_and_our_own_scores_are_passed_over(postgres):
    postgres.table(
        "sales", "sale_id int PRIMARY KEY, x int, y boolean", [(1, 1, True), (2, 2, False)]
    )
    postgres.run("CREATE MATERIALIZED VIEW xs AS SELECT x FROM sales WITH NO DATA")
    star = postgres.star("sales", "y")
    stardt.DecisionTree().fit(star).predict(star, into="scores")
    stardt.DecisionTree().fit(star).predict(star, view="live_scores")
    assert joins(star) == []


@needs_data
@pytest.mark.parametrize(
    ("name", "root", "count"), [("chinook", "InvoiceLine", 9), ("berka", "card", 5)]
)
def test_a_real_folder_gives_the_links_that_its_schema_declares(name, root, count):
    script = (DATA / name / "schema.sql").read_text("utf-8").replace('"', "")
    found = [
        re.fullmatch(r"\w+\.(\w+) = (\w+)\.\w+", j) for j in joins(stardt.Star(DATA / name, root))
    ]
    assert len(found) == count
    assert all(re.search(rf"\b{m[1]}\b.*REFERENCES {m[2]}\b", script) for m in found)
