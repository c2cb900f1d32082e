# PostgreSQL with pg_cron and the demo data, in the schemas stardt_demo and nycflights13:
#
#   docker compose up --detach && docker compose logs --follow demo
#   stardt inspect postgresql://stardt:stardt@127.0.0.1:5432/stardt \
#       --schema nycflights13 --table flights --target "arr_delay > 15"
#
# Set STARDT_PORT if 5432 is taken. `docker compose down --volumes` deletes the data.
services:
  postgres:
    build:
      context: docker
      dockerfile: postgres.Dockerfile
    command:
      - postgres
      - --shared_preload_libraries=pg_cron
      - --cron.database_name=stardt
      - --cron.use_background_workers=on
    environment:
      POSTGRES_USER: stardt
      POSTGRES_PASSWORD: stardt
      POSTGRES_DB: stardt
    ports:
      # Loopback only, since the password is public.
      - "127.0.0.1:${STARDT_PORT:-5432}:5432"
    # Parallel hash joins outgrow the default of 64 MB.
    shm_size: 1gb
    volumes:
      - data:/var/lib/postgresql/data
      - ./docker/pg_cron.sql:/docker-entrypoint-initdb.d/pg_cron.sql:ro
    healthcheck:
      # Over TCP, because the image's first start runs a passing server on the socket alone.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=stardt"]
      interval: 2s
      retries: 30

  demo:
    build: .
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      URL: postgresql://stardt:stardt@postgres/stardt
    entrypoint: ["sh", "-ec"]
    # After a restart the schemas exist: stardt says so, and leaves them alone.
    command:
      - |
        stardt install "$$URL"
        for name in teaches flights; do
          stardt demo $$name --url "$$URL" 2>/tmp/said || grep -q "already exists" /tmp/said ||
            { cat /tmp/said >&2; exit 1; }
          cat /tmp/said >&2
        done

volumes:
  data:
