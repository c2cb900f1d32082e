"""The rooted tree of tables: its links, roles, expressions, checks and candidate features."""
