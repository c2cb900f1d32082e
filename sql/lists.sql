-- Lists of names, for the routines that write queries.

CREATE OR REPLACE FUNCTION stardt._texts(list jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT jsonb_array_elements_text(list))
$$;

-- The names, each put through a template for format(), with commas between.
CREATE OR REPLACE FUNCTION stardt._listed(template text, names text[]) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(format(template, name, place), ', ' ORDER BY place)
    FROM unnest(names) WITH ORDINALITY AS listed(name, place)
$$;
