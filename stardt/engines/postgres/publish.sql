-- Writes a query to a lasting table or view. This block is run by the driver, which needs nothing
-- installed, and is also the body of stardt._publish, which jobs call.
--
-- It reads `schema_name`, `table_name`, `query`, `mode` (replace, append, new or view), `key` (for
-- new) and `mark` (the comment), and sets `written`.
--
-- A table is refilled by DELETE and INSERT. Readers then never wait, and all that hangs on the
-- table stays. After TRUNCATE or a swap, a reader with an earlier snapshot would find it empty.
DECLARE
    target text := format('%I.%I', schema_name, table_name);
    draft text := format('%I.stardt_draft_%s', schema_name, pg_backend_pid());
    kind text := CASE mode WHEN 'view' THEN 'VIEW' ELSE 'TABLE' END;
    creation text := format('%s %s %s AS %s', kind, target,
                            CASE mode WHEN 'view' THEN 'WITH (security_invoker)' END, query);
    old record;
    lists text[];
    step text;
    steps text[];
    listed text;
    is_new text := 'true';
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('stardt ' || target, 0));
    SELECT c.oid, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END AS kind, relrowsecurity,
           pg_get_userbyid(relowner) AS owner, obj_description(c.oid, 'pg_class') AS mark
    INTO old FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = schema_name AND relname = table_name;

    step := CASE
        WHEN old.oid IS NULL THEN NULL
        WHEN coalesce(old.mark, '') !~ '^Made by stardt($|,)'
            THEN 'exists and stardt did not make it, so it will not be replaced'
        -- Its owner's triggers would run with our rights.
        WHEN old.owner <> current_user THEN format('belongs to the role %s', old.owner)
        WHEN old.kind = 'VIEW' AND mode IN ('append', 'new') THEN 'is a view, and takes no rows'
        WHEN row_security_active(old.oid) OR old.relrowsecurity AND mode = 'view'
            THEN 'has row-level security, which keeps stardt from replacing its rows'
        WHEN mode = 'replace' THEN (
            SELECT format('cannot be replaced, since the foreign key %s would then delete or '
                          'change rows of %s', conname, conrelid::regclass)
            FROM pg_constraint WHERE confrelid = old.oid AND confdeltype IN ('c', 'n', 'd') LIMIT 1)
    END;
    IF step IS NOT NULL THEN
        RAISE wrong_object_type USING MESSAGE = format('%s.%s %s', schema_name, table_name, step);
    END IF;

    IF old.kind = 'TABLE' AND kind = 'TABLE' THEN
        EXECUTE format('CREATE UNLOGGED TABLE %s AS %s WITH NO DATA', draft, query);
        SELECT array_agg(columns ORDER BY place) INTO lists
        FROM unnest(ARRAY[old.oid, draft::regclass::oid]) WITH ORDINALITY AS t(relation, place),
        LATERAL (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)),
                                   ', ' ORDER BY attname)
                 FROM pg_attribute
                 WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped) AS c(columns);
        IF lists[1] <> lists[2] AND mode <> 'replace' THEN
            RAISE datatype_mismatch USING MESSAGE = format(
                '%s.%s has the columns (%s), and the new rows have (%s); '
                'write to another table, or discard its rows with --mode replace',
                schema_name, table_name, lists[1], lists[2]);
        ELSIF lists[1] <> lists[2] THEN
            -- A column stays if it is in its place, or if something hangs on it.
            WITH columns AS (
                SELECT attrelid, attname, format_type(atttypid, atttypmod) AS type,
                       rank() OVER (PARTITION BY attrelid ORDER BY attnum) AS place,
                       attacl IS NOT NULL OR EXISTS (
                           SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass
                           AND refobjid = attrelid AND refobjsubid = attnum) AS used
                FROM pg_attribute
                WHERE attrelid IN (old.oid, draft::regclass) AND attnum > 0 AND NOT attisdropped
            ), paired AS (
                SELECT attname, type, was.place AS was, wanted.place AS wanted,
                       wanted.place IS NOT NULL AND was.used IS TRUE OR bool_and(
                           was.place IS NOT DISTINCT FROM wanted.place
                       ) OVER (ORDER BY wanted.place) AS stays
                FROM (SELECT * FROM columns WHERE attrelid = old.oid) AS was
                FULL JOIN (SELECT * FROM columns WHERE attrelid <> old.oid) AS wanted
                    USING (attname, type)
            )
            SELECT array_agg(format('DROP %I', attname)) FILTER (WHERE was > 0)
                   || array_agg(format('ADD %I %s', attname, type) ORDER BY wanted)
                      FILTER (WHERE wanted > 0)
            INTO steps FROM paired WHERE NOT stays;
            EXECUTE format('ALTER TABLE %s %s', target, array_to_string(steps, ', '));
        END IF;
        SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) INTO listed
        FROM pg_attribute WHERE attrelid = draft::regclass AND attnum > 0;
        EXECUTE format('DROP TABLE %s', draft);

        IF mode = 'replace' THEN
            EXECUTE format('DELETE FROM %s', target);
        ELSIF mode = 'new' THEN
            -- The first test can be hashed. The second runs only for a key with a NULL in it.
            SELECT format('NOT EXISTS (SELECT FROM %1$s o WHERE (%2$s) = (%3$s))
                           AND (ROW(%3$s) IS NOT NULL OR NOT EXISTS (
                               SELECT FROM %1$s o WHERE (%2$s) IS NOT DISTINCT FROM (%3$s)))',
                          target, string_agg(format('o.%I', part), ', '),
                          string_agg(format('n.%I', part), ', '))
            INTO is_new FROM unnest(key) AS part;
        END IF;
        EXECUTE format('INSERT INTO %s (%s) SELECT * FROM (%s) AS n WHERE %s',
                       target, listed, query, is_new);
        GET DIAGNOSTICS written = ROW_COUNT;
    ELSIF old.oid IS NULL THEN
        EXECUTE 'CREATE ' || creation;
        GET DIAGNOSTICS written = ROW_COUNT;
    ELSE
        BEGIN
            IF old.kind = kind THEN
                EXECUTE 'CREATE OR REPLACE ' || creation;
                creation := NULL;
            END IF;
        EXCEPTION WHEN invalid_table_definition THEN
            IF old.mark = mark AND mark <> 'Made by stardt' THEN
                RAISE;  -- a view that follows a model never changes its columns
            END IF;
        END;
        IF creation IS NOT NULL THEN
            SELECT array_agg(attname::text), array_agg(format(
                'GRANT %s %s ON %s TO %s %s', privilege_type, '(' || quote_ident(attname) || ')',
                target, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END))
            INTO lists, steps
            FROM (SELECT NULL AS attname, relacl FROM pg_class WHERE oid = old.oid
                  UNION ALL
                  SELECT attname, attacl FROM pg_attribute WHERE attrelid = old.oid) AS granted,
                 aclexplode(relacl);
            EXECUTE format('DROP %s %s', old.kind, target);
            EXECUTE 'CREATE ' || creation;
            GET DIAGNOSTICS written = ROW_COUNT;
            -- Default privileges may have given it some that the old one had lost.
            FOR step IN
                SELECT format('REVOKE ALL ON %s FROM %s', target,
                              CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
                FROM pg_class, aclexplode(relacl)
                WHERE oid = target::regclass AND grantee <> relowner
                UNION ALL
                SELECT statement FROM unnest(lists, steps) AS granted(part, statement)
                WHERE part IS NULL OR part IN (
                    SELECT attname FROM pg_attribute WHERE attrelid = target::regclass)
            LOOP
                EXECUTE step;
            END LOOP;
        END IF;
    END IF;
    -- A needless COMMENT would wait for a vacuum of the table, or cancel it.
    IF obj_description(target::regclass, 'pg_class') IS DISTINCT FROM mark THEN
        EXECUTE format('COMMENT ON %s %s IS %L', kind, target, mark);
    END IF;
END;
