-- The bitmap index of a table, in temporary tables. Attribute 0 is the target, and the features
-- follow in the table's column order.

-- Makes stardt_columns: the columns that the caller named, checked.
CREATE OR REPLACE PROCEDURE stardt._find_columns(source regclass, target text, attributes text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    typed text;
    place smallint;
    places smallint[] := '{}';
    fault text;
BEGIN
    FOREACH typed IN ARRAY target || ARRAY(SELECT unnest(attributes)) LOOP
        -- A name matches exactly, or else in any letter case if only one does.
        SELECT coalesce(min(attnum) FILTER (WHERE attname::text = typed),
                        CASE count(*) WHEN 1 THEN min(attnum) END)
        INTO place FROM pg_attribute
        WHERE attrelid = source AND attnum > 0 AND NOT attisdropped
          AND lower(attname::text COLLATE "default") = lower(typed COLLATE "default");
        IF place IS NULL THEN
            RAISE undefined_column USING MESSAGE =
                format('there is no column "%s" in %s', coalesce(typed, 'NULL'), source);
        ELSIF place = places[1] THEN
            RAISE invalid_parameter_value USING MESSAGE =
                format('the target "%s" cannot also be an attribute', typed);
        END IF;
        places := places || place;
    END LOOP;

    CREATE TEMPORARY TABLE stardt_columns AS
    SELECT row_number() OVER (ORDER BY attnum <> places[1], attnum)::integer - 1 AS attribute,
           attname::text AS name, format_type(atttypid, atttypmod) AS declared, t.*,
           t.type ->> 'kind' IN ('text', 'boolean') AS categorical,
           CASE WHEN attnum = places[1] THEN 1000
                WHEN t.type ->> 'kind' IN ('text', 'boolean') THEN 255 END AS most_values
    FROM pg_attribute LEFT JOIN stardt._column_type(atttypid, atttypmod) t ON true
    WHERE attrelid = source AND attnum = ANY (places);

    SELECT format('the column "%s" is of type %s, which a tree cannot %s', name, declared,
                  CASE attribute WHEN 0 THEN 'predict' ELSE 'split on' END)
    INTO fault FROM pg_temp.stardt_columns
    WHERE type IS NULL OR attribute = 0 AND type ->> 'kind' ~ 'date|time|interval'
    ORDER BY attribute;
    IF FOUND THEN
        RAISE datatype_mismatch USING MESSAGE = fault;
    END IF;
END
$$;

-- Makes stardt_words: for each attribute, value and run of 64 rows, the rows that hold the value.
-- All of it comes from one statement, and so from one snapshot.
CREATE OR REPLACE PROCEDURE stardt._scan(source regclass)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    scan text;
    most_rows bigint;
    rows_read bigint;
    fault text;
BEGIN
    SELECT format(
        'INSERT INTO pg_temp.stardt_words
         SELECT CASE %s END, coalesce(%s), word, bit_or(mask)
         FROM (SELECT n >> 6 AS word, 1::bigint << (n & 63)::integer AS mask, *
               FROM (SELECT row_number() OVER () - 1 AS n, *
                     FROM (SELECT %s FROM %s) AS keys WHERE k0 IS NOT NULL LIMIT $1) AS numbered
              ) AS masked
         GROUP BY word, GROUPING SETS (%s)',
        string_agg(format('WHEN GROUPING(k%1$s) = 0 THEN %1$s', attribute), ' '),
        string_agg(format(as_text, 'k' || attribute), ', '),
        string_agg(format(as_key, quote_ident(name)) || ' AS k' || attribute, ', '),
        source,  -- quoted, and qualified by its schema since the search path has none
        string_agg('k' || attribute, ', '))
    INTO scan FROM pg_temp.stardt_columns;

    CREATE TEMPORARY TABLE stardt_words (
        attribute integer, value text COLLATE "C", word bigint, mask bigint
    );
    -- A trial on the first rows refuses a column of ids without waiting for the whole table.
    FOREACH most_rows IN ARRAY ARRAY[10000, NULL] LOOP
        TRUNCATE pg_temp.stardt_words;
        EXECUTE scan USING most_rows;
        SELECT format('the column "%s" has more than %s values, the limit for %s',
                      name, most_values, CASE attribute WHEN 0 THEN 'a target' ELSE 'ID3' END)
        INTO fault
        FROM (SELECT DISTINCT attribute, name, most_values, value
              FROM pg_temp.stardt_words JOIN pg_temp.stardt_columns USING (attribute)
              WHERE most_values IS NOT NULL) AS seen
        GROUP BY attribute, name, most_values HAVING count(value) > most_values
        ORDER BY attribute;
        IF FOUND THEN
            RAISE invalid_parameter_value USING MESSAGE = fault;
        END IF;
        SELECT sum(bit_count(mask::bit(64))) INTO rows_read
        FROM pg_temp.stardt_words WHERE attribute = 0;
        IF rows_read IS NULL THEN
            RAISE data_exception USING MESSAGE = format('%s has no rows with a target', source);
        END IF;
        EXIT WHEN rows_read < most_rows;
    END LOOP;
END
$$;

-- Turns stardt_words into the index. stardt_codes says what each code stands for: a category, or a
-- range of numbers. stardt_bitmaps has a bitmap for each code, in chunks of 4,096 rows; a chunk
-- with no bit set is left out. Missing values have the code -1.
CREATE OR REPLACE PROCEDURE stardt._index(max_bins integer)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off SET enable_mergejoin = off  -- these tables have no statistics
AS $$
DECLARE
    training_rows bigint := (
        SELECT sum(bit_count(mask::bit(64))) FROM pg_temp.stardt_words WHERE attribute = 0);
BEGIN
    CREATE TEMPORARY TABLE stardt_values AS
    SELECT attribute, value, number,
           CASE WHEN attribute = 0 OR categorical OR count(*) OVER whole <= max_bins
                THEN row_number() OVER rising - 1
                -- A heavy value takes up two ranges. Any other is in the quantile of the rest that
                -- holds the middle of its rows.
                ELSE 2 * sum(heavy) OVER rising - heavy
                     + div((max_bins - 2 * sum(heavy) OVER whole)
                           * (2 * sum(light) OVER rising - light),
                           greatest(2 * sum(light) OVER whole, 1))
           END::integer AS code
    FROM (SELECT attribute, value, categorical, heavy, n * (1 - heavy) AS light,
                 CASE WHEN NOT categorical THEN value::numeric END AS number
          FROM (SELECT attribute, value, sum(bit_count(mask::bit(64)))::bigint AS n
                FROM pg_temp.stardt_words WHERE value IS NOT NULL GROUP BY 1, 2) AS counted
          JOIN pg_temp.stardt_columns USING (attribute),
               CAST(n * max_bins >= 2 * training_rows AS integer) AS heavy) AS typed
    WINDOW whole AS (PARTITION BY attribute), rising AS (whole ORDER BY number, value);

    CREATE TEMPORARY TABLE stardt_codes AS
    SELECT attribute, code, min(value) AS category, min(number) AS low, max(number) AS high
    FROM pg_temp.stardt_values GROUP BY 1, 2;

    CREATE TEMPORARY TABLE stardt_bitmaps AS
    SELECT attribute, coalesce(code, -1) AS code, word >> 6 AS chunk,
           bit_or(mask::bit(64)::bit(4096) >> (word & 63)::integer * 64)::varbit AS bits
    FROM pg_temp.stardt_words LEFT JOIN pg_temp.stardt_values USING (attribute, value)
    GROUP BY 1, 2, 3;

    DROP TABLE pg_temp.stardt_words, pg_temp.stardt_values;
END
$$;
