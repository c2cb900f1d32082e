"""The command line, run in this process."""

from click.testing import CliRunner

from stardt.cli.app import app


def invoke(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def succeed(*words):
    result = invoke(*words)
    assert result.exit_code == 0, result.output
    return result


def refuse(*words):
    """The one line with which bad input is refused."""
    result = invoke(*words)
    assert (result.exit_code, result.stdout) == (2, ""), result.output
    [line] = result.stderr.splitlines()
    assert line.startswith("stardt: ")
    return line
