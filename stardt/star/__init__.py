"""The rooted tree of tables: its links, roles, expressions, checks and candidate features."""

ROOT = 0  # the first role

Place = tuple[int, str]  # a role and a column
