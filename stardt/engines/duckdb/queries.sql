-- name: tables
-- A connection's temporary tables and registered data frames are listed under the schema "temp".
SELECT if(database_name = 'temp', 'temp', schema_name), table_name, is_view, comment
FROM (
    SELECT database_name, schema_name, table_name, false AS is_view, comment FROM duckdb_tables()
    UNION ALL
    SELECT database_name, schema_name, view_name, true, comment FROM duckdb_views() WHERE NOT internal
)
WHERE database_name IN (current_database(), 'temp')

-- name: schemas
SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()

-- name: session
SELECT current_database(), current_schema(), current_schemas(true)

-- name: constraints
SELECT if(database_name = 'temp', 'temp', schema_name), table_name, constraint_type,
       constraint_column_names, referenced_table, referenced_column_names
FROM duckdb_constraints()
WHERE database_name IN (current_database(), 'temp') AND constraint_type <> 'CHECK'

-- name: first_columns
SELECT if(database_name = 'temp', 'temp', schema_name), table_name, column_name
FROM duckdb_columns()
WHERE database_name IN (current_database(), 'temp') AND column_index = 1 AND NOT internal

-- name: volatile
SELECT DISTINCT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'
