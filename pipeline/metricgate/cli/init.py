"""The command that writes a first config."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from metricgate.cli import console, options
from metricgate.core.errors import ConfigError
from metricgate.outputs.text import printable


@click.command()
@click.argument("data", required=False)
@click.option(
    "--truth", metavar="COLUMN", help='The column of true labels or values, or "y_{class}".'
)
@click.option("--positive", metavar="LABEL", help="The positive label of a binary task.")
@click.option("--prediction", metavar="COLUMN", help="The column of predictions.")
@click.option("--score", metavar="COLUMN", help="The column of scores of a binary task.")
@click.option("--task", metavar="TASK", help="The kind of prediction, as a config names it.")
@click.option("--encoding", metavar="NAME", help="Of text that is not Unicode, as windows-1252.")
@click.option("--out", metavar="FILE", type=options.PATH, help="Default: DATA's name, with .yaml.")
def init(data: str | None, out: Path | None, **given: Any) -> None:
    """Write a first config for a file of predictions.

    What the options leave open is guessed from the file and marked, or asked for. With no DATA,
    this writes an example with synthetic data. Nothing is overwritten.
    """
    from metricgate.starter import Given, write_config, write_example

    if data:
        stem = re.split(r"[.*?[]", Path(data).name)[0] or "metricgate"
        written = write_config(data, out or Path(f"{stem}.yaml"), Given(**given), _ask)
    elif any(given.values()):
        raise ConfigError("these options describe a file: give it too, as metricgate init DATA.")
    else:
        written = write_example(out or Path("example.yaml"))
    lines = [f"Wrote {', '.join(map(str, written))}."]
    if data:
        lines.append('Check the lines marked "guess".')
    lines.append(f"Run it with: metricgate run {shlex.quote(str(written[0]))}")
    console.emit("\n".join(map(printable, lines)))


def _ask(option: str, question: str, choices: Sequence[str]) -> str:
    listed = ", ".join(choices[:40]) + (", ..." if len(choices) > 40 else "")
    if not (sys.stdin and sys.stdin.isatty()):
        raise ConfigError(f"{question} Give {option} with one of: {listed}.")
    prompt = printable(f"{question} ({listed})")
    return str(click.prompt(prompt, type=click.Choice(choices), show_choices=False, err=True))
