"""The report and the drawings of a notebook, in a browser."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

import stardt
from stardt.log import printable
from stardt.report import page as pages
from tests.support.browser import chromium_tab, visiting
from tests.support.checks import grow
from tests.support.cli import refuse, succeed
from tests.support.database import quoted
from tests.support.samples import Sample, star_of
from tests.support.shop import load_shop

pytestmark = pytest.mark.kept_open
HOSTILE = [
    "</script><img src=x onerror=console.log(1)>",
    "<!--<script>",
    "\"'&amp;{{ 7 * 7 }}$&\\",
    "two\r\n  lines\u2028",
    "🌧 שלום \u202eright",
    "long" * 75,
]


@pytest.fixture(scope="module")
def tab():
    with chromium_tab() as started:
        yield started


@pytest.fixture
def visit(tab, tmp_path):
    with visiting(tab, tmp_path / "page.html") as opener:
        yield opener


def drawn(page):
    return page.locator("[role=treeitem]").evaluate_all("all => all.map(n => +n.dataset.node)")


def chosen(page):
    return int(page.get_attribute("[aria-selected=true]", "data-node"))


def queries(page):
    """The SQL that the page shows for each node."""
    page.click("#open-all")
    shown = page.locator("[role=treeitem]").evaluate_all("""cards => cards.map(card => {
        card.click();
        return [+card.dataset.node, document.getElementById("node-sql").textContent];
    })""")
    return dict(shown)


def table(page, selector):
    return page.locator(f"{selector} tr:has(td)").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_page_shows_the_star_the_tree_and_the_leaves(duck, visit):
    page = visit(grow(load_shop(duck)).show("html"))
    assert drawn(page) == [0, 1, 2, 3, 4]
    widths = page.locator("#tree path").evaluate_all(
        "all => all.map(p => +p.getAttribute('stroke-width'))"
    )
    assert [width / widths[0] for width in widths] == pytest.approx([1, 80 / 120, 1 / 3, 1 / 3])
    roles = [card.split("\n")[:2] for card in page.locator("#star .card").all_inner_texts()]
    assert roles[:3] == [["orders", "37.5%"], ["customers", "0.0%"], ["regions", "62.5%"]]
    assert [[row[0], *row[2:]] for row in table(page, "#leaves")] == [
        ["3", "40", "100.0%", "5.00\u00d7", "100.0%"],
        ["1", "120", "0.0%", "0.00\u00d7", "100.0%"],
        ["4", "40", "0.0%", "0.00\u00d7", "100.0%"],
    ]
    page.select_option("#lifted", "false")
    assert table(page, "#leaves")[0][2:] == ["120", "100.0%", "1.25\u00d7", "75.0%"]
    page.click("#leaves button:text-is('3')")
    assert chosen(page) == 3
    rule = page.locator("#node-rule li").all_inner_texts()
    assert rule == ["orders.kilos > 2.5", "regions.name = 'north'"]
    assert table(page, "#node-counts") == [["false", "0", "0.0%"], ["true", "40", "100.0%"]]
    page.click("#copy")
    page.wait_for_selector("#copy:text-is('Copied')")
    assert page.evaluate("navigator.clipboard.readText()") == page.text_content("#node-sql")
    assert "untested" in page.inner_text("#quality")


def test_a_large_star_only_names_its_unused_tables(duck, visit):
    duck.run("CREATE TABLE d AS SELECT i AS id, i % 2 AS x FROM range(4) s(i)")
    keys = ", ".join(f"i // {k + 1} % 4 AS k{k}" for k in range(9))
    duck.run(f"CREATE TABLE t AS SELECT {keys}, i % 2 = 0 AS y FROM range(100) s(i)")
    star = duck.star("t", "y", join=[f"r{k}: t.k{k} = d.id" for k in range(9)])
    page = visit(grow(star).show("html"))
    assert page.locator("#star .line:first-child bdi").all_inner_texts() == ["t", "r0"]
    assert page.locator("#unused li").all_text_contents() == [f"r{k}" for k in range(1, 9)]


def test_keys_move_open_and_zoom(duck, visit):
    page = visit(grow(load_shop(duck)).show("html"))
    page.focus("#zoom-in")
    page.keyboard.press("Tab")
    for key, node in [("Right", 1), ("Down", 2), ("Right", 3), ("Down", 4), ("Left", 2)]:
        page.keyboard.press(f"Arrow{key}")
        assert chosen(page) == node == int(page.get_attribute(":focus", "data-node"))
    page.keyboard.press("Enter")
    assert (drawn(page), page.get_attribute(":focus", "aria-expanded")) == ([0, 1, 2], "false")
    before = page.locator(":focus").bounding_box()["width"]
    page.keyboard.press("-")
    assert page.locator(":focus").bounding_box()["width"] == pytest.approx(before / 1.4, 0.01)
    page.click("[data-node='2'] .toggle")
    assert drawn(page) == [0, 1, 2, 3, 4]


def test_dark_mode_follows_the_system_until_the_button_is_pressed(duck, visit):
    page = visit(grow(load_shop(duck)).show("html"))
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light


@pytest.mark.parametrize("key", ["id", None])
def test_each_nodes_sql_selects_its_rows(db, visit, key):
    load_shop(db)
    db.run("""
        CREATE TABLE t AS SELECT id, customer_id, nullif(id % 7, 0) AS x, id % 4 AS w,
            CASE WHEN id % 11 > 0 THEN (id % 7 IN (0, 2, 5)) <> (id % 10 IN (1, 4)) END AS y
        FROM orders
    """)
    options = {"key": key, "weight": "w", "where": "t.id < 90 OR t.id > 110", "exclude": "t.id"}
    star = db.star("t", "y", join="t.customer_id = customers.id", **options)
    model = grow(star, holdout=0.2, max_leaves=9)
    page = visit(model.show("html"))
    counted = {node: len(db.run(query)) for node, query in queries(page).items()}
    assert counted == {node["node"]: node["rows"] for node in model.nodes()}
    page.check("#every")
    for node, query in queries(page).items():
        assert set(db.run(query)) == set(db.run(model.to_sql(node=node)))


def test_names_and_values_stay_text(db, visit):
    name, column = "</script><b>", "<!-- \"x\" & 'y'"
    rows = [(value, value) for value in HOSTILE] * 6
    db.table(name, f"{quoted(column)} text, y text", rows)
    star = db.star(quoted(name), "y", features=quoted(column))
    model = grow(star, algorithm="id3", holdout=0.3)
    page = visit(model.show("html"))
    labels = sorted(map(printable, HOSTILE))
    for place in ("#legend li", "#confusion [scope=col]", "#lifted option"):
        assert sorted(page.locator(place).all_text_contents()) == labels
    assert page.text_content("#features th") == f"{name}.{column}"
    assert page.locator("img, :not(#leaves td, .line) > b").count() == 0
    counted = {node: len(db.run(query)) for node, query in queries(page).items()}
    assert counted == {node["node"]: node["rows"] for node in model.nodes()}
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits_its_window(page)
    framed = visit(star._repr_html_()).frames[1]
    assert column in framed.text_content("#star .card")


def test_blank_classes_are_seen_and_a_hebrew_name_leaves_its_test_in_order(duck, visit):
    duck.table("t", '"גיל" integer, y text', [(1, ""), (7, " ")] * 3)
    page = visit(grow(duck.star("t", "y")).show("html"))
    assert page.locator("#legend li").all_text_contents() == ["''", "' '"]
    name, bound = page.locator("[data-node='1'] .heading").evaluate("""heading => {
        const [text, range] = [heading.firstChild, new Range()];
        return [2, text.length - 1].map(place => {
            range.setStart(text, place);
            range.setEnd(text, place + 1);
            return range.getBoundingClientRect().left;
        });
    }""")
    assert name < bound


def test_a_hold_out_gets_its_matrix_and_curves(duck, visit):
    Sample().load(duck)
    model = grow(star_of(duck, "two"), max_depth=3, holdout=0.3)
    page, result = visit(model.show("html")), model.evaluation
    cells = page.locator(".cell").evaluate_all("all => all.map(c => +c.firstChild.textContent)")
    assert cells == [rows for row in result.confusion for rows in row]
    points = page.locator("#roc .curve").evaluate("c => [...c.points].flatMap(p => [p.x, -p.y])")
    assert points == pytest.approx([200 * rate for pair in result.roc for rate in pair], abs=0.01)
    assert page.locator("#calibration circle").count() == len(result.calibration)


def test_a_hundred_classes_and_hundreds_of_nodes(duck, visit):
    duck.run(
        "CREATE TABLE t AS SELECT i % 250 AS x, 'c' || i % 250 % 100 AS y FROM range(2500) s(i)"
    )
    model = grow(duck.star("t", "y"), max_leaves=250, holdout=0.2)
    page = visit(model.show("html"))
    assert page.locator("#legend li").all_inner_texts()[12:] == ["88 others"]
    cells = page.locator(".cell").evaluate_all("all => all.map(c => +c.firstChild.textContent)")
    assert (len(cells), sum(cells)) == (13 * 13, model.evaluation.rows)
    assert len(drawn(page)) < 20
    assert page.locator("#confusion .scrolls").evaluate("m => m.scrollWidth <= m.clientWidth")
    page.click("#open-all")
    assert drawn(page) == list(range(499))
    page.click("#more-leaves")
    assert len(table(page, "#leaves")) == 250


def test_regression_and_a_single_leaf(duck, visit):
    Sample().load(duck)
    model = grow(star_of(duck, "number"), max_depth=2, holdout=0.2)
    page = visit(model.show("html"))
    leaves = sorted((n for n in model.nodes() if not n["feature"]), key=lambda n: -n["prediction"])
    assert [int(row[0]) for row in table(page, "#leaves")] == [leaf["node"] for leaf in leaves]
    assert table(page, "#errors")[1][2] == f"{model.evaluation.rmse:.6g}"
    assert drawn(visit(model.show("html", node=4))) == [4, 5, 6]
    for target in ("number", "two"):
        page = visit(grow(star_of(duck, target, where="id = 1")).show("html"))
        assert drawn(page) == [0]
        assert "NaN" not in page.inner_text("#tree") + page.inner_text("#leaves")


@pytest.mark.parametrize(
    ("learner", "target"), [("RandomForest", "two"), ("GradientBoosting", "three")]
)
def test_an_ensemble_has_a_picker(duck, visit, learner, target):
    Sample().load(duck)
    model = getattr(stardt, learner)(trees=2, max_depth=2).fit(star_of(duck, target))
    page = visit(model.show("html"))
    assert [row[0] for row in table(page, "#features")] == list(model.importances)
    assert page.locator("#picker option").count() == len(model.fitted.trees)
    page.select_option("#picker", index=1)
    assert page.input_value("#lifted") == model.classes[1]
    headings = page.locator("#tree .heading").all_text_contents()
    assert headings[1:] == [node["condition"] for node in model.nodes(tree=1)[1:]]
    assert set(duck.run(queries(page)[2])) == set(duck.run(model.to_sql(node=2, tree=1)))


def test_a_large_forest_is_cut_and_says_so(duck, visit):
    Sample().load(duck)
    few = stardt.RandomForest(trees=2, max_depth=6).fit(star_of(duck, "three")).fitted
    model = stardt.Model(replace(few, trees=few.trees * 260))
    page = visit(html := model.show("html"))
    assert len(html) < 3_000_000
    assert page.locator("#picker option").count() == pages.REPORT.most_trees
    assert "lacks the last 20 trees" in page.inner_text("main")
    assert "the 25 largest" in page.inner_text("#cut")
    assert len(queries(visit(model.show("html", tree=519)))) == len(few.trees[1].nodes)


def test_long_lists_are_whole_in_sql_until_the_page_is_full(duck, visit, monkeypatch):
    duck.run("CREATE TABLE t AS SELECT 'v' || i % 1000 AS x, i % 2 = 0 AS y FROM range(4000) s(i)")
    monkeypatch.setattr("stardt.report.rules.ROOM_FOR_LONG_LISTS", 5000)
    page = visit(grow(duck.star("t", "y")).show("html"))
    shown = queries(page)
    assert len(duck.run(shown[1])) == 2000
    assert shown[2] == "stardt show MODEL --format sql --node 2"
    assert (brief := page.inner_text("#node-rule")).endswith(" more)")
    page.click("#node-rule summary")
    assert len(page.inner_text("#node-rule div")) > 4 * len(brief)


def test_drawings_in_one_notebook_keep_apart(duck, visit):
    star = load_shop(duck)
    outputs = [grow(star), grow(star, max_depth=1), star]
    _, deep, shallow, tables = visit("".join(x._repr_html_() for x in outputs)).frames
    expect(deep.locator("[data-node='0']")).to_be_in_viewport(ratio=0.99)
    deep.click("[data-node='2']")
    assert (drawn(shallow), chosen(shallow), chosen(deep)) == ([0, 1, 2], 0, 2)
    assert "customers.region_id = regions.id" in tables.inner_text("#star")
    assert duck.star()._repr_html_() is None


def test_the_star_of_one_file_needs_no_table(tmp_path, visit):
    (path := tmp_path / "days.csv").write_text("wind,y\n1,a\n2,b\n")
    framed = visit(stardt.Star(path, target="y")._repr_html_()).frames[1]
    assert "wind" in framed.inner_text("#star")


def test_a_childs_summaries_are_drawn_and_joined(db, visit):
    db.run("""
        CREATE TABLE people (id integer PRIMARY KEY, asked date, y boolean);
        INSERT INTO people
        SELECT i, DATE '2024-02-01', i % 4 > 1 FROM generate_series(0, 39) AS s(i);
        CREATE TABLE calls (person integer REFERENCES people (id), day date);
        INSERT INTO calls SELECT id, DATE '2024-01-01' + 20 * k::integer
        FROM people, generate_series(0, 3) AS s(k) WHERE y OR k > 0;
    """)
    star = db.star("people", "y", as_of="asked", children="calls=day")
    page = visit(grow(star).show("html"))
    assert "100.0%" in page.inner_text("#star .card:has-text('calls.person')")
    counted = {node: len(db.run(query)) for node, query in queries(page).items()}
    assert counted == {0: 40, 1: 20, 2: 20}
    assert "calls.person" in visit(star._repr_html_()).frames[1].inner_text("#star")


def test_train_writes_the_page_that_show_prints_with_no_word_of_the_source(db, tmp_path):
    load_shop(db)
    model, report = tmp_path / "m.json", tmp_path / "r.html"
    train = ["train", db.source, "--table", f"{db.schema}.orders", "--target", "late"]
    assert str(report) in succeed(*train, "--out", model, "--report", report).stdout
    assert succeed("show", model, "--format", "html").stdout == f"{report.read_text('utf-8')}\n"
    assert str(db.source).rpartition("@")[2] not in report.read_text("utf-8")
    (spec := tmp_path / "s.toml").write_text(f"report = '{tmp_path / 'other.html'}'")
    succeed(*train, "--spec", spec)
    assert (tmp_path / "other.html").read_bytes() == report.read_bytes()
    assert "the same file" in refuse(*train, "--out", model, "--report", model)
    assert "no folder" in refuse(*train, "--report", tmp_path / "none" / "r.html")
