"""The command that takes a user from a failed check to its cause."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from metricgate.cli import console, options, output_files
from metricgate.cli.stored import open_stored
from metricgate.core.errors import ConfigError, DataError
from metricgate.core.wording import counted
from metricgate.outputs.blocks import Paragraph


@click.command(short_help="Find why a metric changed, and in which rows.")
@options.config
@options.which
@click.option("--against", metavar="RUN", help='An earlier version or run id, or "baseline".')
@click.option("--metric", metavar="NAME", help="The metric to explain.")
@click.option("--columns", metavar="A,B", help="The columns to search (default: all that can be).")
@click.option("--evaluation", metavar="NAME", help="The evaluation, if there are several.")
@click.option("--model", metavar="NAME", help="The model, if there are several.")
@click.option("--slice", "where", metavar="SLICE", help='Such as "region=EU", or "overall".')
@click.option("--rows", metavar="FILE", type=options.PATH, help="Write the worst rows as CSV.")
@options.series
@options.store
@options.inputs
@options.as_json
def explain(
    config: Path,
    which: str | None,
    columns: str | None,
    rows: Path | None,
    params: Sequence[str],
    store: str | None,
    inputs: Sequence[str],
    as_json: bool,
    **chosen: str | None,
) -> None:
    """Say why a metric of a run of CONFIG changed: did the rows change, or the model, and where?

    By default this explains the worst failed check, against what that was compared with.
    """
    from metricgate import explain as explaining
    from metricgate.config import restore_job
    from metricgate.outputs.explanation import explanation_json, explanation_page

    stored = open_stored(config, store, params)
    question = explaining.ask(stored.store, stored.read(which), **chosen)
    for run in (question.before.run, question.after.run):
        with suppress(ConfigError):  # its inputs are then not read
            console.hide(restore_job(run.record["config"], config.parent).secrets)
    if rows:
        output_files.refuse_other_table(rows)
    with console.progress(f"explaining {stored.name}"):
        found = explaining.explain(
            stored.store,
            question,
            config_dir=config.parent,
            places=options.parse_inputs(inputs),
            columns=[name.strip() for name in (columns or "").split(",") if name.strip()],
            with_rows=rows is not None,
        )
    written = []
    if rows:
        if found.worst_rows is None:
            raise DataError(*found.notes[:-1], "So there are no rows for --rows to write.")
        output_files.write_rows(found.worst_rows, rows)
        written.append(
            Paragraph(f"Wrote the worst {counted(found.worst_rows.height, 'row')} to {rows}")
        )
    if as_json:
        console.emit(explanation_json(found))
    else:
        console.show([*explanation_page(found), *written])
