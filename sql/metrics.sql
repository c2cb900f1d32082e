-- Measuring versions by their output columns, and the test that a new one must pass.
--
-- A version's `trial` is a source with a row for each labelled row of its root. It has the row's
-- `id` and `actual` target, whether the version `held` it out, and whether it may have `seen` it.

-- 1 if more is better, and -1 if less is.
CREATE OR REPLACE FUNCTION stardt._direction(metric text) RETURNS integer
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF metric IN ('log_loss', 'rmse', 'mae') THEN
        RETURN -1;
    ELSIF metric IN ('accuracy', 'auc', 'r2') THEN
        RETURN 1;
    END IF;
    RAISE invalid_parameter_value USING MESSAGE =
        format('there is no metric "%s"; there are log_loss, accuracy, auc, rmse, mae and r2', metric);
END
$$;

-- The last columns of a classifier are the probabilities of its classes.
CREATE OR REPLACE FUNCTION stardt._class_measures(version stardt.versions, scores text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format($query$
        SELECT jsonb_build_object(
            'rows', coalesce(sum(n), 0), 'accuracy', sum(hits)::float8 / sum(n),
            'log_loss', sum(loss) / sum(n),
            'auc', sum(high * (so_far - low / 2.0))::float8 / nullif(sum(high) * sum(low), 0))
        FROM (SELECT count(*) AS n, count(*) FILTER (WHERE hit) AS hits,
                     sum(-ln(greatest(chance, 1e-15))) AS loss,
                     count(*) FILTER (WHERE class = 2) AS high,
                     count(*) FILTER (WHERE class = 1) AS low,
                     sum(count(*) FILTER (WHERE class = 1)) OVER (ORDER BY score) AS so_far
              FROM (SELECT CASE actual %s END AS hit, CASE actual %s END AS chance, %s
                    FROM %s) AS outcomes
              GROUP BY score) AS ranks$query$,
        string_agg(format('WHEN %1$L THEN prediction = %1$L', class), ' '),
        string_agg(format('WHEN %L THEN %I', class, probability), ' '),
        CASE count(*) WHEN 2 THEN format(
            'CASE actual %s END AS class, %I AS score',
            string_agg(format('WHEN %L THEN %s', class, place), ' '),
            min(probability) FILTER (WHERE place = 2)) ELSE '0 AS class, 0 AS score' END,
        scores)
    FROM stardt._texts(version.model -> 'classes') AS classes,
        stardt._texts(version.scoring -> 'columns') AS columns,
        unnest(classes, columns[cardinality(columns) - cardinality(classes) + 1:])
            WITH ORDINALITY AS c(class, probability, place)
$$;

-- A query for a version's metrics, as one object, given its scores of some trial rows.
CREATE OR REPLACE FUNCTION stardt._measures(version stardt.versions, scores text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN version.model -> 'classes' <> '[]' THEN stardt._class_measures(version, scores)
    ELSE format($query$
        SELECT jsonb_build_object(
            'rows', count(*), 'rmse', sqrt(avg(miss * miss)), 'mae', avg(abs(miss)),
            'r2', 1 - avg(miss * miss) / nullif(var_pop(truth), 0))
        FROM (SELECT actual::float8 AS truth, prediction - actual::float8 AS miss FROM %s) AS outcomes
        $query$, scores) END
$$;

CREATE OR REPLACE FUNCTION stardt._held_out_metrics(version stardt.versions) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT metrics
    FROM format('(%s) AS s WHERE held', stardt._scores(version, version.trial, NULL)) AS scores,
         stardt._value(stardt._measures(version, scores), version.trial ->> 'path') AS metrics
    WHERE metrics -> 'rows' > '0'
$$;

-- Whether a version is no worse than the promoted one, on the rows that it held out and that the
-- promoted one cannot have learned from.
CREATE OR REPLACE FUNCTION stardt._judge(
    candidate stardt.versions, metric text,
    OUT passed boolean, OUT message text, OUT comparison jsonb
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    direction integer := stardt._direction(metric);
    promoted stardt.versions := stardt._version(candidate.name);
    new_name text := candidate.name || '@' || candidate.version;
    old_name text := promoted.name || '@' || promoted.version;
    obstacle text;
    new_value numeric;
    old_value numeric;
BEGIN
    IF candidate.trial IS NULL OR promoted.trial IS NULL THEN
        obstacle := 'id3_bitmap does not record which rows it learned from';
    ELSIF candidate.trial -> 'question' <> promoted.trial -> 'question' THEN
        obstacle := 'they differ in their root, its key or their target';
    ELSE
        CALL stardt._check_model(candidate, candidate.trial);
        CALL stardt._check_model(promoted, promoted.trial);
        comparison := stardt._value(format(
            'WITH stardt_new AS MATERIALIZED (SELECT * FROM (%s) AS s WHERE held),
                  stardt_old AS MATERIALIZED (SELECT * FROM (%s) AS s WHERE NOT seen)
             SELECT jsonb_build_object(''candidate'', (%s), ''promoted'', (%s))',
            stardt._scores(candidate, candidate.trial, NULL),
            stardt._scores(promoted, promoted.trial, NULL),
            stardt._measures(candidate, 'stardt_new WHERE id IN (SELECT id FROM stardt_old)'),
            stardt._measures(promoted, 'stardt_old WHERE id IN (SELECT id FROM stardt_new)')
        ), concat_ws(', ', nullif(candidate.trial ->> 'path', ''),
                           nullif(promoted.trial ->> 'path', '')));
        new_value := comparison -> 'candidate' ->> metric;
        old_value := comparison -> 'promoted' ->> metric;
        IF comparison #> '{candidate,rows}' = '0' THEN
            obstacle := 'it held out no row that the other cannot have learned from';
        ELSIF new_value IS NULL OR old_value IS NULL THEN
            obstacle := format('the held-out rows give no %s', metric);
        END IF;
    END IF;
    -- The tolerance keeps the order of a sum from making an equal model worse.
    passed := obstacle IS NULL AND direction * (new_value - old_value) >= -1e-9 * abs(old_value);
    message := CASE WHEN obstacle IS NULL
        THEN format('%s is %s than %s: %s %s against %s, on %s rows that neither learned from',
                    new_name, CASE WHEN passed THEN 'no worse' ELSE 'worse' END, old_name, metric,
                    round(new_value, 5), round(old_value, 5), comparison #> '{candidate,rows}')
        ELSE format('%s cannot be compared with %s, since %s; `stardt models promote` promotes it '
                    'untested', new_name, old_name, obstacle) END;
END
$$;
