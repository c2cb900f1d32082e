-- Jobs and the log of their runs. `stardt job run` trains in Python, and shares all the rest.
--
-- A run is logged in a transaction of its own, and then works in one more: all of it happens, or
-- none. That second transaction locks the run's row, as a sign of life, and then the job's, so that
-- runs take turns.

CREATE OR REPLACE FUNCTION stardt._job(job_name text) RETURNS stardt.jobs
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job stardt.jobs;
BEGIN
    SELECT * INTO job FROM stardt.jobs WHERE owner = current_user AND name = job_name;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE =
            format('the role %s has no job named "%s"', current_user, job_name);
    END IF;
    RETURN job;
END
$$;

-- Why the caller cannot use pg_cron here; NULL if it can.
CREATE OR REPLACE FUNCTION stardt._without_pg_cron() RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE
        WHEN NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_cron')
            THEN 'pg_cron is not installed in this database'
        WHEN NOT has_schema_privilege('cron', 'USAGE')
            THEN format('pg_cron needs: GRANT USAGE ON SCHEMA cron TO %I', current_user)
    END
$$;

-- Makes pg_cron's list agree with a job, or with its absence.
CREATE OR REPLACE PROCEDURE stardt._schedule(job_name text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry text := 'stardt ' || job_name;
BEGIN
    IF stardt._without_pg_cron() IS NULL THEN
        PERFORM cron.unschedule(jobid) FROM cron.job
        WHERE username = current_user AND jobname = entry;
        PERFORM cron.schedule(entry, schedule, format('CALL stardt.run_job(%L)', job_name))
        FROM stardt.jobs WHERE owner = current_user AND name = job_name AND scheduler = 'pg_cron';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION stardt._save_job(job_name text, columns jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO stardt.jobs SELECT * FROM jsonb_populate_record(
        NULL::stardt.jobs, columns || jsonb_build_object('owner', current_user, 'name', job_name))
    ON CONFLICT (owner, name) DO UPDATE
    SET (spec, schedule, scheduler, trains, metric, training, obstacle, scores, scoring) = (
        excluded.spec, excluded.schedule, excluded.scheduler, excluded.trains, excluded.metric,
        excluded.training, excluded.obstacle, excluded.scores, excluded.scoring);
    CALL stardt._schedule(job_name);
END
$$;

CREATE OR REPLACE FUNCTION stardt._drop_job(job_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM stardt.jobs WHERE owner = current_user AND name = job_name;
    CALL stardt._schedule(job_name);
END
$$;

-- A run that was killed could not log its end. It is known by the lock that it no longer holds; one
-- that has only just started is given a moment to take it.
CREATE OR REPLACE PROCEDURE stardt._mark_abandoned()
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE stardt.runs SET status = 'abandoned', message = 'it was killed, and changed nothing'
    WHERE owner = current_user AND id IN (
        SELECT id FROM stardt.runs r
        WHERE owner = current_user AND status = 'running'
          AND (started_at < clock_timestamp() - interval '10 s' OR r.pid IS NOT NULL
               AND NOT EXISTS (SELECT FROM pg_stat_activity a WHERE a.pid = r.pid))
        FOR UPDATE SKIP LOCKED)
$$;

-- `backend` is the one that will do the work, if that is known.
CREATE OR REPLACE FUNCTION stardt._start_run(job_name text, backend integer) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    CALL stardt._mark_abandoned();
    INSERT INTO stardt.runs (job, pid) VALUES ((stardt._job(job_name)).name, backend) RETURNING id
$$;

CREATE OR REPLACE FUNCTION stardt._take_turn(run bigint) RETURNS stardt.jobs
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job_name text;
BEGIN
    SELECT job INTO job_name FROM stardt.runs WHERE owner = current_user AND id = run FOR UPDATE;
    PERFORM FROM stardt.jobs WHERE owner = current_user AND name = job_name FOR UPDATE;
    -- The driver leaves this transaction idle while it trains.
    PERFORM set_config('idle_in_transaction_session_timeout', '0', true);
    RETURN stardt._job(job_name);
END
$$;

-- Builds the bitmap index of the job's star as it is now, grows ID3, and returns the new version.
CREATE OR REPLACE FUNCTION stardt._retrain(job stardt.jobs) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    started timestamptz := clock_timestamp();
    plan jsonb := job.training;
    model jsonb := plan -> 'model';
    columns text[] := stardt._texts(plan -> 'columns');
    grown jsonb;
BEGIN
    CALL stardt._check_keys(plan -> 'keys', plan #>> '{trial,path}', NULL);
    PERFORM set_config('search_path', plan #>> '{trial,path}', true);
    EXECUTE 'CREATE TEMPORARY VIEW stardt_star AS ' || (plan ->> 'query');
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    grown := stardt._id3('pg_temp.stardt_star', columns[1], columns[2:],
                         (model #> '{learner,max_depth}')::integer,
                         (model #> '{learner,max_bins}')::integer);
    DROP VIEW pg_temp.stardt_star;

    -- The tree is the view's. Its features and target become those of the star again.
    model := jsonb_set(model, '{star,target,type}', grown #> '{star,target,type}')
        || jsonb_build_object(
            'classes', grown -> 'classes', 'trees', grown -> 'trees',
            'orphans', stardt._value(plan ->> 'orphans', plan #>> '{trial,path}'),
            'features', ARRAY(
                SELECT own || (seen - 'role' - 'column')
                FROM ROWS FROM (jsonb_array_elements(model -> 'features'),
                                jsonb_array_elements(grown -> 'features')) AS f(own, seen)));
    RETURN stardt._register_id3(job.trains, model, job.spec -> 'train', plan -> 'trial', started);
END
$$;

-- Judges the version that the run trained, if any; scores; promotes; and logs it all. Promotion
-- comes last, since it keeps readers out of the views until the commit.
CREATE OR REPLACE FUNCTION stardt._finish_run(run bigint, new_version integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job stardt.jobs := stardt._take_turn(run);
    outcome stardt.runs;
    candidate stardt.versions;
    scorer stardt.versions;
    source jsonb := job.scoring -> 'source';
BEGIN
    IF new_version IS NOT NULL THEN
        outcome.trained := job.trains || '@' || new_version;
        candidate := stardt._version(outcome.trained);
        outcome.promoted := new_version = 1;
        outcome.message := stardt._refusal(candidate);
        IF NOT outcome.promoted AND outcome.message IS NULL THEN
            SELECT * INTO outcome.promoted, outcome.message, outcome.comparison
            FROM stardt._judge(candidate, job.metric);
        END IF;
    END IF;
    IF job.scores IS NOT NULL THEN
        scorer := CASE WHEN outcome.promoted AND job.scores = job.trains THEN candidate
                       ELSE stardt._version(job.scores) END;
        CALL stardt._check_keys(source -> 'keys', source ->> 'path', NULL);
        CALL stardt._check_model(scorer, source);
        IF NOT (source -> 'allow_orphans')::boolean THEN
            CALL stardt._check_orphans(scorer, source);
        END IF;
        outcome.scored_with := scorer.name || '@' || scorer.version;
        outcome.rows := stardt._write(
            scorer, source, job.scoring #>> '{into,schema}',
            job.scoring #>> '{into,name}', job.scoring ->> 'mode');
    END IF;
    IF outcome.promoted THEN
        PERFORM stardt.promote(job.trains, new_version);
    END IF;
    UPDATE stardt.runs
    SET (status, finished_at, trained, promoted, comparison, scored_with, rows, message) = (
        'succeeded', clock_timestamp(), outcome.trained, outcome.promoted, outcome.comparison,
        outcome.scored_with, outcome.rows, outcome.message)
    WHERE owner = current_user AND id = run;
END
$$;

CREATE OR REPLACE FUNCTION stardt._fail_run(run bigint, reason text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE stardt.runs SET status = 'failed', finished_at = clock_timestamp(), message = reason
    WHERE owner = current_user AND id = run AND status <> 'succeeded'
$$;

CREATE OR REPLACE FUNCTION stardt._run(run bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job stardt.jobs := stardt._take_turn(run);
BEGIN
    IF job.obstacle IS NOT NULL THEN
        RAISE feature_not_supported USING MESSAGE =
            format('%s; run this job with `stardt job run`', job.obstacle);
    END IF;
    PERFORM stardt._finish_run(run, CASE WHEN job.trains IS NOT NULL THEN stardt._retrain(job) END);
END
$$;

-- A procedure with a SET clause cannot commit, so this one qualifies every name instead.
CREATE OR REPLACE PROCEDURE stardt.run_job(name text) LANGUAGE plpgsql AS $$
DECLARE
    run pg_catalog.int8;
    code pg_catalog.text;
    reason pg_catalog.text;
BEGIN
    -- With one snapshot for a transaction, a run would miss the work of the one that it waited for.
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    run := stardt._start_run(name, pg_catalog.pg_backend_pid());
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    BEGIN
        PERFORM stardt._run(run);
    EXCEPTION WHEN OTHERS OR query_canceled THEN
        code := SQLSTATE;
        reason := SQLERRM;
        PERFORM stardt._fail_run(run, reason);
    END;
    COMMIT;
    IF code IS NOT NULL THEN
        RAISE USING ERRCODE = code, MESSAGE = reason;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION stardt._described(run stardt.runs) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET TimeZone = UTC AS $$
    SELECT to_jsonb(run) - '{owner,pid,finished_at}'::text[] || jsonb_build_object(
        'started_at', date_trunc('second', run.started_at),
        'seconds', extract(epoch FROM run.finished_at - run.started_at))
$$;

CREATE OR REPLACE FUNCTION stardt._logged(run bigint) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT stardt._described(r) FROM stardt.runs r WHERE owner = current_user AND id = run
$$;

-- Each job, with its last so many runs.
CREATE OR REPLACE FUNCTION stardt._list_jobs(most_runs integer) RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT current_setting('transaction_read_only')::boolean THEN
        CALL stardt._mark_abandoned();
    END IF;
    RETURN QUERY
    SELECT to_jsonb(j) - '{owner,training,scoring}'::text[] || jsonb_build_object(
        'into', (scoring #>> '{into,schema}') || '.' || (scoring #>> '{into,name}'),
        'runs', ARRAY(SELECT stardt._described(r) FROM stardt.runs r
                      WHERE r.owner = j.owner AND job = j.name ORDER BY id DESC LIMIT most_runs))
    FROM stardt.jobs j WHERE owner = current_user ORDER BY name;
END
$$;
