"""SQL whose shape never changes is kept in a `queries.sql` beside the engine that runs it."""

import re
from importlib import resources


def named_queries(package: str) -> dict[str, str]:
    """The file's queries, each by the name on its `-- name:` line."""
    text = resources.files(package).joinpath("queries.sql").read_text("utf-8")
    parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))
