"""The command line: a thin mirror of the Python API."""

from stardt.cli.commands import app


def main() -> None:
    app(prog_name="stardt")
