"""Summaries of one-to-many tables: their values, and that no future and no target gets in."""

import json
import math
import random
import re
from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec import to_builtins

import stardt
from stardt.model.file import validated
from tests.support.checks import (
    assert_scored_as_counted,
    features_of,
    grow,
    is_pure,
    leaf_rows,
    read_csv,
)
from tests.support.cli import refuse, succeed
from tests.support.families import Family
from tests.support.histories import START, Shop, derived_values
from tests.support.shared import load_shared, needs_data

pytestmark = pytest.mark.kept_open


def scores(model, star, tmp_path):
    model.predict(star, out=tmp_path / "scores.csv")
    return sorted(tuple(row.values()) for row in read_csv(tmp_path / "scores.csv"))


@pytest.mark.parametrize("seed", [0, 1, 3, 8, 15])
def test_the_values_are_those_of_pandas_on_random_schemas(postgres, duck, seed):
    """These seeds have link tables, composite keys, children's children and each kind of moment."""
    family = Family(seed)
    stars = [family.load(db) for db in (postgres, duck)]
    first, second = map(derived_values, stars)
    assert family.plain_summaries() <= first[0].keys()
    for key, expected in family.expected(first[0]).items():
        found = {k: float(x) if isinstance(x, Decimal) else x for k, x in first[key].items()}
        assert found == pytest.approx(expected), key
    assert first == second  # to the last bit


def test_each_engine_strategy_and_way_to_summarise_grows_one_tree(postgres, duck, monkeypatch):
    shop = Shop(4, snapshots=60)
    model = grow(shop.load(duck).star(duck, windows="3d"))
    assert len(model.nodes()) > 9
    assert_scored_as_counted(duck, model)
    star = shop.load(postgres).star(postgres, windows="3d")
    assert grow(star, strategy="bitmap", jobs=2).nodes() == model.nodes()
    monkeypatch.setattr("stardt.star.derived.joining.FEW_MOMENTS", 0)
    swept = grow(star, strategy="propagate")
    assert swept.nodes() == model.nodes()
    assert_scored_as_counted(postgres, swept)


def test_workers_share_out_a_long_childs_keys(postgres, monkeypatch):
    sent = []
    shop = Shop(4).load(postgres)
    star = shop.star(postgres, windows="3d", show_sql=lambda text, _: sent.append(text))
    whole = grow(star)
    monkeypatch.setattr("stardt.engines.postgres.engine.PAGES_WORTH_SHARDING", 0)
    for jobs in (1, 2):
        assert grow(star, jobs=jobs).nodes() == whole.nodes()
        shared = (re.match(r"CREATE TABLE \S*derived.*HASH_RECORD.*UNION", text) for text in sent)
        assert any(shared) == (jobs > 1)


def test_the_future_changes_neither_the_model_nor_a_score(db, tmp_path):
    shop, cut = Shop(5, snapshots=40), START + timedelta(12)
    star = shop.load(db).star(db, windows="3d")
    model = grow(star, max_bins=4)
    before = scores(model, star, tmp_path)

    last = {}
    for _, customer, at, _ in (row for row in shop.rows["snapshot"] if row[2]):
        last[customer] = max(at, last.get(customer, at))
    for i, (number, customer, placed, *_, returned) in enumerate(shop.rows["orders"]):
        if placed and placed >= last.get(customer, placed):
            shop.rows["orders"][i] = (number, customer, placed, 77, "changed", START)
        elif returned is None:
            shop.rows["orders"][i] = (*shop.rows["orders"][i][:-1], cut)
        shop.add_line(number, cut)
    for i in range(200):  # their lines are dated earlier than they are
        shop.add_order(i % 6, cut, kinds=[f"new {i}", "frequent"])
    shop.load(db)
    assert grow(star, max_bins=4).fitted == model.fitted
    assert scores(model, star, tmp_path) == before


@pytest.fixture
def bank(db):
    """A customer leaves if they made no payment in the 30 days before their review."""
    db.run(
        """
        CREATE TABLE customer (id int PRIMARY KEY, reviewed date, gone boolean);
        CREATE TABLE payment (customer_id int REFERENCES customer (id), paid timestamp, amount int);
        INSERT INTO customer
        SELECT i, DATE '2024-03-01' + CAST(i % 5 AS int), i % 2 = 0
        FROM generate_series(1, 40) g(i);
        INSERT INTO payment SELECT id, reviewed - 40 + 20 * (id % 2), id % 3 FROM customer;
        INSERT INTO payment SELECT id, reviewed, 9 FROM customer WHERE gone
        """
    )
    return db


def paying(db, **options):
    own = {"children": {"payment": "paid"}, "as_of": "reviewed", "windows": "30d"}
    return db.star("customer", "gone", **own | options)


def test_scoring_takes_a_moment_and_computes_only_what_the_model_uses(bank, tmp_path):
    grow(paying(bank, features="count(payment, last 30 days),sum(*")).save(tmp_path / "m.json")
    model = stardt.load(tmp_path / "m.json")
    assert "count(payment, last 30 days) > 0" in model.show("rules")
    assert "amount" not in model.to_sql()
    assert model.evaluate(bank.star()).accuracy == 1
    assert list(model.importance(bank.star()).tables) == ["payment"]

    def leaving(**rows):
        return sum(row[1] == "true" for row in scores(model, bank.star(**rows), tmp_path))

    assert leaving() == 20
    assert leaving(as_of="now()") == 40
    assert leaving(as_of="reviewed + 1") == 0
    assert leaving(as_of="2024-03-06", where="gone") == 0
    assert (
        leaving(as_of="(SELECT min(paid) FROM payment)".replace("pay", f"{bank.schema}.pay")) == 40
    )

    bank.run("CREATE TABLE later AS SELECT id FROM customer")
    with pytest.raises(stardt.InputError, match="cannot be read here, so give --as-of"):
        leaving(table="later")
    model.predict(bank.star("later", as_of="now()"), view="risk")
    bank.run("INSERT INTO payment VALUES (1, CAST(now() AS timestamp) - INTERVAL '2 days', 1)")
    assert bank.run("SELECT id FROM risk WHERE NOT prediction") == [(1,)]
    bank.run("DROP VIEW risk; ALTER TABLE payment RENAME paid TO made")
    with pytest.raises(stardt.InputError, match="needs the column paid"):
        leaving()


@pytest.mark.parametrize(
    "learner",
    [
        stardt.DecisionTree(algorithm="c45", holdout=0.25),
        stardt.DecisionTree(cv=2, holdout_by="id % 8"),
        stardt.RandomForest(trees=3, max_features="all", holdout=0.25),
        stardt.GradientBoosting(trees=3, min_samples_leaf=2, learning_rate=1, holdout=0.25),
    ],
)
def test_every_learner_takes_summaries(bank, learner):
    bank.run("CREATE VIEW keyless AS SELECT * FROM customer")
    options = {"children": "payment=paid", "as_of": "reviewed", "where": "id > 4"}
    star = bank.star("keyless", "gone", join="payment.customer_id = keyless.id", **options)
    assert learner.fit(star).evaluation.accuracy == 1


def test_the_leaves_are_the_same_in_any_time_zone(db):
    db.table("t", "id int PRIMARY KEY, day date, y int", [(i, "2024-03-10", i) for i in (0, 1)])
    instants = ["2024-03-10 00:00:00+00", "2024-03-09 23:59:59.999999+00"]
    db.table("c", "t_id int REFERENCES t (id), at_ timestamptz", enumerate(instants))
    for moment in ("day", "2024-03-10", "2024-03-10T09:00+09:00"):
        model = grow(db.star("t", "y", children="c=at_", as_of=moment))
        assert "count(c) > 0" in model.show("rules")
        for zone in ("Pacific/Auckland", "America/Los_Angeles"):
            query = f"SET TimeZone = '{zone}'; {model.to_sql()}"
            assert sorted(row[:2] for row in db.run(query)) == [(0, 0), (1, 1)]


def test_sums_are_exact_in_any_order(db):
    groups = [[1e20, 1.5, -1e20], [0.1] * 10, [1e-12, 3e-12, "NaN"], [1e300, 1], [5e-324, -0.25]]
    groups += [["Infinity", "-Infinity"], []]
    rows = [(i, x, 2**63 - 1) for i, group in enumerate(groups) for x in group]
    random.Random(0).shuffle(rows)
    db.table("t", "id int PRIMARY KEY", [(i,) for i in range(len(groups))])
    db.table("c", "t_id int REFERENCES t (id), x double precision, n bigint", rows)
    found = derived_values(db.star("t", key="id", join="c.t_id = t.id", children="c=none"))
    sums = [found[i]["sum(c.x)"] for i in range(len(groups))]
    assert sums == [1.5, 1, pytest.approx(4e-12, 1e-15, 0), math.inf, -0.25, None, 0]
    assert found[1]["sum(c.n)"] == float(10 * (2**63 - 1))
    assert (found[6]["count(c)"], found[6]["mean(c.x)"]) == (0, None)


def test_many_moments_of_one_parent_are_not_joined_to_all_its_children(db):
    """That join would have 400 million rows."""
    db.run(
        """
        CREATE TABLE shop (id int PRIMARY KEY); INSERT INTO shop VALUES (1);
        CREATE TABLE sale (id int PRIMARY KEY, shop_id int REFERENCES shop (id), day date,
            y boolean);
        INSERT INTO sale
        SELECT i, 1, DATE '1950-01-01' + CAST(i AS int), i > 777 FROM generate_series(1, 20000) g(i)
        """
    )
    statements = []
    options = {"children": "sale=day", "as_of": "day", "features": "count(*"}
    model = grow(db.star("sale", "y", **options, show_sql=lambda s, _: statements.append(s)))
    assert "count(shop_sale) > 776" in model.show("rules")
    assert " OVER " in next(s for s in statements if "_derived" in s)
    assert_scored_as_counted(db, model)


def test_no_path_brings_the_target_back(db):
    db.run(
        """
        CREATE TABLE genre (id int PRIMARY KEY, name text, mood int);
        CREATE TABLE album (id int PRIMARY KEY);
        CREATE TABLE track (id int PRIMARY KEY, album_id int REFERENCES album (id),
            genre_id int REFERENCES genre (id), seconds int, hit boolean);
        CREATE TABLE mix (track_id int REFERENCES track (id), next_id int REFERENCES track (id),
            style int REFERENCES genre (id), fade int);
        CREATE TABLE fan (genre_id int REFERENCES genre (id));
        INSERT INTO genre VALUES (0, 'rock', 1), (1, 'jazz', 2);
        INSERT INTO album VALUES (0), (1);
        INSERT INTO track VALUES (0, 0, 0, 5, true), (1, 1, 1, 6, false);
        INSERT INTO mix VALUES (0, 0, 0, 1), (1, 1, 1, 2);
        """
    )

    def features(target):
        children = ["track=none", "mix=none", "fan=none"]
        return " ".join(derived_values(db.star("track", target, children=children))[0])

    of_hit, of_genre = features("hit"), features("genre.name")
    assert "mean(track_album_id.seconds)" in of_hit
    assert "mean(mix_track_id.fade)" in of_hit
    assert "count(fan)" in of_hit
    assert "hit" not in of_hit
    assert "share(album_track.hit = true)" in of_genre
    assert not [word for word in ("genre", "style", "fan") if word in of_genre]
    mixed = f"EXISTS (SELECT 1 FROM {db.schema}.mix m WHERE m.track_id = track.id)"
    assert "mix" not in features(mixed)


def test_a_target_may_ask_what_a_dated_child_does_next(bank):
    bank.run("CREATE TABLE review AS SELECT id, id AS customer_id, reviewed FROM customer")
    returns = (
        f"EXISTS (SELECT 1 FROM {bank.schema}.payment p WHERE p.customer_id = review.customer_id "
        "AND p.paid >= review.reviewed AND p.amount > 5)"
    )
    options = {"join": "review.customer_id = customer.id", "children": "payment=paid"}
    model = grow(bank.star("review", returns, as_of="review.reviewed", **options))
    assert is_pure(model)
    assert features_of(model) == ["days_since_last(payment)", "days_since_first(payment)"]


def test_a_link_table_behind_a_childs_dimension(db):
    db.run(
        """
        CREATE TABLE customer (id int PRIMARY KEY); CREATE TABLE film (id int PRIMARY KEY);
        CREATE TABLE rental (customer_id int REFERENCES customer (id),
            film_id int REFERENCES film (id), day date);
        CREATE TABLE tag (film_id int REFERENCES film (id), word text);
        INSERT INTO customer VALUES (1); INSERT INTO film VALUES (1), (2);
        INSERT INTO rental VALUES (1, 1, '2020-01-01'), (1, 1, '2020-01-02'), (1, 2, '2030-01-01');
        INSERT INTO tag VALUES (1, 'sad'), (1, 'long'), (2, 'new')
        """
    )
    star = db.star("customer", children=["rental=day", "tag=none"], as_of="2021-01-01")
    found = derived_values(star)[1]
    assert (found["count(rental)"], found["count(tag)"]) == (2, 4)
    assert [(name, x) for name, x in found.items() if "share" in name] == [
        ("share(tag.word = 'long')", 0.5),
        ("share(tag.word = 'sad')", 0.5),
    ]
    db.run("INSERT INTO tag SELECT 1, 'more' FROM generate_series(1, 999)")
    with pytest.raises(stardt.InputError, match="1,001 rows with film_id"):
        derived_values(star)


@pytest.fixture
def plans(db):
    """Plan 1 is basic in January, has no version in February, and is gold from March on."""
    db.table("tier", "name text PRIMARY KEY, fee int", [("basic", 1), ("gold", 9)])
    db.table(
        "plan",
        "id int, tier text, since date, till date, is_current boolean",
        [
            (1, "basic", None, "2024-02-01", False),
            (1, "gold", "2024-03-01", "2024-03-01", False),
            (1, "gold", "2024-03-01", None, True),
        ],
    )
    days = ["2024-01-31", "2024-02-01", "2024-03-01", "2025-01-01", None]
    rows = [(i, 1, day, i in (2, 3)) for i, day in enumerate(days)]
    db.table("bill", "id int PRIMARY KEY, plan_id int, day date, y boolean", rows)
    return {"join": ["bill.plan_id = plan.id", "plan.tier = tier.name"], "as_of": "day"}


def test_a_dimension_joins_by_the_version_in_force(db, plans):
    with pytest.raises(stardt.InputError, match=r"multiply rows; .* give --valid plan=FROM,TO"):
        grow(db.star("bill", "y", **plans))
    star = db.star("bill", "y", valid="plan=since,till", **plans)
    found = derived_values(star)
    assert list(found[0]) == ["tier.fee", "days_since(plan.since)"]
    assert [found[i]["tier.fee"] for i in range(5)] == [1, None, 9, 9, None]
    model = grow(star)
    assert is_pure(model)
    assert_scored_as_counted(db, model)
    assert model.evaluate(db.star(as_of="2024-01-15")).accuracy == 0.6
    assert sum(leaf_rows(grow(star.where("tier.fee > 5"))).values()) == 2

    db.run("INSERT INTO plan VALUES (1, 'gold', '2024-01-15', '2024-01-20', false)")
    for use in (grow, model.evaluate):
        with pytest.raises(stardt.InputError, match="id = '1' that are in force at the same time"):
            use(star)


def test_a_childs_dimension_has_the_version_of_the_childs_own_time(db, plans):
    db.run("CREATE TABLE t AS SELECT 1 AS id; CREATE VIEW paid AS SELECT *, 1 AS t_id FROM bill")
    joins = ["paid.t_id = t.id", "paid.plan_id = plan.id", "plan.tier = tier.name"]
    options = {"children": "paid=day", "valid": "plan=since,till", "as_of": "2024-06-01"}
    found = derived_values(db.star("t", key="id", join=joins, **options))[1]
    assert (found["count(paid)"], found["sum(paid.tier.fee)"]) == (3, 10)


def test_inspect_lists_child_tables_and_writes_a_spec_that_trains(bank, tmp_path):
    words = [bank.source, "--schema", bank.schema, "--table", "customer", "--target", "gone"]
    assert "--children payment=paid" in succeed("inspect", *words).stdout
    words += ["--children", "payment=paid", "--as-of", "reviewed", "--windows", "1w,30"]
    shown = succeed("inspect", *words, "--out", spec := tmp_path / "spec.toml").stdout
    assert "count(payment, last 30 days)" in shown
    assert "--children" not in shown
    spec.write_text(spec.read_text().replace("\n# The", "\n## The").replace("\n# ", "\n"))
    assert "days_since_last(payment) > 30" in succeed("train", bank.source, "--spec", spec).stdout


def test_bad_options_are_refused(bank, tmp_path):
    bank.run("CREATE TABLE stray (code text)")
    star = [bank.source, "--schema", bank.schema, "--table", "customer", "--target", "gone"]
    dated = "--children payment=paid --as-of reviewed"
    for options, message in {
        "--children payment": "may be used: payment=paid or payment=none",
        "--children payment=paid": "so give --as-of",
        "--children payment=amount --as-of reviewed": "must be a date or a timestamp",
        "--children paymnt=none": "did you mean payment",
        "--children stray=none": "give the link",
        "--children stray=none --join stray.code=customer.id": "cast one of them",
        "--children payment=none --windows 7d": "needs a table whose rows are dated",
        "--as-of id": "must be date or timestamp",
        "--as-of 2024-13-01": "not a date or a timestamp",
        "--valid payment=paid,paid": "needs --as-of",
        "--valid payment=paid,paid --as-of reviewed": "is not a dimension",
        f"{dated} --windows 3m": "is not a span",
        f"{dated} --windows 0d": "is not from 1 second",
        f"{dated} --exclude count(paymnt)": "did you mean count(payment)",
    }.items():
        assert message in refuse("train", *star, *options.split()), options
    with pytest.raises(stardt.InputError, match="cannot serve --children"):
        stardt.build_index(paying(bank), "stored")
    with pytest.raises(stardt.InputError, match="extract cannot serve"):
        grow(paying(bank)).extract(bank.star(), 1, into=f"{bank.schema}_out")
    with pytest.raises(stardt.InputError, match="trained without --as-of"):
        grow(bank.star("customer", "gone")).evaluate(bank.star(as_of="now()"))


def test_a_job_retrains_and_scores_at_its_own_moment(installed):
    db = installed
    db.run(
        """
        CREATE TABLE review (id int PRIMARY KEY, day date);
        CREATE TABLE customer (id int PRIMARY KEY, review_id int REFERENCES review, gone boolean);
        CREATE TABLE shop (id int PRIMARY KEY, size int);
        CREATE TABLE payment (customer_id int REFERENCES customer, paid date, shop_id int);
        INSERT INTO review VALUES (1, '2024-03-01'); INSERT INTO shop VALUES (1, 1);
        INSERT INTO customer SELECT i, 1, i % 2 = 0 FROM generate_series(1, 60) i;
        INSERT INTO payment SELECT id, '2024-02-20', 1 FROM customer WHERE NOT gone;
        INSERT INTO payment VALUES (2, current_date - 2, 1)
        """
    )
    train = {"table": "shop.customer", "target": "gone", "as_of": "review.day", "windows": "30d"}
    train |= {"children": {"payment": "paid"}, "join": "payment.shop_id = shop.id"}
    train |= {"features": "sum(payment.shop.size, last 30 days)"}
    spec = {"train": train, "predict": {"into": "shop.risk", "as_of": "now()"}}
    stardt.create_job(db.source, "churn", spec)
    stardt.run_job(db.source, "churn")
    assert stardt.run_job(db.source, "churn").comparison["candidate"]["accuracy"] == 1
    assert db.run("SELECT id FROM risk WHERE NOT prediction") == [(2,)]
    stardt.load("churn", db.source).predict(db.star(), view="then")
    assert db.run('SELECT count(*) FROM "then" WHERE prediction = (id % 2 = 0)') == [(60,)]

    stardt.create_job(db.source, "nightly", {"predict": {"model": "churn", **spec["predict"]}})
    db.run("CALL stardt.run_job('nightly')")
    db.run("ALTER TABLE shop DROP CONSTRAINT shop_pkey; INSERT INTO shop VALUES (1, 1)")
    with pytest.raises(stardt.StardtError, match="several rows with"):
        stardt.run_job(db.source, "nightly")


@needs_data
def test_on_berka_loans_with_a_second_account_user_are_all_good(db):
    load_shared(db, "berka")
    star = db.star("loan", "status IN ('A', 'C')", children="disp=none", as_of="loan.date")
    nodes = stardt.DecisionTree(criterion="entropy", max_depth=2).fit(star).nodes()
    [node] = (node for node in nodes if node["condition"] == "count(disp) > 1")
    assert (node["count_false"], node["count_true"]) == (0, 145)


def test_an_edited_model_cannot_smuggle_sql_or_undefined_summaries(duck):
    duck.table("t", "id int PRIMARY KEY, day date, y int", [(i, "2024-03-10", i) for i in (0, 1)])
    duck.table("c", "t_id int REFERENCES t (id), at_ date", [(1, "2024-01-01")])
    model = grow(duck.star("t", "y", children="c=at_", as_of="day + 1"))
    body = json.dumps(to_builtins(model.fitted))
    assert validated(json.loads(body), "it") == model.fitted
    for old, new, message in [
        ("day + 1", "day); DROP TABLE t; SELECT (1", "SQL expression"),
        ('"function": "count"', '"function": "pg_sleep"', "its role c is inconsistent"),
        ('"name": "count(c)"', '"name": "other"', r"does not define count\(c\)"),
        ('"path": []', '"path": [7]', "its role c is inconsistent"),
    ]:
        with pytest.raises(stardt.InputError, match=message):
            validated(json.loads(body.replace(old, new)), "it")


def test_a_filter_that_fools_the_planner_does_not_summarise_for_each_row(postgres):
    postgres.run(
        """
        CREATE TABLE t AS SELECT i AS id, i % 2 = 0 AS y FROM generate_series(1, 3000) i;
        CREATE TABLE c AS SELECT id AS t_id FROM t, generate_series(1, 5) WHERE y; ANALYZE t, c
        """
    )
    model = grow(postgres.star("t", "y", children="c=none", join="c.t_id = t.id", key="id"))
    model.predict(postgres.star(where="id % 1 = 0 AND id % 1 + 1 = 1"), view="scores")
    plan = "\n".join(line for (line,) in postgres.run("EXPLAIN ANALYZE SELECT * FROM scores"))
    assert re.search(r"Seq Scan on c .* loops=1\)", plan)
    assert "Nested Loop Left Join" not in plan

    postgres.run("CREATE VIEW v AS SELECT * FROM t WHERE id % 1 = 0 AND id % 1 + 1 = 1")
    seen = "SELECT current_setting('enable_nestloop') = 'off'"
    assert model.evaluate(postgres.star("v", where=f"({seen})")).rows == 3000


def test_a_child_may_be_dated_by_its_dimension(db):
    shop = Shop(6).load(db)
    joins = ["line.product_id = product.id", "line.order_id = orders.id"]
    options = {"key": "id", "join": joins, "as_of": "2024-01-07"}
    with pytest.raises(stardt.InputError, match=r"line=shipped or line=none$"):
        derived_values(db.star("product", children="line", **options))
    found = derived_values(db.star("product", children="line=orders.placed", **options))
    early = {row[0] for row in shop.rows["orders"] if row[2] and row[2] < START + timedelta(6)}
    sold = [product for order, _, product, _ in shop.rows["line"] if order in early]
    assert [found[i]["count(line)"] for i in range(5)] == list(map(sold.count, range(5)))
    assert "days_since_last(line)" in found[0]


def test_a_key_with_no_hash_is_not_joined_in_nested_loops(postgres):
    postgres.run("""
        CREATE TABLE t AS SELECT i::money AS id, i % 2 AS y FROM generate_series(1, 50000) AS s(i);
        CREATE TABLE c AS SELECT id AS t_id, DATE '2024-01-01' AS day FROM t WHERE y = 1""")
    with postgres.engine("-c statement_timeout=20s") as engine:  # which such a loop would pass
        options = {"schema": postgres.schema, "join": "c.t_id = t.id", "children": "c=day"}
        star = stardt.Star(engine, "t", "y", key="id", as_of="2024-02-01", **options)
        model = grow(star)
        assert model.nodes()[1]["feature"] is None
        assert model.evaluate(star).accuracy == 1
