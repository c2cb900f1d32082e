"""CSV and Parquet files as sources."""

import csv
import gzip
import io
import random
import re
from datetime import date, timedelta

import duckdb
import pytest

import stardt
from stardt.engines import connect
from stardt.engines.base import Access
from stardt.sql import everything, select
from tests.support.cli import refuse, succeed

HEADER = ["day", "city", "zip", "amount", "items", "member", "y"]
TYPES = "day date, city text, zip text, amount {}, items {}, member boolean, y text"


def sales(rows=120, seed=1):
    draw = random.Random(seed)
    for _ in range(rows):
        day = date(2024, 1, 1) + timedelta(draw.randrange(200))
        city = draw.choice(["Zürich", "€ Town", "O'Fallon, MO", "#1", "NA"])
        code, amount = draw.choice(["01234", "90210"]), draw.randrange(-50_000, 300_000) / 100
        items, member = draw.choice([None, *range(0, 5000, 499)]), draw.random() < 0.5
        flips = [day.month > 4, city == "Zürich" and member, amount > 2000, code == "01234"]
        yield [
            day,
            city,
            code,
            amount,
            items,
            member,
            ["no", "yes"][(sum(flips) + (not items)) % 2],
        ]


def as_text(rows=None, separator=",", header=HEADER, quoting=csv.QUOTE_MINIMAL, **spellings):
    writer = csv.writer(
        out := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator="\n"
    )
    writer.writerow(header)
    for row in sales() if rows is None else rows:
        writer.writerow(spellings.get(n, lambda v: v)(v) for n, v in zip(header, row, strict=True))
    return out.getvalue()


def saved(folder, content, name="sales.csv"):
    (path := folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def table_of(path):
    """The columns' types, and the rows."""
    with connect(path, Access.READ) as engine:
        [table] = engine.catalog.describe(engine.catalog.tables).values()
        rows = engine.rows(select([everything()], table.name.sql()))
    return {c.name: c.declared for c in table.columns.values()}, list(map(list, rows))


def fit(source, **options):
    return stardt.DecisionTree(prune="none").fit(stardt.Star(source, target="y", **options))


def scores(model, source, **options):
    return model.predict(stardt.Star(source, **options), frame="arrow").to_pydict()


def continental(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,")) if number is not None else ""


CLEAN = as_text()
LINES = CLEAN.splitlines(keepends=True)
SAME_TABLE = {
    "clean": CLEAN,
    **{f"separator {s!r}": as_text(separator=s) for s in ";\t|"},
    **{e: CLEAN.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 7),
    "decomposed accents": CLEAN.replace("ü", "u\N{COMBINING DIAERESIS}"),
    "all quoted": as_text(quoting=csv.QUOTE_ALL),
    "padded": as_text(separator=";").replace(";", "  ; "),
    "empty rows": "".join(["\n", *LINES[:5], "\n   \n,,,,,,\n,,\n", *LINES[5:], "\n\x1a"]),
    "joined end to end": "".join([*LINES[:5], "\ufeff", LINES[0], *LINES[5:]]),
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "title": "Sales, by day\n\n" + as_text(separator=";", amount=continental),
    "padded title": "Sales,,,,,,\nExported,2024-08-01,,,,,\n,,,,,,\n" + CLEAN,
    "sep line": "sep=:\r\n" + as_text(separator=":"),
    "decimal commas": as_text(separator=";", amount=continental, items=continental),
    "thousands": as_text(amount="{:,}".format, items=lambda n: n if n is None else f"{n:,}"),
    "spaced thousands": as_text(amount=lambda n: f"{n:_}".replace("_", "\xa0")),
    "exponents": as_text(amount="{:e}".format),
    "whole floats": as_text(items=lambda n: n if n is None else float(n)),
    **{
        word: as_text(items=lambda n, w=word: w if n is None else n) for word in ("NA", "null", "-")
    },
    **{
        form: as_text(day=lambda day, form=form: day.strftime(form))
        for form in (
            *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d"),
            *("%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%A, %B %d, %Y"),
        )
    },
}


@pytest.mark.parametrize("way", SAME_TABLE)
def test_an_ordinary_file_gives_the_clean_files_table(tmp_path, way):
    types, rows = table_of(saved(tmp_path, SAME_TABLE[way]))
    kinds = ["DATE", "VARCHAR", "VARCHAR", "DOUBLE", "BIGINT", "BOOLEAN", "VARCHAR"]
    assert types == dict(zip(HEADER, kinds, strict=True))
    assert rows == list(sales())


@pytest.mark.parametrize(
    ("cells", "declared", "values"),
    [
        ([2**63, 2**63 + 1], "HUGEINT", [2**63, 2**63 + 1]),
        ([10**40, 7], "VARCHAR", [10**40, 7]),
        ([f"1.{'0' * 24}1", "-12.5"], "DECIMAL(27,25)", [f"1.{'0' * 24}1", f"-12.5{'0' * 24}"]),
        ([0.1 + 0.2, "-inf", "NaN"], "DOUBLE", [0.1 + 0.2, "-inf", None]),
        ([*[1] * 60_000, 1.5], "DOUBLE", [1.0, 1.0, 1.5]),
        ([*[1] * 60_000, "007"], "VARCHAR", [1, 1, "007"]),
        ([*[""] * 60_000, 5], "BIGINT", [None, None, 5]),
        (["3:04 PM"], "TIME", ["15:04:00"]),
        (["\\N", "a"], "VARCHAR", [None, "a"]),
        (["13/01/39", "13/01/69"], "DATE", ["2039-01-13", "1969-01-13"]),
        (["03JAN2024"], "DATE", ["2024-01-03"]),
        (["yes", "no"], "VARCHAR", ["yes", "no"]),
        (['""', "", "NULL", "a"], "VARCHAR", [None, "NULL", "a"]),
        (["a", '""', "0x1F"], "VARCHAR", ["a", "", "0x1F"]),
        (
            ["2024-01-02", "2024-01-02T03:04"],
            "TIMESTAMP",
            ["2024-01-02 00:00:00", "2024-01-02 03:04:00"],
        ),
        (["1/13/2024 3:04 PM"], "TIMESTAMP", ["2024-01-13 15:04:00"]),
    ],
)
def test_a_columns_type_holds_all_its_values(tmp_path, cells, declared, values):
    types, rows = table_of(saved(tmp_path, "x,n\n" + "".join(f"{cell},1\n" for cell in cells)))
    assert (types["x"], len(rows)) == (declared, len(cells))
    assert [repr(x is None) + str(x) for x, _ in rows[-3:]] == [
        repr(v is None) + str(v) for v in values
    ]


def with_row(line):
    return "".join([*LINES[:9], line + "\n", *LINES[9:]])


REFUSED = {
    "is empty": "\n",
    "no header": "".join(LINES[1:]),
    'no header, since line 1 holds the value "a"': "a,yes\nb,no\na,yes\n",
    "line 10 of sales.csv has fewer cells": with_row("2024-01-01,Bern"),
    "line 10 of sales.csv has more cells": with_row("2024-01-01,Bern,1,2,5,3,true,no"),
    "line 10 of sales.csv has a stray quote": with_row('2024-01-01,"Be"rn,1,2,3,true,no'),
    "has 21, the sum": "x,y\n" + "".join(f"a,{n}\n" for n in range(7)) + ",21\n",
    "stray quote that runs over whole rows": 'x\ty\n1\t"big\n2\tsmall\n3\t12"\n4\tz\n',
    '"13/01/40" has no clear century': "x,y\n" + "".join(f"13/01/{n},a\n" for n in range(30, 99)),
    "is not text": b"PK\x03\x04\x14\0\0\0",
    "seems to hold totals": CLEAN + ",Total,,123.5,77,,\n",
    '"amount" of sales.csv .* "#DIV/0!"': with_row("2024-01-01,Bern,1,#DIV/0!,3,true,no"),
    '"day" of sales.csv .* "2024-02-31"': with_row("2024-02-31,Bern,1,2,3,true,no"),
    '"x" of sales.csv .* "ten"': "x,y\n" + "1,a\n" * 40_000 + "ten,b\n",
    '"amount" of sales.csv .* kg"': as_text(amount="{} kg".format),
    "the day first or the month first": "x,y\n01/02/2024,a\n03/04/2024,b\n",
    "a decimal point or a decimal comma": "x;y\n1.234;a\n999;b\n",
    "not UTF-8": b"x,y\n\x81\xff,a\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_unclear_file_is_refused_with_its_cause(tmp_path, cause):
    assert re.search(cause, refuse("train", saved(tmp_path, REFUSED[cause]), "--target", "y"))


def test_an_unclear_column_matters_only_if_it_is_used_as_it_stands(tmp_path):
    path = saved(tmp_path, "x,z,y\n" + "1,1,a\n2,1,a\n" * 10 + "3+,2,b\n")
    assert fit(path, exclude="x").importances == {"sales.z": 1}
    model = fit(path, categorical="x", exclude="z")
    assert scores(model, path)["prediction"][-2:] == ["a", "b"]
    with pytest.raises(stardt.InputError, match=r"3\+"):
        fit(path, exclude="x", where="x > 1")


def test_a_filter_matches_however_its_accents_are_stored(tmp_path):
    city = "Zu\N{COMBINING DIAERESIS}rich"
    model = fit(saved(tmp_path, f"city,y\n{city},a\nZürich,a\nBern,b\n"), where=f"city = '{city}'")
    assert model.fitted.rows == 2


def test_one_column_shows_how_another_spells_its_dates(tmp_path):
    _, rows = table_of(saved(tmp_path, "a,b\n01/02/2024,01/13/2024\n"))
    assert rows == [[date(2024, 1, 2), date(2024, 1, 13)]]


def test_blank_and_repeated_names_are_told_apart(tmp_path, caplog):
    types, _ = table_of(saved(tmp_path, ",a,A,,rowid,2024\n0,1,2,3,4,5\n"))
    assert list(types) == ["row_id", "a", "A_3", "column_4", "rowid", "2024"]
    assert 'column 3 repeats the name "A"' in caplog.text


def test_a_file_from_r_quotes_its_text_so_a_bare_na_is_missing(tmp_path):
    _, rows = table_of(saved(tmp_path, '"","country"\n"1","NA"\n"2",NA\n'))
    assert rows == [[1, "NA"], [2, None]]


def test_rs_write_table_has_no_heading_over_its_row_names(tmp_path):
    types, rows = table_of(saved(tmp_path, '"x"\t"y"\n"1"\t5\tNA\n"2"\t6\t"a\nb\tc\td\te"\n'))
    assert (list(types), rows) == (["row_id", "x", "y"], [[1, 5, None], [2, 6, "a\nb\tc\td\te"]])


def test_years_may_be_the_names_of_columns(tmp_path):
    types, _ = table_of(saved(tmp_path, "land,1990,2000,2015\nA,1,2,3\nB,4,5,6\n"))
    assert list(types) == ["land", "1990", "2000", "2015"]
    assert table_of(saved(tmp_path, "0,1,2\n0,1,2\n3,4,5\n"))[1] == [[0, 1, 2], [3, 4, 5]]


def test_the_index_that_pandas_saves_is_no_feature(tmp_path):
    rows = "".join(f"{n},{n},{n % 2},{n > 5}\n" for n in range(12))
    path = saved(tmp_path, f"Unnamed: 0,__index_level_0__,x,y\n{rows}")
    assert list(stardt.Star(path, target="y").inspect().root.features) == ["x"]


def test_a_header_with_few_names_is_no_title(tmp_path):
    assert table_of(saved(tmp_path, "a,b,,,\n" + "5,2,7,1,1\n" * 2))[1] == [[5, 2, 7, 1, 1]] * 2


def test_codes_that_are_often_numbers_are_text_and_that_is_said(tmp_path, caplog):
    rows = "".join(f"{['2', '4', '5more'][n % 3]},10.0.{n}.1\n" for n in range(30))
    assert fit(saved(tmp_path, f"y,host\n{rows}")).classes == ["2", "4", "5more"]
    assert 'y is read as text, since it holds "5more"' in caplog.text


def as_parquet(path, name, columns="*"):
    with duckdb.connect() as connection:
        rows = f"read_csv('{path}', types = {{y: 'text'}})"
        connection.sql(f"SELECT {columns} FROM {rows}").write_parquet(str(path.with_name(name)))
    return path.with_name(name)


def test_every_kind_of_file_gives_the_tree_of_the_table(tmp_path, duck):
    duck.table("sales", TYPES.format("float8", "bigint"), sales())
    wanted = stardt.DecisionTree(prune="none").fit(duck.star("sales", "y")).show("nodes")
    folder = tmp_path / "a [1]*"
    folder.mkdir()
    (decoy := tmp_path / "a 1").mkdir()
    as_parquet(saved(decoy, as_text(sales(9, seed=2))), "sales.parquet")
    parquet = as_parquet(saved(tmp_path, CLEAN), "sales.parquet")
    for path in (
        saved(folder, as_text(separator="\t"), "sales.TSV"),
        saved(folder, gzip.compress(CLEAN.encode()), "sales.csv.gz"),
        parquet.rename(folder / "sales.parquet"),
    ):
        assert fit(path).show("nodes") == wanted
    assert "the same table" in refuse("inspect", folder)


@pytest.mark.parametrize("learner", [[], ["--algorithm", "boost", "--trees", 2]])
def test_predict_keeps_every_column_and_the_order_of_the_rows(tmp_path, learner):
    model, out = tmp_path / "model.json", tmp_path / "scores.csv"
    succeed("train", saved(tmp_path, CLEAN), "--target", "y", "--out", model, *learner)
    rows = "".join(f"{n},{LINES[1 + n % 120]}" for n in range(125_000 if not learner else 500))
    path = saved(tmp_path, f"n,{LINES[0]}{rows}", "later.csv")
    for source in (path, as_parquet(path, "later.parquet")):
        succeed("predict", source, model, "--out", out)
        header, *lines = out.read_text("utf-8").splitlines()
        assert header.startswith(f"n,{LINES[0].strip()},prediction,")
        assert [line.split(",")[0] for line in lines] == list(map(str, range(rows.count("\n"))))


def test_predict_copies_cells_as_they_are_written(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    cells = ["+4412345", "1.10", "2024-01-01T00:30+01:00", "31/01/24", "NA", "TRUE", "1"]
    header = [long := "phone" * 20, "version", "at", "day", "leaf", "y", "shop"]
    saved(folder, as_text([cells, [*cells[:4], "5", "FALSE", "2"]], header=header))
    saved(folder, "id,version\n1,2.50\n2,3\n", "shops.csv")
    model = fit(folder, table="sales", join="sales.shop = shops.id", features="shops.version")
    for keep, wanted in (
        (None, cells),
        ("day,shops.version,version", ["31/01/24", "2.50", "1.10"]),
    ):
        model.predict(stardt.Star(folder), out=tmp_path / "scores.csv", keep=keep)
        top, first, _ = (tmp_path / "scores.csv").read_text("utf-8").splitlines()
        assert top.startswith("day,version,version_2,prediction" if keep else f"{long},version,")
        assert first.split(",")[:-3] == [*wanted, "true"]


@pytest.mark.parametrize(
    "subquery", ["SELECT * FROM VIP", "WITH v AS (FROM vip, range(1)) SELECT id FROM v"]
)
def test_a_subquery_reads_another_file_of_the_folder(tmp_path, subquery):
    saved(tmp_path, "x\n1\n2\n3\n4\n")
    saved(tmp_path, "id\n1\n2\n", "vip.csv")
    star = stardt.Star(tmp_path, "sales", f"x IN ({subquery})", where=f"1 IN ({subquery})")
    model = stardt.DecisionTree().fit(star)
    assert model.fitted.tree.nodes[0].counts == (2, 2)
    assert model.evaluate(stardt.Star(tmp_path)).rows == 4
    assert scores(model, tmp_path, where=f"x NOT IN ({subquery})")["x"] == [3, 4]


def test_a_model_scores_a_later_file_or_table_whose_types_differ(tmp_path, db):
    model = fit(saved(tmp_path, CLEAN))
    assert {"sales.zip", "sales.amount", "sales.items"} <= set(model.importances)
    later = [[d, c, "90210", round(a), None, m, y] for d, c, _, a, _, m, y in sales(seed=2)]
    # With the first month's rows beside them, the types are those of training.
    wanted = scores(model, saved(tmp_path, as_text([*later, *sales()]), "both.csv"))["leaf"]
    path = saved(tmp_path, as_text(later, header=[name.upper() for name in HEADER]), "later.csv")
    assert scores(model, path)["leaf"] == wanted[: len(later)]
    parquet = as_parquet(path, "later.parquet", "* REPLACE (zip::text AS zip)")
    assert scores(model, parquet)["leaf"] == wanted[: len(later)]

    rows = [
        [n, *row[:4], "NaN" if row[4] is None else row[4], *row[5:]]
        for n, row in enumerate(sales())
    ]
    db.table("stored", "n int, " + TYPES.format("numeric(8, 2)", "real"), rows)
    found = (
        model.predict(db.star("stored", key="n"), frame="arrow").sort_by("n")["leaf"].to_pylist()
    )
    assert found == wanted[len(later) :]

    spoiled = saved(tmp_path, as_text(amount=lambda _: "lots"), "spoiled.csv")
    with pytest.raises(stardt.InputError, match=r'"amount" of spoiled\.csv was float64 .* "lots"'):
        scores(model, spoiled)


def test_a_folder_is_a_star_whose_keys_keep_their_leading_zeros(tmp_path):
    saved(tmp_path, "code,size\n007,big\n7,small\n12,big\n", "shops.csv")
    saved(tmp_path, "a,b\n1,2,3\n", "broken.csv")
    saved(tmp_path, "shop,y\n7,no\n12,yes\n7,no\n12,yes\n")
    model = fit(tmp_path, table="sales", join="sales.shop = shops.code")
    assert model.importances == {"shops.size": 1}
    saved(tmp_path, "shop\n7\n12\n", "april.csv")
    saved(tmp_path, "shop\n7\n007\n", "may.csv")
    for table in ("april", "may"):
        assert scores(model, tmp_path, table=table)["prediction"] == ["no", "yes"]
    assert "--table" in refuse("train", tmp_path, "--target", "y")


def test_codes_that_are_one_number_stay_apart_as_categories_classes_and_keys(tmp_path):
    codes = {"1.1": "a", "1.10": "b", "1.2": "a"}
    saved(tmp_path, "code,y\n" + "".join(f"{code},{y}\n" for code, y in codes.items()) * 4)
    saved(tmp_path, "code,size\n1.1,big\n1.10,small\n1.2,big\n", "parts.csv")
    for options in ({"categorical": "code"}, {"join": "sales.code = parts.code"}):
        model = fit(tmp_path, table="sales", **options)
        assert scores(model, tmp_path)["prediction"][:3] == [*codes.values()]
    star = stardt.Star(tmp_path, "parts", "size", key="code")
    assert scores(stardt.DecisionTree().fit(star), tmp_path)["code"] == [*codes]
    path = saved(tmp_path, "x,y\n" + "a,1.10\nb,1.2\n" * 3, "classes.csv")
    assert fit(path, categorical="y").classes == ["1.10", "1.2"]
    learner = stardt.DecisionTree(task="classification")
    assert learner.fit(stardt.Star(path, target="y")).classes == ["1.10", "1.2"]


def test_numbers_that_are_categories_do_not_merge_in_silence(tmp_path, caplog):
    model = fit(saved(tmp_path, "x,y\n" + "1.1,1\n1.2,2\n1.2,2.0\n" * 2), categorical="x,y")
    assert 'y holds both "2" and "2.0", which are read as one number' in caplog.text
    with pytest.raises(stardt.InputError, match=r'"x" of sales.csv holds both "1.1" and "1.10"'):
        scores(model, saved(tmp_path, "x\n1.1\n1.10\n"))


@pytest.fixture(scope="module")
def zip_model(tmp_path_factory):
    rows = "01234,01\n90210,01\n007,01\n07,01\n123456789012,01\n" + "555,02\n" * 9
    return fit(saved(tmp_path_factory.mktemp("zips"), "zip,y\n" + rows))


@pytest.mark.parametrize(
    ("cells", "classes", "said"),
    [
        ("1234 90210 555", "01 01 02", 'holds "1234" where the model has "01234"; restored 1 code'),
        ("1234.0 90210.0 555.0", "01 01 02", "restored 3 codes"),
        ("01234 90210.0 90210", "01 01 01", '"90210.0" where the model has "90210"'),
        ("01234 1234 090210", "01 02 02", '"1234", which is not taken for "01234"'),
        ("555 555.000", "02 02", '"555.000", which is not taken for "555"'),
        ("'01234", "02", "only values that are new to the model"),
    ],
)
def test_codes_that_were_saved_as_numbers_are_restored(
    tmp_path, zip_model, caplog, cells, classes, said
):
    pairs = zip(cells.split(), classes.split(), strict=True)
    path = saved(tmp_path, "ZIP,y\n" + "".join(f"{cell},{int(y)}\n" for cell, y in pairs))
    assert scores(zip_model, path)["prediction"] == classes.split()
    assert said in caplog.text
    assert zip_model.evaluate(stardt.Star(path)).accuracy == 1


def test_codes_that_cannot_be_restored_are_refused(tmp_path, zip_model):
    for cell, cause in {"7": 'both "007" and "07"', "1.23457E+11": "lost its digits"}.items():
        with pytest.raises(stardt.InputError, match=cause):
            scores(zip_model, saved(tmp_path, f"zip\n{cell}\n"))
    parquet = as_parquet(saved(tmp_path, "zip,y\n1234,a\n"), "a.parquet", "zip::text AS zip")
    with pytest.raises(stardt.InputError, match='"1234" where the model has "01234"'):
        scores(zip_model, parquet)


def test_keys_that_were_saved_as_numbers_still_join(tmp_path):
    saved(tmp_path, "shop,y\n007,no\n012,yes\n")
    saved(tmp_path, "code,size\n7.0,big\n12.0,small\n", "shops.csv")
    saved(tmp_path, "shop,n\n7,1\n12,5\n", "visits.csv")
    assert fit(tmp_path, table="sales", join="sales.shop = shops.code").importances
    model = fit(tmp_path, table="sales", join="visits.shop = sales.shop", children="visits=none")
    assert scores(model, tmp_path)["prediction"] == ["no", "yes"]


def test_a_first_line_of_text_that_may_be_a_row_is_never_lost_in_silence(tmp_path, caplog):
    people = [f"{'n' * n}a,{'Rr' * n}d," for n in range(1, 40)]
    rows = "".join(f"{person}{'yes' if n % 2 else 'no'}\n" for n, person in enumerate(people))
    assert 'holds the value "no"' in refuse("inspect", saved(tmp_path, rows))
    assert len(table_of(saved(tmp_path, f"name,street,y\n{rows}"))[1]) == len(people)
    assert "header" not in caplog.text
    table_of(saved(tmp_path, "\n".join(people)))
    assert "line 1 is taken for the header" in caplog.text
    assert list(table_of(saved(tmp_path, "x,y\n" + "a,y\nb,n\n" * 10))[0]) == ["x", "y"]


def test_nothing_is_written_into_a_source(tmp_path):
    path, model = saved(tmp_path, CLEAN), tmp_path / "model.json"
    fit(path).save(model)
    (link := tmp_path / "link").symlink_to(path)
    for source in (path, tmp_path):
        for out in (path, link):
            assert "being read" in refuse("predict", source, model, "--out", out)
        assert "being read" in refuse("train", source, "--target", "y", "--out", path)
        assert "being read" in refuse("inspect", source, "--out", path)
    assert "only reads files" in refuse("predict", path, model, "--into", "scores")
    assert "only reads files" in refuse("extract", path, model, 0, "--into", "part")
    assert "PostgreSQL" in refuse("train", path, "--target", "y", "--name", "sales")
    assert path.read_text("utf-8") == CLEAN


def test_a_missing_damaged_or_changing_file_is_named(tmp_path):
    assert "no CSV or Parquet file at" in refuse("inspect", tmp_path / "absent.csv")
    assert "as Parquet" in refuse("inspect", saved(tmp_path, CLEAN, "text.parquet"))
    assert "cannot read" in refuse(
        "inspect", saved(tmp_path, gzip.compress(b"a\n1\n")[:-9], "a.csv.gz")
    )
    parquet = as_parquet(saved(tmp_path, CLEAN), "sales.parquet")
    with pytest.raises(stardt.InputError, match="changed while"):
        fit(
            parquet,
            show_sql=lambda text, _: "CREATE" in text and parquet.write_bytes(parquet.read_bytes()),
        )


def test_a_repeated_header_of_one_word_and_years_is_no_row(tmp_path):
    part = "name,2022,2023,2024\na,1,2,3\nb,4,5,6\n"
    star = stardt.Star(saved(tmp_path, part * 2), target="name")
    assert stardt.DecisionTree().fit(star).classes == ["a", "b"]


def test_a_restored_key_takes_those_that_refer_to_it_along(tmp_path):
    saved(tmp_path, "k,y\n" + "1234,a\nA1,b\n" * 5, "t.csv")
    saved(tmp_path, "k,u\n1234,1\nA1,2\n", "d.csv")
    saved(tmp_path, "k,v\n01234,1\nA1,2\n", "e.csv")
    [d] = stardt.Star(tmp_path, "t", "y", join=["t.k = d.k", "d.k = e.k"]).inspect().root.dimensions
    assert (d.orphans, d.dimensions[0].orphans) == (0, 0)
