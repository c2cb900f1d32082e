"""The `stardt` schema on PostgreSQL: the script that makes it, its models, and their stored SQL."""
