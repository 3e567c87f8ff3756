from typer.testing import CliRunner

from queuescaler.cli.main import app


def queuescaler(*arguments, stdin=None, env=None):
    """Runs the command in this process. An exception that would be a traceback fails the test."""
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, env=env, catch_exceptions=False)
