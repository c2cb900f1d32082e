-- What is checked before SQL trains, scores or promotes. These mirror the driver's checks, in
-- stardt/api/locating.py and stardt/star/checks.py.

CREATE OR REPLACE FUNCTION stardt._column_names(relation regclass, places smallint[]) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(attname::text) FROM pg_attribute
    WHERE attrelid = relation AND attnum = ANY (places)
$$;

-- Whether a link compares under another type or collation than the key's own, where keys such as
-- 'a' and 'A' may be equal.
CREATE OR REPLACE FUNCTION stardt._converts_key(
    relation regclass, key text[], parent regclass, foreign_key text[]
) RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM unnest(key, foreign_key) AS pair(own, theirs)
        JOIN pg_attribute a ON a.attrelid = relation AND a.attname = own
        JOIN pg_attribute b ON b.attrelid = parent AND b.attname = theirs
        WHERE (a.atttypid, a.attcollation) <> (b.atttypid, b.attcollation)
          AND NOT ARRAY[a.atttypid, b.atttypid]::regtype[] <@ '{int2,int4,int8}')
$$;

-- Refuses a key that is not unique among the rows that pass `tests`, which call the table `alias`.
-- It is compared as a link from the `foreign_key` of `parent` would, if there is one.
CREATE OR REPLACE PROCEDURE stardt._check_unique(
    relation regclass, alias text, key text[], tests text, path text,
    parent regclass, foreign_key text[]
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    listed text := stardt._listed('%I', key);
    keys text := format('SELECT %s FROM %s %s WHERE %s', listed, relation, alias, tests);
    repeated text;
BEGIN
    IF stardt._converts_key(relation, key, parent, foreign_key) THEN
        -- A union with none of the other side's keys has the type and collation that the link uses.
        keys := format('SELECT %s FROM %s WHERE false UNION ALL %s',
                       stardt._listed('%I', foreign_key), parent, keys);
    ELSIF EXISTS (
        SELECT FROM pg_index JOIN pg_class c ON c.oid = indrelid
        WHERE indrelid = relation AND indisunique AND indisvalid AND indpred IS NULL
          AND indexprs IS NULL AND NOT (relkind = 'r' AND relhassubclass)
          AND stardt._column_names(relation, indkey[:indnkeyatts - 1]) <@ key
          AND NOT EXISTS (
              SELECT FROM unnest(indkey::smallint[], indcollation::oid[]) AS part(place, sorted_by)
              JOIN pg_attribute ON attrelid = relation AND attnum = place
              WHERE attcollation <> sorted_by)
    ) THEN
        RETURN;
    END IF;
    repeated := stardt._value(format(
        'SELECT to_jsonb(ROW(%1$s)::text) FROM (%2$s) AS keys(%1$s)
         GROUP BY %1$s HAVING count(*) > 1 LIMIT 1',
        stardt._listed('key_%2$s', key), keys), path) #>> '{}';
    IF repeated IS NOT NULL THEN
        RAISE cardinality_violation USING MESSAGE = format(
            '%s has several rows with (%s) = %s, which must identify one row',
            relation, listed, repeated);
    END IF;
END
$$;

-- The same for a list that the driver made: the keys that a stored query relies on. A link
-- that names no parent starts at `root`.
CREATE OR REPLACE PROCEDURE stardt._check_keys(keys jsonb, path text, root regclass)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key jsonb;
    repeated text;
BEGIN
    FOR key IN SELECT jsonb_array_elements(keys) LOOP
        IF key -> 'overlap' IS NOT NULL THEN
            repeated := stardt._value(format(
                'SELECT to_jsonb(ROW(%1$s)::text) FROM (%2$s) AS versions(n, %1$s)',
                stardt._listed('key_%2$s', stardt._texts(key -> 'columns')),
                format(key ->> 'overlap', root)), path) #>> '{}';
            CONTINUE WHEN repeated IS NULL;
            RAISE cardinality_violation USING MESSAGE = format(
                '%s has several rows with (%s) = %s that are in force at the same time',
                (key ->> 'table')::regclass,
                stardt._listed('%I', stardt._texts(key -> 'columns')), repeated);
        END IF;
        CALL stardt._check_unique((key ->> 'table')::regclass, quote_ident(key ->> 'alias'),
                                  stardt._texts(key -> 'columns'), key ->> 'tests', path,
                                  coalesce((key ->> 'parent')::regclass, root),
                                  stardt._texts(key -> 'foreign_key'));
    END LOOP;
END
$$;

-- The table that plays a role when a version scores a source.
CREATE OR REPLACE FUNCTION stardt._relation(version stardt.versions, source jsonb, role integer)
RETURNS regclass LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%I.%I', its #>> '{table,schema}', its #>> '{table,name}')::regclass
    FROM (SELECT CASE role WHEN 0 THEN source
                           ELSE version.model #> '{star,roles,all}' -> role END) AS r(its)
$$;

-- Refuses a version whose columns are gone or retyped, or whose joins would multiply rows.
CREATE OR REPLACE PROCEDURE stardt._check_model(version stardt.versions, source jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    features integer[] := stardt._texts(version.scoring -> 'features');
    reference text := version.name || '@' || version.version;
    link record;
    fault text;
BEGIN
    IF (version.scoring -> 'fixed')::boolean AND source -> 'dated' = 'false'
       AND source -> 'question' IS NULL THEN
        RAISE data_exception USING MESSAGE = format(
            '%s was trained as of one date, and a view or a job that has no as_of of its own '
            'would always score at that', reference);
    END IF;
    CALL stardt._check_keys(version.scoring -> 'keys', source ->> 'path',
                            stardt._relation(version, source, 0));
    FOR link IN SELECT * FROM stardt._links(version.model, features) LOOP
        CALL stardt._check_unique(link.relation::regclass, 'r' || link.role, link.own_key,
            format('ROW(%s) IS NOT NULL AND %s', stardt._listed('%I', link.own_key),
                   coalesce(link.tests, 'true')), source ->> 'path',
            stardt._relation(version, source, link.parent), link.foreign_key);
    END LOOP;

    SELECT CASE WHEN attname IS NULL
        THEN format('%s needs the column %s, which %s lacks', reference, its ->> 'column', relation)
        ELSE format('%s.%s is of type %s, and was %s when %s was trained', relation, attname,
                    format_type(atttypid, atttypmod), its #>> '{type,kind}', reference) END
    INTO fault
    FROM unnest(features) AS feature
    CROSS JOIN LATERAL (SELECT version.model -> 'features' -> feature) AS f(its)
    CROSS JOIN stardt._relation(version, source, (its -> 'role')::integer) AS relation
    LEFT JOIN pg_attribute ON attrelid = relation AND attname = its ->> 'column'
    LEFT JOIN stardt._column_type(atttypid, atttypmod) AS present ON true
    WHERE present.type -> 'kind' IS DISTINCT FROM its #> '{type,kind}';
    IF FOUND THEN
        RAISE data_exception USING MESSAGE = fault;
    END IF;
END
$$;

CREATE OR REPLACE PROCEDURE stardt._check_orphans(version stardt.versions, source jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    features integer[] := stardt._texts(version.scoring -> 'features');
    joins text;
    counts text;
    query text;
    counted jsonb := '{}';
    fault text;
BEGIN
    SELECT format('%s has no rows; load it first, or set allow_orphans', relation) INTO fault
    FROM jsonb_array_elements_text(version.scoring -> 'summarised') AS relation
    WHERE stardt._value(format('SELECT to_jsonb(1) FROM %s LIMIT 1', relation),
                        source ->> 'path') IS NULL;
    IF FOUND THEN
        RAISE data_exception USING MESSAGE = fault;
    END IF;

    SELECT string_agg(joined, ' ' ORDER BY role),
           string_agg(format('count(*) FILTER (WHERE %s) AS "%s"', is_orphan, role), ', ')
           FILTER (WHERE row_security_active(relation) OR NOT EXISTS (
               SELECT FROM pg_constraint JOIN pg_class c ON c.oid = conrelid
               WHERE contype = 'f' AND convalidated AND NOT (relkind = 'r' AND relhassubclass)
                 AND conrelid = stardt._relation(version, source, parent)
                 AND confrelid = relation::regclass
                 AND stardt._column_names(conrelid, conkey) <@ foreign_key
                 AND cardinality(conkey) = cardinality(foreign_key)))
    INTO joins, counts FROM stardt._links(version.model, features);
    FOREACH query IN ARRAY array_remove(ARRAY[
        'SELECT count(*) AS total, ' || counts
            || format(' FROM %s r0 %s', stardt._source_rows(version, source), joins),
        format(version.scoring ->> 'orphans', stardt._source_rows(version, source))
    ], NULL) LOOP
        counted := counted || stardt._value(
            format('SELECT to_jsonb(c) FROM (%s) c', query), source ->> 'path');
    END LOOP;

    SELECT format('%s%% of the rows find no match in %s, against %s%% in training; '
                  'load that table first, or set allow_orphans',
                  round(100 * orphans / total), stardt._relation(version, source, role::integer),
                  round(100 * usual))
    INTO fault
    FROM jsonb_object_keys(counted - 'total') AS role,
        LATERAL (SELECT (counted -> 'total')::numeric, (counted -> role)::numeric,
                        (version.model -> 'orphans' -> role::integer)::numeric / version.rows
                ) AS c(total, orphans, usual)
    WHERE orphans > greatest(total * least(2 * usual, (1 + usual) / 2), total * (usual + 0.05),
                             total * usual + 4 * sqrt(total * usual * (1 - usual)));
    IF FOUND THEN
        RAISE data_exception USING MESSAGE = fault;
    END IF;
END
$$;
