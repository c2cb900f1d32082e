-- ID3 over a bitmap index, after Favre and Bentayeb, "Bitmap index-based decision trees".
--
-- A node is a bitmap for each class. ANDing those with each value's bitmap and counting the bits
-- gives every attribute's gain, and the ANDs with the best attribute's values are the children.
-- One statement counts and splits a whole level. The rules are those of `--algorithm id3`, and
-- tests/test_procedure.py holds the two equal.

-- Makes stardt_nodes from stardt_bitmaps. A node's `attribute`, `code` and `gain` describe the
-- split that led to it.
CREATE OR REPLACE PROCEDURE stardt._grow(max_depth integer)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
-- These tables have no statistics, so any plan but hash joins in the order written is a bad guess.
SET enable_nestloop = off SET enable_mergejoin = off SET join_collapse_limit = 1
AS $$
BEGIN
    CREATE TEMPORARY TABLE stardt_nodes (
        id integer GENERATED ALWAYS AS IDENTITY, parent integer,
        path integer[],  -- the branches taken from the root, so that sorting gives preorder
        attribute integer, code integer, gain float8,
        size bigint, counts jsonb  -- its rows: in all, and for each class that it has
    );
    INSERT INTO pg_temp.stardt_nodes (path, size, counts)
    SELECT '{}', sum(n), jsonb_object_agg(code, n)
    FROM (SELECT code, sum(bit_count(bits)) AS n FROM pg_temp.stardt_bitmaps
          WHERE attribute = 0 GROUP BY code) AS classes;

    CREATE TEMPORARY TABLE stardt_members AS
    SELECT 0 AS depth, 1 AS node, code AS class, chunk, bits
    FROM pg_temp.stardt_bitmaps WHERE attribute = 0;

    FOR level IN 0 .. max_depth - 1 LOOP
        WITH cells AS (
            SELECT node, attribute, code, class, sum(bit_count(m.bits & b.bits)::int)::float8 AS n
            FROM pg_temp.stardt_members m JOIN pg_temp.stardt_bitmaps b USING (chunk)
            WHERE depth = level AND attribute > 0
            GROUP BY 1, 2, 3, 4 HAVING sum(bit_count(m.bits & b.bits)::int) > 0
        ), gains AS (  -- the fall in entropy, in bits a row
            SELECT node, attribute,
                   sum(n / total * ln(n * total / (of_code * of_class))) / ln(2) AS gain
            FROM (SELECT *, sum(n) OVER (PARTITION BY node, attribute) AS total,
                         sum(n) OVER (PARTITION BY node, attribute, code) AS of_code,
                         sum(n) OVER (PARTITION BY node, attribute, class) AS of_class
                  FROM cells) AS margins
            GROUP BY 1, 2
        ), chosen AS (  -- the tolerance keeps rounding from making a split or breaking a tie
            SELECT DISTINCT ON (node) node, attribute, gain
            FROM (SELECT *, max(gain) OVER (PARTITION BY node) AS best FROM gains) AS ranked
            WHERE best > 1e-12 AND gain >= best - 1e-12
            ORDER BY node, attribute
        ), children AS (
            INSERT INTO pg_temp.stardt_nodes (parent, path, attribute, code, gain, size, counts)
            SELECT node, path || (rank() OVER missing_last - 1)::integer,
                   c.attribute, c.code, chosen.gain, sum(n), jsonb_object_agg(class, n::bigint)
            FROM chosen JOIN cells c USING (node, attribute) JOIN pg_temp.stardt_nodes ON id = node
            GROUP BY node, path, c.attribute, c.code, chosen.gain
            WINDOW missing_last AS (PARTITION BY node ORDER BY c.code < 0, c.code)
            RETURNING *
        )
        INSERT INTO pg_temp.stardt_members
        SELECT level + 1, id, class, chunk, m.bits & b.bits
        FROM children
        JOIN pg_temp.stardt_members m ON node = parent
        JOIN pg_temp.stardt_bitmaps b USING (attribute, code, chunk)
        WHERE level + 1 < max_depth AND (counts ->> class::text)::bigint < size  -- not pure
          AND bit_count(m.bits & b.bits) > 0;
        EXIT WHEN NOT FOUND;
    END LOOP;
    DROP TABLE pg_temp.stardt_members;
END
$$;

-- stardt_nodes as the list of nodes in a model file: see stardt/model/tree.py.
CREATE OR REPLACE FUNCTION stardt._frozen_nodes() RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    total bigint := (SELECT size FROM pg_temp.stardt_nodes WHERE parent IS NULL);
    classes integer := (SELECT count(*) FROM pg_temp.stardt_codes WHERE attribute = 0);
BEGIN
    RETURN (
        WITH numbered AS (
            SELECT *, row_number() OVER (ORDER BY path) - 1 AS number,
                   path[cardinality(path)] AS branch
            FROM pg_temp.stardt_nodes
        ), branches AS (
            SELECT *, lead(low) OVER (siblings ORDER BY branch) AS next_low,
                   first_value(branch) OVER (siblings ORDER BY size DESC, branch) AS largest
            FROM numbered
            JOIN pg_temp.stardt_columns USING (attribute)
            LEFT JOIN pg_temp.stardt_codes USING (attribute, code)
            WINDOW siblings AS (PARTITION BY parent)
        ), splits AS (
            SELECT parent AS id, jsonb_build_object(
                'feature', attribute - 1,
                'children', array_agg(number ORDER BY branch),
                'gain', gain * sum(size) / total,
                'missing', coalesce(min(branch) FILTER (WHERE code < 0), largest),
                'saw_missing', bool_or(code < 0),
                'unseen', largest,
                'thresholds', array_remove(array_agg(
                    stardt._to_text(type, stardt._midpoint(type, high, next_low)) ORDER BY branch
                ), NULL),
                'categories', coalesce(
                    jsonb_agg(array_remove(ARRAY[category], NULL) ORDER BY branch)
                    FILTER (WHERE categorical), '[]')) AS split
            FROM branches GROUP BY parent, attribute, gain, largest
        )
        SELECT jsonb_agg(jsonb_build_object(
            'counts', ARRAY(SELECT coalesce(counts -> class::text, '0')
                            FROM generate_series(0, classes - 1) AS class ORDER BY class),
            'split', split) ORDER BY number)
        FROM numbered LEFT JOIN splits USING (id)
    );
END
$$;

-- The rest of a model file, around those nodes.
CREATE OR REPLACE FUNCTION stardt._frozen(source regclass, learner jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN jsonb_build_object(
        'dialect', 'postgres',
        'star', jsonb_build_object(
            'roles', jsonb_build_object('all', ARRAY[jsonb_build_object(
                'name', relname, 'table', jsonb_build_object('schema', nspname, 'name', relname))]),
            'key', ARRAY(SELECT attname FROM pg_constraint
                         JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
                         WHERE conrelid = source AND contype = 'p'
                         ORDER BY array_position(conkey, attnum)),
            'target', jsonb_build_object('type', target.type, 'expression', jsonb_build_object(
                'text', target.name, 'dialect', 'postgres',
                'references', ARRAY[jsonb_build_object(
                    'start', 0, 'end', length(target.name), 'role', 0, 'column', target.name)]))),
        'orphans', ARRAY[0],
        'classes', ARRAY(SELECT coalesce(stardt._to_text(target.type, low), category)
                         FROM pg_temp.stardt_codes WHERE attribute = 0 ORDER BY code),
        'features', ARRAY(SELECT jsonb_build_object(
                              'role', 0, 'column', name, 'type', type, 'categorical', categorical)
                          FROM pg_temp.stardt_columns WHERE attribute > 0 ORDER BY attribute),
        'learner', learner,
        'trees', ARRAY[jsonb_build_object('nodes', stardt._frozen_nodes())])
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, pg_temp.stardt_columns target
    WHERE c.oid = source AND target.attribute = 0;
END
$$;

-- The model that ID3 learns from a table.
CREATE OR REPLACE FUNCTION stardt._id3(
    table_name regclass, target text, attributes text[], max_depth integer, max_bins integer,
    OUT model jsonb
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET work_mem = '64MB' SET jit = off  -- compiling these statements takes longer than running them
AS $$
DECLARE
    fault text := CASE
        WHEN NOT EXISTS (SELECT FROM pg_class WHERE oid = table_name AND relkind::text ~ '[rpvmf]')
            THEN format('%s is not a table or a view', coalesce(table_name::text, 'NULL'))
        WHEN coalesce(cardinality(attributes), 0) = 0 THEN 'name at least one attribute'
        WHEN max_depth BETWEEN 1 AND 200 IS NOT TRUE THEN 'max_depth must be from 1 to 200'
        WHEN max_bins BETWEEN 2 AND 255 IS NOT TRUE THEN 'max_bins must be from 2 to 255'
    END;
BEGIN
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    END IF;
    CALL stardt._find_columns(table_name, target, attributes);
    CALL stardt._scan(table_name);
    CALL stardt._index(max_bins);
    CALL stardt._grow(max_depth);

    model := stardt._frozen(table_name, jsonb_build_object(
        'algorithm', 'id3', 'criterion', 'entropy', 'prune', 'none',
        'max_depth', max_depth, 'max_bins', max_bins));
    DROP TABLE pg_temp.stardt_columns, pg_temp.stardt_codes, pg_temp.stardt_bitmaps,
        pg_temp.stardt_nodes;
END
$$;

-- As a regclass, the table is found on the caller's search path, before the one here applies.
CREATE OR REPLACE PROCEDURE stardt.id3_bitmap(
    name text, table_name regclass, target text, attributes text[],
    max_depth integer DEFAULT 10, max_bins integer DEFAULT 10
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    started timestamptz := clock_timestamp();
    model jsonb := stardt._id3(table_name, target, attributes, max_depth, max_bins);
    spec jsonb := model -> 'learner' || jsonb_build_object(
        'table', table_name, 'target', target, 'features', attributes);
BEGIN
    PERFORM stardt.promote(name, stardt._register_id3(name, model, spec, NULL, started));
END
$$;
