-- Column types and their values, as a model spells them. This mirrors stardt/values.py.
-- An ordered value is a number in its type's natural unit: days for dates, seconds for times.

-- A template for format() that reads a column as a tree compares it, with NULL for missing.
CREATE OR REPLACE FUNCTION stardt._as_key(kind text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN kind IN ('text', 'boolean') THEN '%s::text COLLATE "C"'
                WHEN kind IN ('decimal', 'float32', 'float64') THEN 'nullif(%s, ''NaN'')'
                ELSE '%s' END
$$;

-- A column's `type` in a model, its `as_key`, and a template that spells such a key `as_text`: a
-- category or a number.
-- No row comes back for a type that a tree cannot split on.
CREATE OR REPLACE FUNCTION stardt._column_type(declared oid, modifier integer)
RETURNS TABLE (type jsonb, as_key text, as_text text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE domains(base, modifier) AS (
        SELECT declared, modifier
        UNION ALL
        SELECT typbasetype, typtypmod FROM domains JOIN pg_type ON oid = base AND typtype = 'd'
    )
    SELECT jsonb_build_object('kind', kind, 'digits', digits, 'scale', scale, 'native', native),
           stardt._as_key(kind),
           CASE WHEN kind IN ('text', 'boolean', 'integer') THEN '%s::text'
                WHEN kind = 'decimal' THEN 'trim_scale(%s)::text'
                WHEN kind IN ('float32', 'float64') THEN '(%s + real ''0'')::text'  -- -0 is 0
                WHEN kind = 'date' THEN '(extract(epoch FROM %s) / 86400)::text'
                -- Intervals compare with years of 360 days, but their epoch counts 365.25.
                WHEN kind = 'interval' THEN '(extract(epoch FROM %1$s) - CASE WHEN isfinite(%1$s)
                    THEN extract(year FROM %1$s) * 453600 ELSE 0 END)::text'
                ELSE 'extract(epoch FROM %s)::text' END
    FROM domains
    JOIN pg_type t ON t.oid = base AND typtype <> 'd',
    -- numeric's modifier packs the precision above an 11-bit signed scale, after a 4-byte header.
    LATERAL (SELECT (modifier - 4) >> 16, ((modifier - 4) & 2047 # 1024) - 1024 WHERE modifier >= 0
             UNION ALL SELECT NULL, NULL WHERE modifier < 0) AS packed(figures, places),
    LATERAL (VALUES
        (base = 'int2'::regtype, 'integer', 5, 0, 'smallint'),
        (base = 'int4'::regtype, 'integer', 10, 0, 'integer'),
        (base = 'int8'::regtype, 'integer', 19, 0, 'bigint'),
        (base = 'numeric'::regtype, 'decimal',
         figures - least(places, 0), places - least(places, 0), ''),
        (base = 'float4'::regtype, 'float32', NULL, 0, ''),
        (base = 'float8'::regtype, 'float64', NULL, 0, ''),
        (base = 'date'::regtype, 'date', 10, 0, ''),
        (base = 'time'::regtype, 'time', 11, 6, ''),
        (base = 'timestamp'::regtype, 'timestamp', NULL, 6, ''),
        (base = 'timestamptz'::regtype, 'timestamptz', NULL, 6, ''),
        (base = 'interval'::regtype, 'interval', NULL, 6, ''),
        (base = 'bool'::regtype, 'boolean', NULL, 0, ''),
        (base = 'uuid'::regtype, 'text', NULL, 0, 'uuid'),
        (typcategory = 'S', 'text', NULL, 0, ''),
        (typcategory = 'E', 'text', NULL, 0,
         typnamespace::regnamespace || '.' || quote_ident(typname))
    ) AS kinds(matches, kind, digits, scale, native)
    WHERE matches
$$;

-- The float nearest to a number, as the shortest decimal that reads back as that float.
CREATE OR REPLACE FUNCTION stardt._shortest(kind text, number numeric) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3
AS $$
DECLARE
    single boolean := kind = 'float32';
    printed numeric;
BEGIN
    IF abs(number) < (CASE WHEN single THEN 1e-45 ELSE 2.5e-324 END) THEN
        RETURN 0;  -- underflow is an error in a cast
    END IF;
    printed := CASE WHEN single THEN number::float8::real::text ELSE number::float8::text END;
    IF abs(printed) NOT BETWEEN 1e7 AND (CASE WHEN single THEN 1e30 ELSE 1e50 END) THEN
        RETURN printed;
    END IF;
    -- Python prints 1e23, and PostgreSQL 9.999999999999999e22: it shuns a decimal that is exactly
    -- between two floats. Only in this range can such a decimal be the shortest.
    RETURN coalesce((
        SELECT rounded FROM generate_series(1, 50) AS zeros, round(printed, -zeros) AS rounded
        WHERE CASE WHEN single THEN rounded::real = printed::real
                   ELSE rounded::float8 = printed::float8 END
        ORDER BY zeros DESC LIMIT 1), printed);
END
$$;

-- A threshold with below <= threshold < above: the midpoint, rounded down to the type.
CREATE OR REPLACE FUNCTION stardt._midpoint(type jsonb, below numeric, above numeric)
RETURNS numeric LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := type ->> 'kind';
    middle numeric := (below + above) * 0.5;
    scale integer := type ->> 'scale';
BEGIN
    IF below = '-infinity' OR above = 'infinity' THEN
        RETURN below;
    ELSIF kind IN ('float32', 'float64') THEN
        below := stardt._shortest(kind, below);
        above := stardt._shortest(kind, above);
        middle := stardt._shortest(kind, (below + above) * 0.5);
    ELSIF scale IS NOT NULL THEN
        middle := floor(middle * ('1e' || scale)::numeric) * ('1e-' || scale)::numeric;
    END IF;
    RETURN CASE WHEN middle < above THEN middle ELSE below END;
END
$$;

-- The text that a model stores for an ordered value.
CREATE OR REPLACE FUNCTION stardt._to_text(type jsonb, number numeric) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := type ->> 'kind';
    sign text := CASE WHEN number < 0 THEN '-' ELSE '' END;
    seconds numeric;
    days integer;
    day date;
    year integer;
    clock text;
BEGIN
    IF abs(number) = 'infinity' THEN
        RETURN sign || 'infinity';
    ELSIF kind IN ('integer', 'decimal') THEN
        RETURN trim_scale(number);
    ELSIF kind IN ('float32', 'float64') THEN
        number := trim_scale(stardt._shortest(kind, number));
        RETURN CASE  -- as Python's repr
            WHEN number = 0 OR abs(number) >= 1e-4 AND abs(number) < 1e16
                THEN round(number, greatest(scale(number), 1))::text
            ELSE regexp_replace(ltrim(to_char(number, '9.9999999999999999EEEE')), '[.]?0*e', 'e')
        END;
    END IF;
    seconds := CASE kind WHEN 'date' THEN number * 86400 WHEN 'interval' THEN abs(number)
                         ELSE number END;
    days := div(seconds, 86400) - (mod(seconds, 86400) < 0)::integer;
    seconds := seconds - days * 86400.0;
    clock := to_char(make_interval(secs => floor(seconds)), 'HH24:MI:SS')
             || substr(trim_scale(mod(seconds, 1))::text, 2);
    IF kind = 'time' THEN
        RETURN clock;
    ELSIF kind = 'interval' THEN
        RETURN format('%1$s%2$s days %1$s%3$s', sign, days, clock);
    END IF;
    day := date '1970-01-01' + days;
    year := extract(year FROM day) + (day < '0001-01-01')::integer;  -- 1 BC is the year 0
    RETURN concat(
        to_char(year, 'FM9990000'), to_char(extract(month FROM day), 'FM"-"00'),
        to_char(extract(day FROM day), 'FM"-"00'),
        CASE WHEN kind <> 'date' THEN ' ' || clock END,
        CASE kind WHEN 'timestamptz' THEN '+00' END);
END
$$;
