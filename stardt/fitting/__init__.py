"""Fitting a tree, a forest or boosted trees to a surveyed star: learning and counting, joined."""
