"""The manual's examples run on every engine, and docs/cli.md covers the command line.

A page's blocks run in order, in an empty folder. `sql` and `python` blocks run as they are. Of
`sh` blocks, the `stardt` commands run. `console` blocks have commands after "$ ", each followed
by lines that it must print, in that order; "..." stands for any text. A `toml` block is saved under
the name on its first line. Every PostgreSQL URL and DuckDB file stands for the test's database, and
a demo that an example names is loaded for it.
"""

import re
import shlex
from itertools import islice
from pathlib import Path

import pytest

from stardt.cli.app import app
from stardt.demo import DEMOS, flights
from tests.support.checks import THOROUGH
from tests.support.cli import succeed
from tests.support.database import Postgres
from tests.support.pages import code_blocks, read_page

PAGES = [
    "docs/cli.md",
    "docs/ensembles.md",
    "docs/evaluation.md",
    "docs/guide.md",
    "docs/indexes.md",
    "docs/model-file.md",
    "docs/python.md",
    "docs/report.md",
    "docs/scoring.md",
    "docs/sources.md",
    "docs/trees.md",
]
POSTGRES_PAGES = ["README.md", "docs/jobs.md", "docs/production.md", "docs/registry.md"]
# Commands that install stardt or work on its checkout. Any other that is not stardt's fails.
NOT_RUN = ("pip", "pipx", "uv", "python", "git", "cd", "docker", "scripts/", ".ci/")


class Reader:
    """Someone who types a page's examples."""

    def __init__(self, db):
        self.db, self.variables = db, {}

    def follow(self, language, block):
        if language == "python":
            self.load_demos(block)
            exec(block, self.variables)
        elif language == "sql":
            self.load_demos(block)
            self.db.run(block)
        elif language == "toml":
            self.load_demos(block)
            Path(block.splitlines()[0].removeprefix("# ")).write_text(block, "utf-8")
        elif language == "sh":
            for line in block.splitlines():
                self.type(line)
        elif language == "console":
            for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                line, *shown = example.splitlines()
                assert_printed(shown, self.type(line))

    def type(self, line):
        words = shlex.split(line, comments=True)
        if not words or words[0].startswith(NOT_RUN):
            return ""
        assert words[0] == "stardt", line
        self.load_demos(line)
        if words[-2:-1] == [">"]:
            Path(words[-1]).write_text(succeed(*words[1:-2]).stdout, "utf-8")
            return ""
        result = succeed(*words[1:])
        return result.stderr + result.stdout  # remarks come before the result

    def load_demos(self, example):
        for demo in (demo for demo in DEMOS.values() if demo.SCHEMA in example):
            if demo.SCHEMA not in dict(self.db.relations()):
                demo.load(self.db.source, demo.SCHEMA)


def assert_printed(shown, output):
    printed = iter(output.splitlines())
    for line in shown:
        if line.strip() not in ("", "..."):
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, other) for other in printed), f"{line}\n\n{output}"


@pytest.fixture(autouse=True)
def fewer_flights(monkeypatch):
    """No example shows what all the flights give, and test_demo.py trains on them."""

    def load_tables(source, schema, script, rows, load=flights.load_tables):
        load(source, schema, script, rows | {"flights": islice(rows["flights"], 0, None, 101)})

    if not THOROUGH:
        monkeypatch.setattr(flights, "load_tables", load_tables)


@pytest.mark.parametrize("name", PAGES)
def test_the_examples_run(db, name, tmp_path, monkeypatch):
    follow_page(db, name, tmp_path, monkeypatch)


@pytest.mark.parametrize("name", POSTGRES_PAGES)
def test_the_examples_for_postgres_run(cluster, name, tmp_path, monkeypatch):
    follow_page(Postgres(cluster.new_role(), "own"), name, tmp_path, monkeypatch)


def follow_page(db, name, tmp_path, monkeypatch):
    page = re.sub(r"\\\n\s*", "", read_page(name))
    page = re.sub(r"postgresql://[^\s\"']*|\b\w+\.duckdb\b", lambda _: str(db.source), page)
    for demo in DEMOS.values():  # tests share a database, and each drops the schemas of its prefix
        page = page.replace(demo.SCHEMA, own := f"{db.schema}_{demo.SCHEMA}")
        monkeypatch.setattr(demo, "SCHEMA", own)
    monkeypatch.chdir(tmp_path)
    reader = Reader(db)
    for language, block in code_blocks(page):
        reader.follow(language, block)


def test_the_reference_has_every_command_and_option_and_no_others():
    page, program = read_page("docs/cli.md"), app
    commands, options = {"": program}, {"--help"}
    for name in (names := [""]):
        options |= {o for p in commands[name].params for o in p.opts if o.startswith("--")}
        for word, command in getattr(commands[name], "commands", {}).items():
            names.append(f"{name} {word}")
            commands[names[-1]] = command
    assert [name for name in names if f"stardt{name} " not in page] == []
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", page)) == options
