-- The scoring query of an ID3 tree that was grown in SQL. The driver renders all others.

CREATE OR REPLACE FUNCTION stardt._sql_type(type jsonb) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(nullif(type ->> 'native', ''), CASE type ->> 'kind'
        WHEN 'decimal' THEN 'numeric' WHEN 'float32' THEN 'real'
        WHEN 'float64' THEN 'double precision' ELSE type ->> 'kind' END)
$$;

-- A threshold, as a literal that takes its column's type. A model's year 0 is 1 BC.
CREATE OR REPLACE FUNCTION stardt._literal(kind text, value text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT quote_literal(CASE WHEN kind ~ 'date|timestamp' AND early IS NOT NULL
        THEN to_char(1 - early[1]::integer, 'FM9990000') || early[2] || ' BC' ELSE value END)
    FROM regexp_match(value, '^(-[0-9]+|0000)(-[0-9][0-9]-.*)$') AS early
$$;

-- An expression for the leaf that a row reaches from a node.
CREATE OR REPLACE FUNCTION stardt._leaf(nodes jsonb, features jsonb, node integer) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    split jsonb := nodes -> node -> 'split';
    feature jsonb := features -> (split ->> 'feature')::integer;
    kind text := feature #>> '{type,kind}';
    value text;
    tests text;
BEGIN
    IF feature IS NULL THEN
        RETURN node;
    END IF;
    value := format(stardt._as_key(kind),
                    format('r%s.%I', feature -> 'role', feature ->> 'column'));
    SELECT string_agg(format('WHEN %s %s THEN %s', value, test, place - 1), ' ' ORDER BY place)
    INTO tests FROM (
        SELECT '= ' || quote_literal(category ->> 0), place
        FROM jsonb_array_elements(split -> 'categories') WITH ORDINALITY AS c(category, place)
        UNION ALL
        SELECT '<= ' || stardt._literal(kind, threshold), place
        FROM jsonb_array_elements_text(split -> 'thresholds') WITH ORDINALITY AS t(threshold, place)
    ) AS branches(test, place) WHERE test IS NOT NULL;
    RETURN format('CASE CASE WHEN %s IS NULL THEN %s %s ELSE %s END %s END',
        value, split -> 'missing', tests,
        CASE WHEN (feature -> 'categorical')::boolean THEN (split -> 'unseen')::integer
             ELSE jsonb_array_length(split -> 'thresholds') END,
        (SELECT string_agg(format('WHEN %s THEN %s', place - 1,
                                  stardt._leaf(nodes, features, child::integer)), ' ')
         FROM jsonb_array_elements(split -> 'children') WITH ORDINALITY AS c(child, place)));
END
$$;

-- The output columns, cut to length and kept apart as stardt/names.py does it.
CREATE OR REPLACE FUNCTION stardt._output_columns(classes text[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns text[] := '{prediction,leaf}';
    class text;
    candidate text;
    attempt integer;
    suffix text;
BEGIN
    FOREACH class IN ARRAY classes LOOP
        candidate := ('p_' || class)::name;
        attempt := 1;
        WHILE lower(candidate COLLATE "default") IN (
            SELECT lower(taken COLLATE "default") FROM unnest(columns) AS taken
        ) LOOP
            attempt := attempt + 1;
            suffix := '_' || attempt;
            candidate := substr((suffix || 'p_' || class)::name, length(suffix) + 1) || suffix;
        END LOOP;
        columns := columns || candidate;
    END LOOP;
    RETURN columns;
END
$$;

-- The `scoring` of a version, given its `nodes`.
CREATE OR REPLACE FUNCTION stardt._id3_scoring(model jsonb, records jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    nodes jsonb := model #> '{trees,0,nodes}';
    classes text[] := stardt._texts(model -> 'classes');
    type text := stardt._sql_type(model #> '{star,target,type}');
    columns text[] := stardt._output_columns(classes);
    features integer[] := ARRAY(
        SELECT DISTINCT used::integer FROM jsonb_path_query(nodes, '$[*].split.feature') AS used);
    joins text := (
        SELECT string_agg(joined, ' ' ORDER BY role) FROM stardt._links(model, features));
    outcomes text := (
        SELECT string_agg(format('(%L::%s, %s, %s, %L)', prediction, type, node, (
            SELECT string_agg(format('%L::float8', (counts -> class)::float8 / rows),
                              ', ' ORDER BY place)
            FROM unnest(classes) WITH ORDINALITY AS c(class, place)), rule), ', ')
        FROM jsonb_to_recordset(records) AS leaves(
            node integer, feature text, rows bigint, prediction text, counts jsonb, rule text)
        WHERE feature IS NULL);
BEGIN
    RETURN jsonb_build_object(
        'query', format(
            'SELECT %%2$s, leaves.* FROM (SELECT %%2$s, %s AS leaf FROM %%1$s r0 %s) AS t
             JOIN (VALUES %s) AS leaves(%s, reason) USING (leaf)',
            VARIADIC ARRAY(SELECT replace(part, '%', '%%') FROM unnest(ARRAY[
                stardt._leaf(nodes, model -> 'features', 0), joins, outcomes,
                stardt._listed('%I', columns)]) AS part)),
        'reads', ARRAY(
            SELECT model -> 'features' -> feature ->> 'column' FROM unnest(features) AS feature
            WHERE model -> 'features' -> feature -> 'role' = '0'
            UNION
            SELECT unnest(parent_columns) FROM stardt._links(model, features) WHERE parent = 0),
        'columns', columns, 'features', features);
END
$$;

-- Adds a tree that was grown in SQL to the registry, and returns its version.
CREATE OR REPLACE FUNCTION stardt._register_id3(
    name text, model jsonb, spec jsonb, trial jsonb, started timestamptz
) RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    made stardt.versions;
BEGIN
    made.format_version := 1;
    made.model := model;
    made.spec := spec;
    made.trial := trial;
    made.nodes := stardt._id3_nodes(model);
    made.rows := made.nodes -> 0 -> 'rows';
    made.scoring := stardt._id3_scoring(model, made.nodes);
    IF trial IS NOT NULL THEN
        made.metrics := stardt._held_out_metrics(made);
    END IF;
    made.seconds := extract(epoch FROM clock_timestamp() - started);
    RETURN stardt._register(name, to_jsonb(made));
END
$$;
