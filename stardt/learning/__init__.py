"""Choosing splits, growing and pruning: numpy over counts, with no knowledge of SQL."""
