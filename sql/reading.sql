-- Reading a stored tree. The wording mirrors stardt/model/conditions.py.

-- The test that leads down a branch of an ID3 split, which has one value or range to a branch.
CREATE OR REPLACE FUNCTION stardt._condition(feature text, kind text, split jsonb, branch integer)
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE
        WHEN saw_missing AND branch = (split -> 'missing')::integer THEN feature || ' is missing'
        WHEN saw_missing AND jsonb_array_length(split -> 'children') = 2
             AND (shown[1] IS NULL OR branch = (split -> 'unseen')::integer)
            THEN feature || ' is not missing'
        WHEN shown[1] IS NOT NULL THEN feature || ' = ' || shown[1]
        WHEN shown[3] IS NULL THEN feature || ' > ' || shown[2]
        ELSE concat(shown[2] || ' < ', feature, ' <= ', shown[3])
    END
    FROM (SELECT (split -> 'saw_missing')::boolean, ARRAY(
        SELECT CASE WHEN kind IN ('integer', 'decimal', 'float32', 'float64', 'boolean') THEN value
                    ELSE '''' || replace(value, '''', '''''') || '''' END
        FROM (VALUES (1, split -> 'categories' -> branch ->> 0),
                     (2, CASE WHEN branch > 0 THEN split -> 'thresholds' ->> branch - 1 END),
                     (3, split -> 'thresholds' ->> branch)) AS parts(place, value)
        ORDER BY place)) AS test(saw_missing, shown)
$$;

-- The `nodes` of a version, for an ID3 tree. It tests a feature once on a path, so a rule has no
-- conditions to merge.
CREATE OR REPLACE FUNCTION stardt._id3_nodes(model jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nodes jsonb := model #> '{trees,0,nodes}';
    features jsonb := model -> 'features';
    classes jsonb := model -> 'classes';
    names text[] := ARRAY(
        SELECT (model #> '{star,roles,all}' -> (its -> 'role')::integer ->> 'name')
               || '.' || (its ->> 'column')
        FROM jsonb_array_elements(features) AS its);
BEGIN
    RETURN (
        WITH RECURSIVE walk(node, parent, depth, condition, rule) AS (
            SELECT 0, NULL::integer, 0, NULL::text, NULL::text
            UNION ALL
            SELECT child::integer, node, depth + 1, test, concat_ws(' AND ', rule, test)
            FROM walk,
                LATERAL (SELECT nodes -> node -> 'split') AS s(split),
                LATERAL (SELECT (split -> 'feature')::integer) AS f(used),
                jsonb_array_elements(split -> 'children') WITH ORDINALITY AS c(child, place),
                stardt._condition(names[used + 1], features -> used #>> '{type,kind}', split,
                                  place::integer - 1) AS test
        )
        SELECT jsonb_agg(to_jsonb(walk) || to_jsonb(tally) || jsonb_build_object(
            'tree', 0, 'feature', feature,
            'rule', CASE WHEN feature IS NULL THEN coalesce(rule, 'true') END) ORDER BY node)
        FROM walk,
            LATERAL (SELECT names[(nodes -> node -> 'split' -> 'feature')::integer + 1])
                AS f(feature),
            LATERAL (
                SELECT sum(n::bigint), (array_agg(class ORDER BY n::bigint DESC, place))[1],
                       jsonb_object_agg(class, n)
                FROM ROWS FROM (jsonb_array_elements_text(classes),
                                jsonb_array_elements(nodes -> node -> 'counts'))
                    WITH ORDINALITY AS c(class, n, place)) AS tally(rows, prediction, counts)
    );
END
$$;

CREATE OR REPLACE FUNCTION stardt.nodes(name text)
RETURNS TABLE (
    tree integer, node integer, parent integer, depth integer, feature text, condition text,
    rows bigint, prediction text, counts jsonb
)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM jsonb_to_recordset((stardt._version(name)).nodes) AS nodes(
        tree integer, node integer, parent integer, depth integer, feature text, condition text,
        rows bigint, prediction text, counts jsonb)
$$;

CREATE OR REPLACE FUNCTION stardt.rules(name text)
RETURNS TABLE (node integer, rule text, prediction text, rows bigint, confidence float8)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT node, rule, prediction, rows, (counts -> prediction)::float8 / rows
    FROM jsonb_to_recordset((stardt._version(name)).nodes)
        AS nodes(node integer, rule text, prediction text, rows bigint, counts jsonb)
    WHERE rule IS NOT NULL
$$;
