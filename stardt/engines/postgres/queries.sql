-- name: tables
SELECT n.nspname::text, c.relname::text
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
  AND n.nspname NOT IN ('pg_catalog', 'information_schema')
  AND NOT pg_is_other_temp_schema(n.oid)

-- name: schemas
SELECT nspname::text FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'

-- name: may_create_in
SELECT true FROM pg_namespace
WHERE nspname = %(schema)s AND has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')

-- name: marked
SELECT n.nspname::text, c.relname::text
FROM pg_description d
JOIN pg_class c ON (d.classoid, d.objoid, d.objsubid) = (c.tableoid, c.oid, 0)
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE d.description = %(comment)s AND c.relkind = 'r'
  AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')

-- name: first_columns
SELECT c.relname::text, (
    SELECT attname::text FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum LIMIT 1
)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = %(schema)s AND c.relkind IN ('r', 'p', 'v', 'm') AND NOT c.relispartition
  AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
ORDER BY 1

-- name: search_path
-- For a role named stardt, "$user" would put the registry's schema first once it is installed.
SELECT name::text FROM unnest(current_schemas(%(implicit)s)) WITH ORDINALITY AS path(name, place)
ORDER BY name = 'stardt' AND EXISTS (
    SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    WHERE (nspname, proname) = ('stardt', 'run_job')
), place

-- name: foreign_keys
SELECT ARRAY[sn.nspname, s.relname]::text[], ARRAY[tn.nspname, t.relname]::text[],
       ARRAY(SELECT ARRAY[a.attname, b.attname]::text[]
             FROM unnest(k.conkey, k.confkey) WITH ORDINALITY AS pair(source, target, place)
             JOIN pg_attribute a ON (a.attrelid, a.attnum) = (s.oid, pair.source)
             JOIN pg_attribute b ON (b.attrelid, b.attnum) = (t.oid, pair.target)
             ORDER BY pair.place),
       -- A key does not bind the rows of tables that inherit from its own.
       k.convalidated AND NOT (s.relkind = 'r' AND s.relhassubclass)
FROM pg_constraint k
JOIN pg_class s ON s.oid = k.conrelid JOIN pg_namespace sn ON sn.oid = s.relnamespace
JOIN pg_class t ON t.oid = k.confrelid JOIN pg_namespace tn ON tn.oid = t.relnamespace
WHERE k.contype = 'f'
  -- A key to a partitioned table is listed again for each partition.
  AND NOT EXISTS (SELECT FROM pg_constraint p WHERE p.oid = k.conparentid AND p.conrelid = s.oid)

-- name: wanted
WITH RECURSIVE wanted AS (
    SELECT c.oid, n.nspname::text, c.relname::text, c.relkind, c.relhassubclass,
           has_schema_privilege(n.oid, 'USAGE') AS reachable
    FROM json_to_recordset(%(tables)s::json) AS given(nspname name, relname name)
    JOIN pg_namespace n USING (nspname)
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = given.relname
)
-- name: columns
, typed AS (  -- each column with its type, then with each domain's base type in turn
    SELECT a.attrelid, a.attnum, a.atttypid AS type, a.atttypmod AS modifier
    FROM wanted w JOIN pg_attribute a ON a.attrelid = w.oid AND a.attnum > 0 AND NOT a.attisdropped
    UNION ALL
    SELECT attrelid, attnum, t.typbasetype, t.typtypmod
    FROM typed JOIN pg_type t ON t.oid = typed.type AND t.typtype = 'd'
)
SELECT w.nspname, w.relname, a.attname::text,
       concat_ws(' COLLATE ', format_type(a.atttypid, a.atttypmod),
                 (SELECT collname FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic)),
       NOT a.attnotnull, w.reachable AND has_column_privilege(w.oid, a.attnum, 'SELECT'),
       t.typname::text, t.typcategory::text,
       t.typnamespace::regnamespace || '.' || quote_ident(t.typname), typed.modifier
FROM typed
JOIN pg_type t ON t.oid = typed.type AND t.typtype <> 'd'
JOIN pg_attribute a USING (attrelid, attnum)
JOIN wanted w ON w.oid = a.attrelid
ORDER BY a.attrelid, a.attnum

-- name: keys
, keys AS (
    SELECT w.oid, i.indisprimary, ARRAY(
        SELECT a.attname::text FROM unnest(i.indkey[:i.indnkeyatts - 1]) WITH ORDINALITY AS k(n, place)
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (w.oid, k.n) ORDER BY k.place
    ) AS columns
    FROM wanted w JOIN pg_index i ON i.indrelid = w.oid
    WHERE i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
      AND NOT EXISTS (  -- under another collation, it may hold values that the column finds equal
          SELECT FROM unnest(i.indkey::smallint[], i.indcollation::oid[]) AS k(n, sorted_by)
          JOIN pg_attribute a ON (a.attrelid, a.attnum) = (w.oid, k.n)
          WHERE a.attcollation <> k.sorted_by)
)
SELECT nspname, relname,
       (SELECT columns FROM keys WHERE keys.oid = w.oid AND indisprimary),
       -- A unique index does not cover the tables that inherit from its own.
       (SELECT json_agg(columns) FROM keys
        WHERE keys.oid = w.oid AND NOT (relkind = 'r' AND relhassubclass)),
       row_security_active(w.oid)
FROM wanted w

-- name: storage
, parts AS (
    SELECT oid AS whole, oid AS part FROM wanted
    UNION
    SELECT whole, inhrelid FROM parts JOIN pg_inherits ON inhparent = part
)
SELECT nspname, relname, readable AND relkind IN ('r', 'p', 'v'),
       (SELECT max(pg_relation_size(part)) / current_setting('block_size')::int
        FROM parts JOIN pg_class c ON c.oid = part WHERE whole = w.oid
        HAVING readable AND bool_and(c.relkind IN ('r', 'p', 'm') AND c.relpersistence <> 't'))
FROM wanted w, LATERAL (SELECT reachable AND has_table_privilege(w.oid, 'SELECT')) AS p(readable)

-- name: comment
SELECT relkind = 'v', obj_description(oid, 'pg_class') FROM wanted

-- name: volatile
SELECT DISTINCT proname::text FROM pg_proc WHERE proname = ANY(%(names)s) AND provolatile = 'v'

-- name: changing_functions
SELECT true FROM pg_proc
WHERE provolatile <> 'i' AND strpos(%(text)s, quote_ident(proname) || '(') > 0 LIMIT 1

-- name: type
SELECT format_type(oid, NULL), typname::text, typcategory::text,
       typnamespace::regnamespace || '.' || quote_ident(typname), -1
FROM pg_type WHERE oid = %(type)s

-- name: rights
SELECT has_database_privilege(current_database(), 'TEMP'),
       current_setting('transaction_read_only')::boolean,
       format('GRANT TEMPORARY ON DATABASE %I TO %I', current_database(), current_user),
       -- Of several connections, some are idle while another runs a long statement.
       CASE WHEN current_setting('idle_in_transaction_session_timeout')::interval
                 BETWEEN '1 ms' AND '59 min' THEN 1
            ELSE current_setting('max_parallel_workers_per_gather')::int END

-- name: settings
-- Each lasts until the transaction ends.
SELECT set_config(name, wanted, true)
FROM (VALUES
    ('application_name', coalesce(nullif(current_setting('application_name'), ''), 'stardt')),
    ('standard_conforming_strings', 'on'),
    ('extra_float_digits', '3'),  -- print doubles in full
    ('jit', 'off'),  -- compiling a tree's CASE takes longer than running it
    ('client_connection_check_interval', '1s')  -- stop work for a client that has died
) AS settings(name, wanted)
WHERE name <> 'client_connection_check_interval' OR version() !~* 'windows|visual|msvc|mingw'

-- name: reloaded
-- Of the users' tables that we have locked, those whose file is not the one that our snapshot sees.
SELECT relation::regclass::text FROM pg_locks
WHERE pid = pg_backend_pid() AND relation >= 16384 AND pg_get_indexdef(relation) IS NULL
  AND pg_relation_filenode(relation)
      <> coalesce((SELECT relfilenode FROM pg_class WHERE oid = relation), 0)

-- name: scoring_settings
-- At its default this cost keeps scoring, in which every row leaves the workers, on one core.
SET LOCAL parallel_tuple_cost = 0.01

-- name: work_settings
SELECT set_config('work_mem', greatest(setting::bigint, 131072)::text, true),
       set_config('enable_sort', 'off', true),  -- it overestimates our groups, and would sort them
       set_config('enable_incremental_sort', 'off', true),
       set_config('default_statistics_target', '10', true),
       set_config('jit_above_cost', '0', true),  -- for where compiling.py turns it on
       set_config('jit_optimize_above_cost', '-1', true),
       set_config('jit_inline_above_cost', '-1', true)
FROM pg_settings WHERE name = 'work_mem'

-- name: hash_joins_only
-- Working tables have no indexes and few statistics, so any other plan is a wrong guess.
SELECT set_config('enable_mergejoin', 'off', true), set_config('enable_nestloop', 'off', true)

-- name: merge_joins_only
-- Keys such as money have no hash, so any other join would compare them pair by pair.
SELECT set_config('enable_sort', 'on', true), set_config('enable_mergejoin', 'on', true),
       set_config('enable_hashjoin', 'off', true), set_config('enable_nestloop', 'off', true)

-- name: current_settings
SELECT name, setting FROM pg_settings WHERE name IN (
    'standard_conforming_strings', 'extra_float_digits', 'jit', 'client_connection_check_interval',
    'work_mem', 'enable_sort', 'default_statistics_target', 'enable_mergejoin', 'enable_nestloop',
    'enable_incremental_sort', 'enable_hashjoin', 'application_name', 'parallel_tuple_cost',
    'jit_above_cost', 'jit_optimize_above_cost', 'jit_inline_above_cost'
)

-- name: restore
SELECT set_config(key, value, true) FROM json_each_text(%(settings)s::json)

-- name: grantees
SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_class, aclexplode(relacl) WHERE oid = %(table)s::regclass AND grantee <> relowner
