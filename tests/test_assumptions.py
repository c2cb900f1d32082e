"""What stardt takes for granted of its libraries and engines."""

import ast
from pathlib import Path

from sqlglot import exp

import stardt


def test_sqlglot_knows_every_argument_that_we_give_it():
    """It renders a tree without the others, in silence: ANALYZE would lose its table."""
    calls = [
        (node.func.attr, keyword.arg)
        for path in Path(stardt.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func).count(".") == 1
        if ast.unparse(node.func).startswith("exp.") and node.func.attr[0].isupper()
        for keyword in node.keywords
    ]
    assert len(calls) > 50
    unknown = {(kind, name) for kind, name in calls if name not in getattr(exp, kind).arg_types}
    assert unknown <= {("Lambda", "colon")}  # which it renders, but does not declare
