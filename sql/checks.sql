-- What a job checks before it trains or scores. These mirror the driver's checks, in
-- stardt/api/locating.py and stardt/star/checks.py.

CREATE OR REPLACE FUNCTION stardt._column_names(relation regclass, places smallint[]) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(attname::text) FROM pg_attribute
    WHERE attrelid = relation AND attnum = ANY (places)
$$;

-- Refuses a key that is not unique among the rows that pass `tests`, which call the table `alias`.
CREATE OR REPLACE PROCEDURE stardt._check_unique(
    relation regclass, alias text, key text[], tests text, path text
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    listed text := stardt._listed('%I', key);
    repeated text;
BEGIN
    IF EXISTS (
        SELECT FROM pg_index JOIN pg_class c ON c.oid = indrelid
        WHERE indrelid = relation AND indisunique AND indisvalid AND indpred IS NULL
          AND indexprs IS NULL AND NOT (relkind = 'r' AND relhassubclass)
          AND stardt._column_names(relation, indkey[:indnkeyatts - 1]) <@ key
    ) THEN
        RETURN;
    END IF;
    repeated := stardt._value(format(
        'SELECT to_jsonb(ROW(%1$s)::text) FROM %2$s %3$s WHERE %4$s
         GROUP BY %1$s HAVING count(*) > 1 LIMIT 1',
        listed, relation, alias, tests), path) #>> '{}';
    IF repeated IS NOT NULL THEN
        RAISE cardinality_violation USING MESSAGE = format(
            '%s has several rows with (%s) = %s, which must identify one row',
            relation, listed, repeated);
    END IF;
END
$$;

-- The same for a list that the driver made: the keys that a stored query relies on.
CREATE OR REPLACE PROCEDURE stardt._check_keys(keys jsonb, path text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key jsonb;
BEGIN
    FOR key IN SELECT jsonb_array_elements(keys) LOOP
        CALL stardt._check_unique((key ->> 'table')::regclass, quote_ident(key ->> 'alias'),
                                  stardt._texts(key -> 'columns'), key ->> 'tests', path);
    END LOOP;
END
$$;

CREATE OR REPLACE PROCEDURE stardt._check(version stardt.versions, source jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model jsonb := version.model;
    features integer[] := stardt._texts(version.scoring -> 'features');
    path text := source ->> 'path';
    relations text[] :=  -- by role, from 1
        ARRAY[format('%I.%I', source #>> '{table,schema}', source #>> '{table,name}')];
    link record;
    joins text;
    counts text;
    counted jsonb;
    fault text;
BEGIN
    CALL stardt._check_keys(source -> 'keys', path);
    FOR link IN SELECT * FROM stardt._links(model, features) LOOP
        relations[link.role + 1] := link.relation;
        CALL stardt._check_unique(link.relation::regclass, 'r' || link.role, link.own_key,
            format('ROW(%s) IS NOT NULL AND %s', stardt._listed('%I', link.own_key),
                   coalesce(link.tests, 'true')), path);
        joins := concat_ws(' ', joins, link.joined);
        IF row_security_active(link.relation) OR NOT EXISTS (
            SELECT FROM pg_constraint JOIN pg_class c ON c.oid = conrelid
            WHERE contype = 'f' AND convalidated AND NOT (relkind = 'r' AND relhassubclass)
              AND conrelid = relations[link.parent + 1]::regclass
              AND confrelid = link.relation::regclass
              AND stardt._column_names(conrelid, conkey) <@ link.foreign_key
              AND cardinality(conkey) = cardinality(link.foreign_key)
        ) THEN
            counts := concat_ws(', ', counts, format(
                'count(*) FILTER (WHERE %s) AS "%s"', link.is_orphan, link.role));
        END IF;
    END LOOP;

    SELECT CASE WHEN attname IS NULL
        THEN format('the model needs the column %s, which %s lacks', its ->> 'column', relation)
        ELSE format('%s.%s is of type %s, and was %s in training', relation, attname,
                    format_type(atttypid, atttypmod), its #>> '{type,kind}') END
    INTO fault
    FROM unnest(features) AS feature
    CROSS JOIN LATERAL (SELECT model -> 'features' -> feature) AS f(its)
    CROSS JOIN LATERAL (SELECT relations[(its -> 'role')::integer + 1]) AS r(relation)
    LEFT JOIN pg_attribute ON attrelid = relation::regclass AND attname = its ->> 'column'
    LEFT JOIN stardt._column_type(atttypid, atttypmod) AS present ON true
    WHERE present.type -> 'kind' IS DISTINCT FROM its #> '{type,kind}';

    IF fault IS NULL AND counts IS NOT NULL AND NOT (source -> 'allow_orphans')::boolean THEN
        counted := stardt._value(format(
            'SELECT to_jsonb(c) FROM (SELECT count(*) AS total, %s FROM %s r0 %s) c',
            counts, stardt._source_rows(version, source), joins), path);
        SELECT format('%s%% of the rows find no match in %s, against %s%% in training; '
                      'load that table first, or set allow_orphans',
                      round(100 * orphans / total), relation, round(100 * usual))
        INTO fault
        FROM stardt._links(model, features),
            LATERAL (SELECT (counted -> 'total')::numeric, (counted -> role::text)::numeric,
                            (model -> 'orphans' -> role)::numeric / version.rows
                    ) AS c(total, orphans, usual)
        WHERE orphans > greatest(total * least(2 * usual, (1 + usual) / 2), total * (usual + 0.05),
                                 total * usual + 4 * sqrt(total * usual * (1 - usual)));
    END IF;
    IF fault IS NOT NULL THEN
        RAISE data_exception USING MESSAGE = fault;
    END IF;
END
$$;
