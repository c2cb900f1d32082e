"""The `stardt` schema on PostgreSQL: the script that makes it, and the models that it stores."""
