"""That the moment holds: against late keys and timeless targets, and in views and jobs."""

import re

import pytest

import stardt
from stardt.engines.base import Access
from stardt.star.resolve import resolve
from tests.support.checks import grow, is_pure
from tests.support.histories import derived_values

pytestmark = pytest.mark.kept_open


def test_a_row_with_only_a_date_is_not_seen_until_its_day_is_over(db):
    days = ["2024-03-09", "2024-03-10"]
    moments = ["2024-03-10 09:00", "2024-03-11 00:00"]
    rows = [(i, moment, days[1]) for i, moment in enumerate(moments)]
    db.table("t", "id int PRIMARY KEY, at_ timestamp, closed date", rows)
    db.table("c", "t_id int, day date, ended date", [(i, d, days[1]) for i in (0, 1) for d in days])
    found = derived_values(
        db.star("t", key="id", join="c.t_id=t.id", children="c=day", as_of="at_")
    )
    names = ["count(c)", "days_since_last(c)", "count(c.ended is missing)", "days_since(t.closed)"]
    assert [found[0][name] for name in names] == [1, 1.375, 1, None]
    assert [found[1][name] for name in names] == [2, 1, 0, 1]


def test_a_calendar_does_not_tell_of_a_later_date(db):
    db.run(
        """
        CREATE TABLE calendar (day date PRIMARY KEY, month int);
        CREATE TABLE t (id int PRIMARY KEY, seen date REFERENCES calendar (day),
            closed date REFERENCES calendar (day));
        CREATE TABLE c (t_id int REFERENCES t (id), placed date REFERENCES calendar (day),
            returned date REFERENCES calendar (day));
        INSERT INTO calendar VALUES ('2024-01-01', 1), ('2024-02-01', 2), ('2024-03-01', 3);
        INSERT INTO t VALUES (1, '2024-02-01', '2024-03-01');
        INSERT INTO c VALUES (1, '2024-01-01', '2024-03-01')
        """
    )

    def months(**options):
        found = derived_values(db.star("t", children="c=placed", as_of="seen", **options))[1]
        return {name: x for name, x in found.items() if name.endswith("month") or "max" in name}

    assert months() == {"seen.month": 2, "max(c.placed.month)": 1}
    assert months(include="closed") == months() | {"closed.month": 3}


def test_nor_does_one_whose_key_is_a_number(duck):
    duck.run(
        """
        CREATE TABLE calendar (id int PRIMARY KEY, day date, month int);
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE TABLE c (t_id int REFERENCES t (id), placed_date_key int REFERENCES calendar (id),
            ShipDateKey int REFERENCES calendar (id));
        INSERT INTO calendar VALUES (20240101, '2024-01-01', 1), (20240301, '2024-03-01', 3);
        INSERT INTO t VALUES (1); INSERT INTO c VALUES (1, 20240101, 20240301)
        """
    )
    found = derived_values(duck.star("t", children="c=placed_date_key.day", as_of="2024-02-01"))[1]
    assert [x for name, x in found.items() if name.startswith("max") and "month" in name] == [1]


DAYS = (
    "(SELECT i, DATE '2024-01-01' + CAST(i AS int) AS d FROM generate_series(0, 99) AS s(i)) days"
)
YEAR, MONTH = "CAST(extract(year FROM d) AS int)", "CAST(extract(month FROM d) AS int)"
DAY = "CAST(extract(day FROM d) AS int)"
DIMENSIONS = {
    "serial": f"i AS id, d FROM {DAYS}",
    "hashed": f"i * 37 % 101 AS id, d FROM {DAYS} WHERE i % 7 < 5",
    "sparse": f"i AS id, d, {MONTH} AS m FROM {DAYS} WHERE i IN (1, 2, 40, 47, 90)",
    "spelled": f"{YEAR} * 10000 + {MONTH} * 100 + {DAY} AS id FROM {DAYS}",
    "texts": f"CAST(d AS text) AS id FROM {DAYS}",
    "written": f"i * 37 % 101 AS id, CAST(d AS text) AS d FROM {DAYS}",
    "parts": f"i AS id, {YEAR} AS y, {MONTH} AS m, {DAY} AS n FROM {DAYS}",
    "film": f"i AS id, DATE '1990-01-01' + CAST(i * i * i % 9973 AS int) AS d FROM {DAYS}",
}


def test_a_calendar_is_known_by_its_rows_whatever_its_key_is_called(db):
    for name, rows in DIMENSIONS.items():
        db.run(f"CREATE TABLE {name} AS SELECT 1 AS flag, {rows}")
    keys = (f"(SELECT max(id) FROM {name}) AS to_{name}" for name in DIMENSIONS)
    db.run(
        f"""
        CREATE TABLE t AS SELECT 1 AS id, 20240301 AS closed;
        CREATE TABLE c AS SELECT 1 AS t_id, DATE '2024-01-01' AS placed, 20240301 AS paid,
            '2024-03-01 10:00' || '' AS sent, {", ".join(keys)}
        """
    )
    join = ["c.t_id = t.id", *(f"c.to_{name} = {name}.id" for name in DIMENSIONS)]
    options = {"key": "id", "join": join, "children": "c=placed", "as_of": "2024-02-01"}

    def read(**more):
        found = derived_values(db.star("t", **options, **more))[1]
        return {word for name in found for word in re.findall(r"\b[ct]\.(\w+)", name)}

    assert read() == {"film", "to_film"}
    assert read(include="serial,paid") == {"film", "to_film", "serial", "to_serial", "paid"}


@pytest.fixture
def shop(duck):
    duck.run(
        """
        CREATE TABLE t (id int PRIMARY KEY, size int); INSERT INTO t VALUES (1, 1);
        CREATE TABLE orders (id int PRIMARY KEY, t_id int REFERENCES t (id), placed date);
        CREATE TABLE refund (order_id int REFERENCES orders (id), paid date)
        """
    )
    return duck


@pytest.mark.parametrize(
    ("test", "summarised"),
    [("true", False), ("o.placed >= '2024-01-01'", True), ("r.paid >= '2024-01-01'", True)],
)
def test_a_target_that_counts_a_childs_past_does_not_get_its_summaries(shop, test, summarised):
    target = (
        f"(SELECT count(*) FROM {shop.schema}.orders o LEFT JOIN {shop.schema}.refund r "
        f"ON r.order_id = o.id WHERE o.t_id = t.id AND {test})"
    )
    star = shop.star("t", target, children=["orders=placed", "refund=paid"], as_of="2024-01-01")
    assert ("count(orders)" in derived_values(star)[1]) == summarised


def test_no_version_need_have_ended_in_a_file(tmp_path):
    (tmp_path / "plan.csv").write_text("id,fee,since,till\n1,5,2024-01-01,\n2,9,2024-01-01,\n")
    (tmp_path / "bill.csv").write_text("plan_id,day,y\n1,2024-02-01,a\n2,2024-02-01,b\n")
    options = {"join": "bill.plan_id = plan.id", "valid": "plan=since,till", "as_of": "day"}
    model = grow(star := stardt.Star(tmp_path, "bill", "y", **options))
    assert is_pure(model)
    assert model.evaluate(star).accuracy == 1


def test_a_version_may_end_on_its_last_day(db):
    versions = [("2024-01-01", "2024-01-31"), ("2024-02-01", "2024-02-01"), ("2024-02-02", None)]
    db.table(
        "plan",
        "id int, fee int, since date, till date",
        [(1, i, *v) for i, v in enumerate(versions)],
    )
    moments = ["2024-01-31 23:00", "2024-02-01 00:00", "2024-02-02 00:00"]
    db.table(
        "bill",
        "id int PRIMARY KEY, plan_id int, at_ timestamp",
        [(i, 1, at) for i, at in enumerate(moments)],
    )
    star = db.star(
        "bill", key="id", join="bill.plan_id = plan.id", valid="plan=since,till", as_of="at_"
    )
    assert {i: own["plan.fee"] for i, own in derived_values(star).items()} == {0: 0, 1: 1, 2: 2}


def test_inspect_offers_a_file_whose_column_names_the_root(tmp_path):
    (tmp_path / "member.csv").write_text("id,gone\n1,a\n2,b\n")
    (tmp_path / "visit.csv").write_text("id,member_id,day\n1,1,2024-01-01\n2,1,2024-01-02\n")
    (tmp_path / "other.csv").write_text("id,size\n1,1\n")
    [offer] = stardt.Star(tmp_path, "member", "gone").inspect().children
    assert offer.choices == "visit=day or visit=none"
    assert offer.join == "visit.member_id = member.id"


@pytest.fixture
def members(installed):
    """Members leave if their plan is dear or they have never paid."""
    installed.run(
        """
        CREATE TABLE plan AS SELECT i AS id, i AS fee, DATE '2020-01-01' AS since,
            NULL::date AS till FROM generate_series(0, 1) i;
        CREATE TABLE member AS SELECT i AS id, i % 2 AS plan_id, DATE '2024-01-01' AS day,
            i % 2 = 1 OR i % 3 = 0 AS gone FROM generate_series(1, 60) i;
        CREATE TABLE paid AS SELECT id AS member_id, day - 1 AS day FROM member WHERE id % 3 > 0
        """
    )
    return installed


def register(db, as_of):
    options = {"join": ["member.plan_id = plan.id", "paid.member_id = member.id"], "key": "id"}
    options |= {"children": "paid=day", "valid": "plan=since,till", "features": "fee,count(paid)"}
    star = db.star("member", "gone", as_of=as_of, **options)
    return stardt.DecisionTree(prune="none").fit(star, name="churn")


def test_no_view_or_job_stays_at_the_date_of_training(members):
    db, job = members, {"model": "churn", "into": "shop.risk"}
    register(db, "day")
    stardt.promote_model(db.source, "churn")
    stardt.create_job(db.source, "early", {"predict": job})
    fixed = register(db, "2024-01-01")
    stardt.promote_model(db.source, "churn")
    with pytest.raises(stardt.StardtError, match="churn@2 was trained as of one date"):
        stardt.run_job(db.source, "early")
    for lasting in (
        lambda: fixed.predict(db.star(), view="v"),
        lambda: stardt.load("churn", db.source).predict(db.star(), view="v"),
        lambda: stardt.create_job(db.source, "late", {"predict": job}),
    ):
        with pytest.raises(stardt.InputError, match=r"trained as of TIMESTAMP '2024-01-01.*now"):
            lasting()
    stardt.create_job(db.source, "late", {"predict": job | {"as_of": "now()"}})
    assert stardt.run_job(db.source, "late").rows == 60


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("UPDATE plan SET till = '2023-01-01'", r"100% of the rows find no match .*plan"),
        ("TRUNCATE paid", r'paid"? has no rows'),
    ],
)
def test_a_table_that_is_not_loaded_stops_scoring(members, loss, message):
    db, model = members, register(members, "day")
    stardt.promote_model(db.source, "churn")
    stardt.create_job(db.source, "nightly", {"predict": {"model": "churn", "into": "shop.risk"}})
    assert stardt.run_job(db.source, "nightly").rows == 60
    db.run(loss)
    with pytest.raises(stardt.StardtError, match=message):
        stardt.run_job(db.source, "nightly")
    with pytest.raises(stardt.InputError, match=message):
        model.evaluate(db.star())
    assert model.evaluate(db.star(), allow_orphans=True).rows == 60


def test_a_spelled_date_is_left_out_however_few_rows_have_one(db):
    spelled = {
        "zeros": "CASE WHEN i % 10 = 0 THEN 20240301 + i % 20 ELSE 0 END",
        "nevers": "CASE WHEN i > 2400 THEN 20240301 ELSE 99991231 END",
        "blanks": "CASE WHEN i % 10 = 0 THEN '2024-03-01' ELSE '' END",
        "lately": "CASE WHEN i > 2400 THEN 20240301 END",
        "exact": "CAST(20240301 + i % 20 AS numeric(10, 2))",
        "floats": "CAST(20240301 + i % 20 AS float8)",
    }
    others = {"price": "CAST(200000 + i AS float8)", "cents": "20240301.5", "nought": "0"}
    others["fine"] = "CAST(i / 7e3 AS numeric(38, 30))"
    listed = ", ".join(f"{value} AS {name}" for name, value in (spelled | others).items())
    db.run(f"CREATE TABLE t AS SELECT i AS id, {listed} FROM generate_series(1, 2500) AS s(i)")
    star = db.star("t", key="id", as_of="2024-02-01")
    with star.session(Access.READ) as engine:
        assert {c.column for c in resolve(engine, star.spec).selection.candidates} == {*others}


def test_a_dimension_with_dates_of_its_own_is_kept_and_its_later_dates_are_not(db):
    born = "CAST(DATE '1950-01-01' + CAST(i * i * i % 19973 AS int) AS text)"
    db.run(f"""
        CREATE TABLE t AS SELECT 1 AS id, 7 AS d_id;
        CREATE TABLE d AS SELECT i AS id, i % 3 AS size, {born} AS born, d AS placed,
            20240301 + i % 20 AS paid FROM {DAYS};
        CREATE TABLE e AS SELECT id, size, born FROM {db.schema}.d""")
    for join, as_of in [("t.d_id = d.id", "d.placed"), ("d: t.d_id = e.id", "2024-02-01")]:
        star = db.star("t", key="id", join=join, as_of=as_of)
        with star.session(Access.READ) as engine:
            assert {c.column for c in resolve(engine, star.spec).selection.candidates} == {"size"}


def test_a_version_that_ends_later_than_the_others_is_refused(duck):
    days = [(1, 10), (11, 20), (21, 25), (25, 28)]
    rows = [(1, i, *(f"2024-01-{day:02}" for day in ends)) for i, ends in enumerate(days)]
    duck.table("plan", "id int, fee int, since date, till date", rows)
    duck.run("CREATE TABLE bill AS SELECT 1 AS plan_id, DATE '2024-01-10' AS at_, 1 AS y")
    options = {"join": "bill.plan_id = plan.id", "valid": "plan=since,till", "as_of": "at_"}
    with pytest.raises(stardt.InputError, match=r"id = '1'.* in force at the same time"):
        stardt.DecisionTree().fit(duck.star("bill", "y", **options))
