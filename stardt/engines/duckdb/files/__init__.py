"""CSV and Parquet files, as the tables of a DuckDB database that lasts for one session."""
