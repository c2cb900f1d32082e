"""Dimensions that a query makes: summaries of child tables, versions in force, and ages.

Each has one row for each key and moment that the root's rows ask about, and joins on those two.
`resolving` is the way in: `family` finds the tables, and `choosing` their summaries. `joining`
builds each role's query, from `formulas` over the aggregates of `aggregating`.
"""
