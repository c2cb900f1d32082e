-- Makes the stardt schema, or brings it up to date. Running it again changes nothing.
DO $install$
DECLARE
    callers_path pg_catalog.text := pg_catalog.current_setting('search_path');
    callers_check pg_catalog.text := pg_catalog.current_setting('check_function_bodies');
    revision pg_catalog.text;
BEGIN
PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
PERFORM pg_advisory_xact_lock(x'737461726474'::bigint);  -- "stardt": one installer at a time

-- IF NOT EXISTS would ask for CREATE on the database even where the schema is there.
IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'stardt') THEN
    BEGIN
        CREATE SCHEMA stardt;
    EXCEPTION WHEN duplicate_schema OR unique_violation THEN
        NULL;  -- `stardt index build` has just made it
    END;
END IF;
IF EXISTS (SELECT FROM pg_tables WHERE (schemaname, tablename) = ('stardt', 'alembic_version')) THEN
    revision := (SELECT version_num FROM stardt.alembic_version);
END IF;
{migrations}
IF revision IS DISTINCT FROM '{head}' THEN
    RAISE feature_not_supported USING MESSAGE = format(
        'the stardt schema is at revision %s, which needs a newer stardt', revision);
END IF;

-- Routines hold no data, so they are replaced whenever their source has changed.
IF obj_description('stardt.alembic_version'::regclass, 'pg_class') IS DISTINCT FROM '{stamp}' THEN
PERFORM set_config('check_function_bodies', 'off', true);  -- one may call another that comes later
EXECUTE $routines$
{routines}
$routines$;
COMMENT ON TABLE stardt.alembic_version IS '{stamp}';
END IF;

PERFORM set_config('check_function_bodies', callers_check, true);
PERFORM set_config('search_path', callers_path, true);
END
$install$;
