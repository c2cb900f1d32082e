-- The versions of models, and which one is promoted. The driver calls these routines too.
--
-- Every routine in this schema runs with its caller's rights, and names the owner of the rows that
-- it reads: row security does not bind a superuser or the role that installed. Whoever changes a
-- model first locks its row in stardt.models.

-- NAME@VERSION, or NAME for the promoted version.
CREATE OR REPLACE FUNCTION stardt._version(reference text) RETURNS stardt.versions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := coalesce(regexp_match(reference, '^(.*)@([0-9]+)$'), ARRAY[reference]);
    stored stardt.versions;
BEGIN
    SELECT v.* INTO stored FROM stardt.versions v JOIN stardt.models USING (owner, name)
    WHERE owner = current_user AND name = parts[1]
      AND version = coalesce(parts[2]::numeric, promoted);
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE =
            format('the role %s has no model named "%s"', current_user, reference);
    END IF;
    RETURN stored;
END
$$;

CREATE OR REPLACE FUNCTION stardt._locked(model_name text) RETURNS stardt.models
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model stardt.models;
BEGIN
    SELECT * INTO model FROM stardt.models
    WHERE owner = current_user AND name = model_name FOR UPDATE;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE =
            format('the role %s has no model named "%s"', current_user, model_name);
    END IF;
    RETURN model;
END
$$;

-- Adds a version, given its columns, and returns its number. The first is promoted at once.
CREATE OR REPLACE FUNCTION stardt._register(model_name text, columns jsonb) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    number integer;
BEGIN
    IF coalesce(model_name, '') ~ '^$|@[0-9]+$' THEN
        RAISE invalid_parameter_value USING MESSAGE =
            'the model needs a name, and one that does not end in @ and a number';
    END IF;
    INSERT INTO stardt.models AS m (name, promoted) VALUES (model_name, 1)
    ON CONFLICT ON CONSTRAINT models_pkey DO UPDATE SET latest = m.latest + 1
    RETURNING latest INTO number;
    INSERT INTO stardt.versions (name, version, promoted_at, seconds, rows, spec, metrics,
                                 format_version, model, nodes, scoring, trial)
    SELECT model_name, number, CASE number WHEN 1 THEN clock_timestamp() END, seconds, rows, spec,
           metrics, format_version, model, nodes, scoring, trial
    FROM jsonb_populate_record(NULL::stardt.versions, columns);
    RETURN number;
END
$$;

-- The views that follow a model, and that have not been dropped or replaced since.
CREATE OR REPLACE FUNCTION stardt._followers(model_name text)
RETURNS TABLE (schema_name text, view_name text, mark text, source jsonb)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT nspname::text, relname::text, v.mark, v.source
    FROM stardt.views v
    JOIN pg_description d ON description = v.mark AND classoid = 'pg_class'::regclass
    JOIN pg_class c ON c.oid = d.objoid AND relkind = 'v'
        AND pg_get_userbyid(relowner) = current_user  -- anyone can copy a comment
    JOIN pg_namespace n ON n.oid = relnamespace
    WHERE v.owner = current_user AND v.name = model_name
    ORDER BY 1, 2
$$;

-- Makes a view of the promoted version's scores, which each promotion will make again.
CREATE OR REPLACE FUNCTION stardt._follow(
    model_name text, schema_name text, view_name text, source jsonb
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_mark text := format('Made by stardt, to follow %s (%s)', model_name, gen_random_uuid());
BEGIN
    PERFORM stardt._locked(model_name);
    PERFORM stardt._write(
        stardt._version(model_name), source, schema_name, view_name, 'view', new_mark);
    DELETE FROM stardt.views WHERE owner = current_user AND name = model_name
        AND mark NOT IN (SELECT mark FROM stardt._followers(model_name));
    INSERT INTO stardt.views (name, mark, source) VALUES (model_name, new_mark, source);
END
$$;

-- Why a version cannot take the promoted one's place; NULL if it can.
CREATE OR REPLACE FUNCTION stardt._refusal(candidate stardt.versions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%s@%s would change the columns of %s from (%s) to (%s); drop that first',
                  candidate.name, candidate.version, output, was, would)
    FROM (SELECT format('the view %s.%s', schema_name, view_name)
          FROM stardt._followers(candidate.name)
          UNION ALL
          SELECT format('the table %s.%s, which the job %s adds to,', nspname, relname, name)
          FROM stardt.jobs
          JOIN pg_namespace n ON nspname = scoring #>> '{into,schema}'
          JOIN pg_class ON relnamespace = n.oid AND relname = scoring #>> '{into,name}'
          WHERE owner = current_user AND scores = candidate.name AND scoring ->> 'mode' <> 'replace'
         ) AS outputs(output),
         stardt._signature(stardt._version(candidate.name)) AS was,
         stardt._signature(candidate) AS would
    WHERE was <> would LIMIT 1
$$;

CREATE OR REPLACE FUNCTION stardt._signature(version stardt.versions) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(name || CASE WHEN place > 1 THEN ''
                                   WHEN version.model -> 'classes' = '[]' THEN ' double precision'
                                   ELSE ' ' || stardt._sql_type(version.model #> '{star,target,type}')
                              END, ', ' ORDER BY place)
    FROM jsonb_array_elements_text(version.scoring -> 'columns') WITH ORDINALITY AS c(name, place)
$$;

-- Puts a version in the promoted one's place, in the registry and in every view that follows it.
CREATE OR REPLACE FUNCTION stardt._switch(chosen stardt.versions, history integer[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    refusal text := stardt._refusal(chosen);
    followed jsonb;
BEGIN
    IF refusal IS NOT NULL THEN
        RAISE invalid_table_definition USING MESSAGE = refusal;
    END IF;
    FOR followed IN SELECT source FROM stardt._followers(chosen.name) LOOP
        CALL stardt._check_model(chosen, followed);
    END LOOP;
    UPDATE stardt.models SET promoted = chosen.version, earlier = history
    WHERE owner = current_user AND name = chosen.name;
    UPDATE stardt.versions SET promoted_at = clock_timestamp()
    WHERE owner = current_user AND name = chosen.name AND version = chosen.version;
    PERFORM stardt._write(chosen, source, schema_name, view_name, 'view', mark)
    FROM stardt._followers(chosen.name);
END
$$;

-- By default, the latest version. With a metric, it must be no worse than the promoted one.
CREATE OR REPLACE FUNCTION stardt.promote(
    name text, version integer DEFAULT NULL, metric text DEFAULT NULL
) RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model stardt.models := stardt._locked(name);
    chosen stardt.versions := stardt._version(name || '@' || coalesce(version, (
        SELECT max(v.version) FROM stardt.versions v
        WHERE v.owner = current_user AND v.name = model.name)));
    verdict record;
BEGIN
    IF chosen.version <> model.promoted THEN
        IF metric IS NOT NULL THEN
            SELECT * INTO verdict FROM stardt._judge(chosen, metric);
            IF NOT verdict.passed THEN
                RAISE invalid_parameter_value USING MESSAGE = verdict.message;
            END IF;
        END IF;
        PERFORM stardt._switch(chosen, model.promoted || model.earlier);
    END IF;
    RETURN chosen.version;
END
$$;

-- Undoes the last promotion that has not been undone.
CREATE OR REPLACE FUNCTION stardt.roll_back(name text) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model stardt.models := stardt._locked(name);
    -- Dropping a version may have left the promoted one next in line.
    next integer := (SELECT min(place) FROM generate_subscripts(model.earlier, 1) AS place
                     WHERE model.earlier[place] <> model.promoted);
BEGIN
    IF next IS NULL THEN
        RAISE undefined_object USING MESSAGE =
            format('no version of "%s" was promoted before version %s', name, model.promoted);
    END IF;
    PERFORM stardt._switch(stardt._version(name || '@' || model.earlier[next]),
                           model.earlier[next + 1:]);
    RETURN model.earlier[next];
END
$$;

-- Drops one version or, given none, the whole model. What is in use is refused.
CREATE OR REPLACE FUNCTION stardt.drop_model(name text, version integer DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model stardt.models := stardt._locked(name);
    doomed stardt.versions := stardt._version(concat(name, '@' || version));
    whole boolean := version IS NULL;
    fault text;
BEGIN
    SELECT 'is promoted; promote another version first' INTO fault WHERE version = model.promoted
    UNION ALL
    SELECT format('is followed by the view %s.%s; drop that first', schema_name, view_name)
    FROM stardt._followers(name) WHERE whole
    UNION ALL
    SELECT format('is used by the job %s; drop that first', j.name) FROM stardt.jobs j
    WHERE owner = current_user AND CASE
        WHEN whole THEN model.name IN (trains, regexp_replace(scores, '@[0-9]+$', ''))
        ELSE scores = model.name || '@' || version END;
    IF FOUND THEN
        RAISE dependent_objects_still_exist USING MESSAGE =
            concat(name, '@' || version, ' ', fault);
    ELSIF whole THEN
        DELETE FROM stardt.models m WHERE owner = current_user AND m.name = model.name;
    ELSE
        DELETE FROM stardt.versions v
        WHERE owner = current_user AND v.name = model.name AND v.version = doomed.version;
        UPDATE stardt.models m SET earlier = array_remove(earlier, doomed.version)
        WHERE owner = current_user AND m.name = model.name;
    END IF;
END
$$;

-- The versions of a model or, given none, the promoted version of each.
CREATE OR REPLACE FUNCTION stardt._list_versions(model_name text) RETURNS SETOF jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET TimeZone = UTC AS $$
    SELECT jsonb_build_object(
        'name', name, 'version', version, 'promoted', version = promoted,
        'trained_at', date_trunc('second', trained_at),
        'promoted_at', date_trunc('second', promoted_at),
        'seconds', seconds, 'rows', rows, 'spec', spec, 'metrics', metrics)
    FROM stardt.versions JOIN stardt.models USING (owner, name)
    WHERE owner = current_user AND coalesce(name = model_name, version = promoted)
    ORDER BY name, version
$$;
