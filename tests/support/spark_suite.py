"""Which tests run on Spark, and which cannot pass there. Each is a pattern for pytest's ids."""

import re

import pytest

REPRESENTATIVE = [
    r"test_exactness.py::test_any_plan_gives_the_same_tree\[spark-201\]",
    "test_scoring.py::test_a_table_a_view_and_a_file_hold_the_same",
    r"test_values.py::test_every_value_gets_the_bin_that_numpy_gives",
]
GAPS = {
    "Spark has no bitmaps": [
        "test_indexes.py|test_index_faults.py|test_an_index_|bitmap|test_weather_has_wekas",
    ],
    "Spark cannot list first columns quickly": ["test_prefixed_names_and_keys_of_two_columns"],
    "a demo needs foreign keys": [
        "test_demo.py",
        "spark-docs/(cli|ensembles|evaluation|guide|indexes|model-file|python|report|scoring)",
        "spark-docs/trees",
    ],
    "Spark has no times of day, and no intervals of months and days": [r"spark-(time|interval)\b"],
    "these find their child tables by declared keys": [
        "test_churn.py|test_on_berka_loans|test_inspect_lists_child|test_children.py::test_bad_",
    ],
    "these rely on declared keys": [
        "test_a_view_as_the_root|test_from_inspect_to_extract|test_bad_scoring_input",
        "test_spec.py::test_inspect_writes_a_spec|test_cli.py::test_bad_training_input",
    ],
    "the test's own SQL is not Spark's": [
        "test_children.py::test_the_leaves|test_the_task_is_said_aloud",
        "test_a_stored_expression_may_not_call",
    ],
    "Spark's tables have only letters, digits and _ in their names": [
        "test_star.py::test_awkward_names|test_report.py::test_names_and_values",
    ],
    "Spark has no JSON type": ["test_each_column_left_out_has_its_reason"],
}


def choose(config, items):
    """Tests of Spark alone run by default, unless they are marked `spark_all`."""
    left_out = set()
    for item in items:
        shared = hasattr(item, "callspec") and item.callspec.params.get("db") == "spark"
        chosen = _is_among(item, REPRESENTATIVE) or not (
            shared or item.get_closest_marker("spark_all")
        )
        if not chosen and config.getoption("spark") != "all":
            left_out.add(item)
        if shared or "spark_url" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
            item.add_marker(pytest.mark.xdist_group("spark"))  # so that one JVM serves them all
        for reason, patterns in GAPS.items():
            if shared and _is_among(item, patterns):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def _is_among(item, patterns):
    return any(re.search(pattern, item.nodeid) for pattern in patterns)
