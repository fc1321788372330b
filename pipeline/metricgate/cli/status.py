"""The command on a whole store."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from metricgate.cli import console, options, output_files
from metricgate.cli.exits import Exit, judged
from metricgate.core.errors import ConfigError

_HOURS = {"h": 1, "d": 24, "w": 168}


@click.command(short_help="List every series in a store by its latest run, worst first.")
@click.option("--store", metavar="DIR", required=True, help="The store's folder or s3:// address.")
@click.option(
    "--stale-after", metavar="AGE", help="Fail a series whose as_of is older: 36h, 2d or 5w."
)
@click.option(
    "--retired",
    metavar="SERIES",
    multiple=True,
    help='Leave out a name, or one series as it is listed, such as "churn country=FR".',
)
@options.as_json
@click.option("--report", metavar="FILE", type=options.PATH, help="Write the list as an HTML page.")
def status(
    store: str, stale_after: str | None, retired: Sequence[str], as_json: bool, report: Path | None
) -> Exit:
    """List each series, which is a name and its params, by the run with its latest as_of.

    The exit code is 1 if one failed, was refused or is stale.
    """
    output_files.reserve([report], [])
    limit = None if stale_after is None else _duration(stale_after)

    from metricgate.outputs.status import (
        Overview,
        in_service,
        read_series,
        status_json,
        status_page,
    )
    from metricgate.store import open_store

    now = datetime.now(UTC)
    series = in_service(read_series(open_store(store), now, limit), retired)
    overview = Overview(series, now, stale_after)
    if report:
        from metricgate.outputs.html import environment

        page = environment().get_template("status.html").render(overview=overview)
        output_files.write_text(page, report)
    if as_json:
        console.emit(status_json(overview))
    else:
        console.show(status_page(overview))
    return judged(overview.verdict.status)


def _duration(text: str) -> timedelta:
    found = re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]+)?) ?([hdw])", text.strip().lower())
    if not found or not float(found[1]):
        raise ConfigError(
            f'--stale-after takes hours, days or weeks, such as 36h, 2d or 5w, not "{text}".'
        )
    return timedelta(hours=float(found[1]) * _HOURS[found[2]])
