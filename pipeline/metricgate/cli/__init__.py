"""The command line. Commands import what they need as they start, so that `--help` is quick."""

import sys
from collections.abc import Sequence

import click

from metricgate import __version__
from metricgate.cli import console
from metricgate.cli.exits import Exit, interruptible, leave_if_stopped, report_failure
from metricgate.cli.explain import explain
from metricgate.cli.init import init
from metricgate.cli.manual import metrics, schema
from metricgate.cli.run import run, validate
from metricgate.cli.status import status
from metricgate.cli.stored import compact, diff, history, report, show, verify
from metricgate.system.startup import tune_process


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrderOfUse,
    commands=[
        run,
        validate,
        init,
        metrics,
        schema,
        status,
        history,
        show,
        diff,
        explain,
        verify,
        report,
        compact,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Exit codes:
  0  passed, or only warned
  1  a rule failed, status found trouble, or verify could not reproduce the run
  2  the config or the command is wrong
  3  the data was refused or could not be read
  4  anything else""",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def commands() -> None:
    """Judge a model's predictions: a YAML file in, a verdict and versioned tables out."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    if arguments is not None:
        return _invoke(arguments, owns_process=False)
    tune_process()
    code = _invoke(sys.argv[1:], owns_process=True)
    leave_if_stopped()
    return code


def _invoke(arguments: Sequence[str], owns_process: bool) -> int:
    # Not click's own `main`, which exits 1, our failed rule, on an interrupt or a closed pipe.
    with console.session():
        try:
            with (
                interruptible(owns_process),
                commands.make_context("metricgate", list(arguments)) as context,
            ):
                return int(commands.invoke(context) or Exit.PASSED)
        except click.exceptions.Exit as request:  # from --help and --version
            return request.exit_code
        except BaseException as error:  # a Polars panic is not an Exception
            return int(report_failure(error).code)
