"""Scoring with long lists of categories."""

import pytest

from stardt.model import listing
from tests.support import ways


@pytest.mark.parametrize("way", ["fold", "forest", "boost"])
def test_long_lists_of_categories_are_looked_up_and_score_as_lists_do(duck, monkeypatch, way):
    """Some values differ only in their letter case, which the columns' collation ignores."""
    duck.run("""
        CREATE TABLE t (id int, x text COLLATE nocase, n int, z text COLLATE nocase, y int);
        INSERT INTO t SELECT i, if(i % 90 <> 7, ['c''', 'C'''][1 + i % 2] || i % 90 // 2, NULL),
            i % 70, ['a', 'A'][1 + (i % 11 > 2)::int],
            (i % 90 % 7 > 3)::int + (i % 70 % 3 = 0 AND i % 11 > 2)::int
        FROM range(3000) AS s(i);
        CREATE TABLE fresh (id int, x text COLLATE nocase, n int, z text COLLATE nocase, y int);
        INSERT INTO fresh TABLE t;
        INSERT INTO fresh VALUES (-1, 'new', 999, 'a', 0), (-2, NULL, NULL, NULL, 0)""")
    model = ways.fit(way, duck, "t", "y", None, 4, key="id", categorical="n")
    results = []
    for least, looks_up in [(10**9, False), (1, True)]:
        monkeypatch.setattr(listing, "WORTH_A_LOOKUP", least)
        assert ("BITSTRING_AGG" in model.to_sql("duckdb")) == looks_up
        model.predict(star := duck.star("fresh"), view="scores")
        falls = model.importance(star, sample=200).features
        scores = duck.run("FROM scores ORDER BY id")
        results.append((scores, model.evaluate(star).accuracy, list(falls)))
    assert results[0] == results[1]
