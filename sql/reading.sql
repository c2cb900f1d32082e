-- Reading a stored tree. The wording mirrors stardt/model/conditions.py.

CREATE OR REPLACE FUNCTION stardt._model(name text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored stardt.models;
BEGIN
    -- Row security does not bind the table's owner or a superuser.
    SELECT * INTO stored FROM stardt.models m WHERE owner = current_user AND m.name = _model.name;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE =
            format('the role %s has no tree named "%s"', current_user, name);
    ELSIF stored.format_version <> 1 THEN
        RAISE feature_not_supported USING MESSAGE = format(
            'the tree "%s" has format version %s, and this schema reads version 1',
            name, stored.format_version);
    END IF;
    RETURN stored.model;
END
$$;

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

CREATE OR REPLACE FUNCTION stardt.nodes(name text)
RETURNS TABLE (
    tree integer, node integer, parent integer, depth integer, feature text, condition text,
    rows bigint, prediction text, counts jsonb
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model jsonb := stardt._model(name);
    nodes jsonb := model #> '{trees,0,nodes}';
    features jsonb := model -> 'features';
    classes jsonb := model -> 'classes';
    prefix text := (model #>> '{star,roles,all,0,name}') || '.';
BEGIN
    RETURN QUERY
    WITH RECURSIVE walk(id, above, level, test) AS (
        SELECT 0, NULL::integer, 0, NULL::text
        UNION ALL
        SELECT child::integer, id, level + 1, stardt._condition(
            prefix || (used ->> 'column'), used #>> '{type,kind}', split, place::integer - 1)
        FROM walk,
            LATERAL (SELECT nodes -> id -> 'split') AS s(split),
            LATERAL (SELECT features -> (split -> 'feature')::integer) AS f(used),
            jsonb_array_elements(split -> 'children') WITH ORDINALITY AS c(child, place)
    )
    SELECT 0, id, above, level,
           prefix || (features -> (nodes -> id -> 'split' -> 'feature')::integer ->> 'column'),
           test, tally.*
    FROM walk, LATERAL (
        SELECT sum(n::bigint)::bigint, (array_agg(class ORDER BY n::bigint DESC, place))[1],
               jsonb_object_agg(class, n)
        FROM ROWS FROM (jsonb_array_elements_text(classes),
                        jsonb_array_elements(nodes -> id -> 'counts'))
            WITH ORDINALITY AS c(class, n, place)) AS tally
    ORDER BY id;
END
$$;

-- A row for each leaf. ID3 tests a feature once on a path, so there are no conditions to merge.
CREATE OR REPLACE FUNCTION stardt.rules(name text)
RETURNS TABLE (node integer, rule text, prediction text, rows bigint, confidence float8)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE nodes AS (SELECT * FROM stardt.nodes(name)), paths(node, rule) AS (
        SELECT 0, NULL::text
        UNION ALL
        SELECT n.node, concat_ws(' AND ', rule, condition)
        FROM paths p JOIN nodes n ON parent = p.node
    )
    SELECT node, coalesce(rule, 'true'), prediction, rows, (counts -> prediction)::float8 / rows
    FROM paths JOIN nodes USING (node) WHERE feature IS NULL ORDER BY node
$$;
