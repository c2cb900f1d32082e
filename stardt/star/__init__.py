"""The rooted tree of tables: its links, roles, expressions, checks and candidate features."""

ROOT = 0  # the first role
