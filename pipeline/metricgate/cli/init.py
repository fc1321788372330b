"""The command that writes a first config."""

import shlex
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from metricgate.cli import console, options
from metricgate.core.errors import ConfigError
from metricgate.outputs.text import printable

if TYPE_CHECKING:
    from metricgate.starter.guesses import Question

_MOST_LISTED = 40


class _WithTaskOptions(click.Command):
    """Tasks are slow to import, so their options are added only once this command is chosen."""

    @cached_property
    def task_params(self) -> list[click.Parameter]:
        from metricgate.starter.interview import task_options

        return [
            click.Option([f"--{name}"], metavar=each.metavar, help=each.help, multiple=True)
            for name, each in task_options().items()
        ]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self.task_params, *super().get_params(ctx)]


@click.command(cls=_WithTaskOptions)
@click.argument("data", nargs=-1)
@click.option("--task", metavar="TASK", multiple=True, help="The task, as a config names it.")
@click.option("--columns", metavar="A,B", help="Names for the columns of a file without a header.")
@click.option("--encoding", metavar="NAME", help="Of text that is not Unicode, as windows-1252.")
@click.option("--out", metavar="FILE", type=options.PATH, help="Default: DATA's name, with .yaml.")
def init(
    data: Sequence[str], out: Path | None, columns: str | None, encoding: str | None, **told: Any
) -> None:
    """Write a first config for predictions: one file, or the labels and a file for each model.

    What the options leave open is guessed and marked or, where the data allows two readings, asked
    for. With no DATA, this writes an example with synthetic data. Nothing is overwritten.
    """
    from metricgate.core.job import ReadOptions
    from metricgate.starter.saving import column_names, stem_of, write_config, write_example

    given = {name.replace("_", "-"): values for name, values in told.items() if values}
    if data:
        read = ReadOptions(encoding=encoding, columns=column_names(columns))
        out = out or Path(f"{stem_of(data[0]) or 'metricgate'}.yaml")
        written = write_config(data, out, read, given, _ask)
    elif given or columns or encoding:
        raise ConfigError("these options describe a file: give it too, as metricgate init DATA.")
    else:
        written = write_example(out or Path("example.yaml"))
    lines = [f"Wrote {', '.join(map(str, written.files))}.", *written.notes]
    if data:
        lines.append('Check the lines marked "guess".')
    lines.append(f"Run it with: metricgate run {shlex.quote(str(written.files[0]))}")
    console.emit("\n".join(map(printable, lines)))


def _ask(question: "Question") -> list[str]:
    from metricgate.starter.interview import task_options

    if not (sys.stdin and sys.stdin.isatty()):
        raise question
    choices, option = question.choices, task_options().get(question.option)
    lines = [question.text, *(f"  {choice}" for choice in choices[:_MOST_LISTED])]
    if len(choices) > _MOST_LISTED:
        lines.append(f"  and {len(choices) - _MOST_LISTED:,} more")
    if question.form:
        lines.append(f"  Write it as {question.form}.")
    click.echo("\n".join(map(printable, lines)), err=True)
    while True:
        answer = str(click.prompt(f"--{question.option}", err=True)).strip()
        is_several = option and option.is_repeatable and answer not in choices and choices
        answers = [each.strip() for each in answer.split(",")] if is_several else [answer]
        if question.form or set(answers) <= set(choices):
            return answers
        click.echo("That is none of the choices.", err=True)
