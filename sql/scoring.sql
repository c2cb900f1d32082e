-- Scoring with a stored version, whatever kind of model it is.
--
-- A version's `scoring` is a query with gaps for the root's rows and the columns to carry along.
-- A `source`, which a view or a job holds, fills them. stardt/registry/templates.py describes both.

CREATE OR REPLACE FUNCTION stardt._source_rows(version stardt.versions, source jsonb) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('(%s)', format(source ->> 'query', concat_ws(', ',
        coalesce(stardt._listed(replace(quote_ident(source ->> 'alias'), '%', '%%') || '.%I',
                                stardt._texts(version.scoring -> 'reads')), 'NULL'),
        CASE WHEN source -> 'dated' = 'false' THEN version.scoring ->> 'moment' END)))
$$;

-- The query for the source's own columns, then the model's, then any `stamps`.
CREATE OR REPLACE FUNCTION stardt._scores(version stardt.versions, source jsonb, stamps text)
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT %s FROM (%s) AS scores',
        concat_ws(', ', stardt._listed('stardt_kept_%2$s AS %1$I', kept),
                  stardt._listed('%I', stardt._texts(version.scoring -> 'columns')),
                  CASE WHEN (source -> 'reason')::boolean THEN 'reason' END, stamps),
        format(version.scoring ->> 'query', stardt._source_rows(version, source),
               stardt._listed('stardt_kept_%2$s', kept)))
    FROM stardt._texts(source -> 'names') AS kept
$$;

CREATE OR REPLACE FUNCTION stardt._write(
    version stardt.versions, source jsonb, schema_name text, table_name text, mode text,
    mark text DEFAULT 'Made by stardt'
) RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on SET jit = off AS $$
DECLARE
    query text := stardt._scores(version, source, concat(
        format('%L::text AS model_version', version.name || '@' || version.version),
        CASE WHEN mode <> 'view' THEN ', now() AS scored_at' END));
BEGIN
    PERFORM set_config('search_path', source ->> 'path', true);  -- until this function returns
    RETURN stardt._publish(
        schema_name, table_name, query, mode, mark, stardt._texts(source -> 'key'));
END
$$;

-- The one value that a stored query gives, under the search path that it was written for.
CREATE OR REPLACE FUNCTION stardt._value(query text, path text, OUT value jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on SET jit = off AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE query INTO value;
END
$$;

-- The dimensions on the way to some features, with the SQL of each one's link. Role n is called rn.
CREATE OR REPLACE FUNCTION stardt._links(model jsonb, features integer[])
RETURNS TABLE (
    role integer, parent integer, relation text, foreign_key text[], own_key text[],
    parent_columns text[], tests text, joined text, is_orphan text
)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE roles AS (
        SELECT place::integer - 1 AS role, (its ->> 'parent')::integer AS parent, its
        FROM jsonb_array_elements(model #> '{star,roles,all}') WITH ORDINALITY AS r(its, place)
    ), needed(role) AS (
        SELECT (model -> 'features' -> feature -> 'role')::integer FROM unnest(features) AS feature
        UNION
        SELECT parent FROM needed JOIN roles USING (role)
    )
    SELECT role, parent, relation, foreign_key, own_key, foreign_key || constants.columns, tests,
           format('LEFT JOIN %s r%s ON %s', relation, role,
                  concat_ws(' AND ', equal, tests, parent_tests)),
           concat_ws(' AND ', present, parent_tests, format('r%s.%I IS NULL', role, own_key[1]))
    FROM needed JOIN roles USING (role),
        format('%I.%I', its #>> '{table,schema}', its #>> '{table,name}') AS relation,
        LATERAL (
            SELECT array_agg(pair ->> 0), array_agg(pair ->> 1),
                   string_agg(format('r%s.%I = r%s.%I', parent, pair ->> 0, role, pair ->> 1),
                              ' AND '),
                   string_agg(format('r%s.%I IS NOT NULL', parent, pair ->> 0), ' AND ')
            FROM jsonb_array_elements(its -> 'keys') AS pair
        ) AS keys(foreign_key, own_key, equal, present),
        LATERAL (
            SELECT string_agg(test, ' AND ') FILTER (WHERE side = role),
                   string_agg(test, ' AND ') FILTER (WHERE side = parent),
                   array_agg(constant ->> 'column') FILTER (WHERE side = parent)
            FROM (VALUES (role, 'tests'), (parent, 'parent_tests')) AS sides(side, list),
                jsonb_array_elements(its -> list) AS constant,
                format('r%s.%I = %L', side, constant ->> 'column', constant ->> 'value') AS test
        ) AS constants(tests, parent_tests, columns)
    WHERE role > 0 ORDER BY role
$$;
