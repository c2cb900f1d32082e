# PostgreSQL with pg_cron, for docker-compose.yml and for tests that have no local server.
FROM postgres:17
RUN apt-get update \
    && apt-get install --yes --no-install-recommends "postgresql-$PG_MAJOR-cron" \
    && rm -rf /var/lib/apt/lists/*
