# Set-up shared by the scripts beside it, which source it. Needs only Python 3.15 or later.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
    echo "$*" >&2
    exit 1
}

install_system_package() {
    command -v apt-get >/dev/null || fail "Install $1 with your package manager, then try again."
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    [ "$(id -u)" -eq 0 ] || apt=(sudo "${apt[@]}")
    echo "Installing the system package $1" >&2
    "${apt[@]}" update >&2
    "${apt[@]}" install -y --no-install-recommends "$1" >&2
}

# Make .venv hold the locked versions and the project, and put it first on PATH.
# With --lean, only what stardt itself imports will do: the tests' packages are 8 times its size.
prepare_python() {
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 15))' ||
        fail "python3 must be 3.15 or later."
    local wanted install locked=--requirement installed
    wanted=$({ python3 --version; cat requirements.lock pyproject.toml; } | cksum)
    installed=$(cat .venv/installed 2>/dev/null || true)
    if [ "${1:-}" = --lean ] && [ "$wanted" != "$installed" ]; then
        wanted+=" lean" locked=--constraint
    fi
    if [ "$wanted" != "$installed" ]; then
        [ "$(.venv/bin/python --version 2>/dev/null)" = "$(python3 --version)" ] ||
            python3 -m venv --clear --without-pip .venv
        if uv --version >/dev/null 2>&1; then
            install=(uv pip install --quiet --python .venv/bin/python)
        else
            # Debian ships ensurepip apart from Python.
            python3 -c 'import ensurepip' 2>/dev/null || install_system_package python3-venv
            .venv/bin/python -m ensurepip >/dev/null
            install=(.venv/bin/python -m pip install --quiet --no-compile)
        fi
        echo "Installing into .venv" >&2
        "${install[@]}" "$locked" requirements.lock --editable . >&2
        # Under PYTHONDONTWRITEBYTECODE every process would otherwise compile its imports anew.
        # Some packages ship files that are not meant to compile.
        .venv/bin/python -m compileall -qq -j 0 .venv/lib || true
        echo "$wanted" >.venv/installed
    fi
    export PATH="$PWD/.venv/bin:$PATH"
    python -m compileall -q stardt benchmarks tests/support >&2
}

# Install PostgreSQL unless a server can be had. With --local, only local binaries will do.
prepare_postgres() {
    python -m tests.support.server "$@" && return
    [ -z "${STARDT_TEST_PG_BIN:-}" ] || exit 1
    install_system_package postgresql
    python -m tests.support.server "$@"
}

prepare_pg_cron() {
    local package
    package=$(python -m tests.support.server --lacks-pg-cron)
    [ -z "$package" ] || install_system_package "$package"
}

prepare_pgbouncer() {
    PATH="$PATH:/usr/sbin" command -v pgbouncer >/dev/null || install_system_package pgbouncer
}

# The report is tested in a browser, and dot output in Graphviz.
prepare_drawing() {
    command -v chromium >/dev/null || install_system_package chromium
    command -v dot >/dev/null || install_system_package graphviz
}

# Spark needs Java 17 or later.
prepare_java() {
    "${JAVA_HOME:+$JAVA_HOME/bin/}java" --version 2>/dev/null |
        awk 'NR == 1 { new = $2 + 0 >= 17 } END { exit !new }' ||
        install_system_package default-jre-headless
}
