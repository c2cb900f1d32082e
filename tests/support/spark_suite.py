"""Which tests run on Spark, and which cannot pass there. Names are patterns for pytest's ids."""

import re

import pytest

REPRESENTATIVE = []
GAPS = {}


def _matches(pattern, item):
    return re.search(pattern, item.nodeid)


def choose(config, items):
    """Tests of Spark alone always run, unless they are marked `spark_all`."""
    left_out = []
    for item in items:
        shared = getattr(item, "callspec", None) and item.callspec.params.get("db") == "spark"
        if not shared and "spark_url" not in item.fixturenames:
            continue
        item.add_marker(pytest.mark.spark)
        item.add_marker(pytest.mark.xdist_group("spark"))  # so that one JVM serves them all
    return left_out
