"""Long lists of cases, which PostgreSQL and DuckDB share out between them."""

from collections import Counter

import pytest

from tests.support.checks import THOROUGH

ENGINES = ["postgres", "duck"]

# Not for a test that is the only one to give an engine some type, name or kind of statement.
engines_take_turns = pytest.mark.engines_take_turns


def choose(config, items):
    """Each case runs on one engine. The turns go ABBA BAAB, so that they fall into step neither
    with `seed % 2` nor with a second parameter."""
    cases, left_out = Counter(), set()
    for item in items:
        if THOROUGH or not item.get_closest_marker("engines_take_turns"):
            continue
        if (engine := item.callspec.params["db"]) in ENGINES:
            if engine == ENGINES[cases[item.function, engine].bit_count() % 2]:
                left_out.add(item)
            cases[item.function, engine] += 1
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
