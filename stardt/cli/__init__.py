"""The command line: each command calls the Python API's method of the same name, and prints."""

from stardt.cli.app import app


def main() -> None:
    app(prog_name="stardt")
