"""The commands on a config's stored runs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from metricgate.cli import console, options, output_files
from metricgate.cli.exits import Exit, judged
from metricgate.core.errors import ConfigError
from metricgate.core.wording import counted
from metricgate.outputs.blocks import Paragraph

if TYPE_CHECKING:
    from metricgate.store import Store, StoredRun


class _Stored(NamedTuple):
    name: str
    store: Store
    params: dict[str, str]  # the config's, with any from --param
    is_chosen: bool  # whether --param was given

    def read(
        self, which: str | None, checked: bool = True, skipped: Collection[str] = ()
    ) -> StoredRun:
        """Where the defaults name no series, as when a param has none, any series will do."""
        is_named = self.is_chosen or self.store.has_series(self.name, self.params)
        read = self.store.read if checked else self.store.read_unchecked
        return read(self.name, which, params=self.params if is_named else None, skipped=skipped)


def open_stored(config: Path, store: str | None, params: Sequence[str] = ()) -> _Stored:
    from metricgate.config import locate_store
    from metricgate.store import open_store

    given = options.parse_params(params)
    name, location, series, secrets = locate_store(config, params=given, store=store)
    console.hide(secrets)
    return _Stored(name, open_store(location), series, bool(params))


@click.command(short_help="List the stored runs, or a metric over time.")
@options.config
@click.option("--metric", "metrics", metavar="NAME", multiple=True, help="Follow this metric.")
@click.option(
    "--slice", "where", metavar="SLICE", help='Follow it on a slice, such as "region=EU".'
)
@options.series
@options.store
@options.everything
@options.as_json
def history(
    config: Path,
    metrics: Sequence[str],
    where: str | None,
    params: Sequence[str],
    store: str | None,
    everything: bool,
    as_json: bool,
) -> None:
    """List the stored runs of CONFIG or, with --metric, a metric's value in each."""
    from metricgate.outputs.export import to_json
    from metricgate.outputs.history import metric_page, runs_page

    if where and not metrics:
        raise ConfigError("--slice says where to follow a metric: give --metric too.")
    name, opened, named, is_chosen = open_stored(config, store, params)
    series = named if is_chosen else None  # a list has room for every series
    if metrics:
        import polars as pl

        # One at a time, so that a misspelt name is an error even beside a right one.
        rows = pl.concat(
            opened.metric_history(name, [metric], params=series, slice=where or "overall")
            for metric in dict.fromkeys(metrics)
        )
    else:
        rows = opened.runs(name, series).drop("config")
    if as_json:
        console.emit(to_json(rows))
    else:
        console.show((metric_page if metrics else runs_page)(name, rows, everything))


@click.command(short_help="Print a stored run, or one of its tables as CSV.")
@options.config
@options.which
@options.series
@options.store
@options.everything
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe in a spreadsheet.")
@click.option(
    "--table",
    type=click.Choice(["metrics", "checks", "confusion", "curves"]),
    help="The table for --csv (default: metrics).",
)
def show(
    config: Path,
    which: str | None,
    params: Sequence[str],
    store: str | None,
    everything: bool,
    as_json: bool,
    as_csv: bool,
    table: str | None,
) -> None:
    """Print a stored run of CONFIG as `run` did. The exit code is 0 whatever its verdict."""
    from metricgate.outputs.export import run_json, to_csv
    from metricgate.outputs.summary import terminal_page

    if as_csv and as_json:
        raise ConfigError("give --csv or --json, not both.")
    if table and not as_csv:
        raise ConfigError("--table chooses the table for --csv: give that too.")
    run = open_stored(config, store, params).read(which)
    if as_csv:
        console.emit(to_csv(getattr(run, table or "metrics")))
    elif as_json:
        console.emit(run_json(run))
    else:
        console.show(terminal_page(run, everything=everything))


@click.command(short_help="Show what moved between two runs, and why.")
@options.config
@click.option(
    "--run",
    "which",
    metavar="RUN",
    multiple=True,
    help="A version or run id (default: the series' latest). Give it twice to choose both runs.",
)
@options.series
@options.store
@options.everything
@options.as_json
def diff(
    config: Path,
    which: Sequence[str],
    params: Sequence[str],
    store: str | None,
    everything: bool,
    as_json: bool,
) -> None:
    """Compare a run of CONFIG with the one before: values, verdicts, data, config and tool."""
    from metricgate import audit
    from metricgate.outputs.changes import diff_json, diff_page

    if len(which) > 2:
        raise ConfigError(f"diff compares two runs, but --run is given {len(which)} times.")
    stored = open_stored(config, store, params)
    after = stored.read(which[-1] if which else None, skipped=audit.UNCOMPARED)
    if len(which) == 2:
        before = stored.read(which[0], skipped=audit.UNCOMPARED)
    else:
        before = stored.store.run_before(after, audit.UNCOMPARED)
    changes = audit.diff(before, after)
    if as_json:
        console.emit(diff_json(changes))
    else:
        console.show(diff_page(changes, everything))


@click.command(short_help="Recompute a stored run, and say whether it is reproduced.")
@options.config
@options.which
@options.series
@options.store
@options.inputs
@options.as_json
def verify(
    config: Path,
    which: str | None,
    params: Sequence[str],
    store: str | None,
    inputs: Sequence[str],
    as_json: bool,
) -> Exit:
    """Recompute a run of CONFIG from its stored config. Exits 1 unless it is reproduced."""
    from metricgate import audit
    from metricgate.config import restore_job
    from metricgate.outputs.changes import verification_json, verification_page

    stored = open_stored(config, store, params)
    run = stored.read(which, checked=False, skipped=audit.UNVERIFIED)
    with suppress(ConfigError):  # verify says what is wrong with it
        console.hide(restore_job(run.record["config"], config.parent).secrets)
    with console.progress(f"verifying {stored.name}"):
        places = options.parse_inputs(inputs)
        found = audit.verify(stored.store, run, config_dir=config.parent, places=places)
    if as_json:
        console.emit(verification_json(found))
    else:
        console.show(verification_page(found))
    return judged(found.outcome)


@click.command(short_help="Write a stored run as one HTML page, or as a workbook.")
@options.config
@click.option("--out", metavar="FILE", type=options.PATH, help="Write the HTML page.")
@options.xlsx
@options.which
@options.series
@options.store
def report(
    config: Path,
    out: Path | None,
    xlsx: Path | None,
    which: str | None,
    params: Sequence[str],
    store: str | None,
) -> None:
    """Write a stored run of CONFIG as one HTML page that needs no other file, or as a workbook."""
    if not (out or xlsx):
        raise ConfigError("give --out FILE for the HTML page, or --xlsx FILE for a workbook.")
    if out and out.suffix.lower() == ".xlsx":
        raise ConfigError(f"--out writes the HTML page. For a workbook, give --xlsx {out}.")
    stored = open_stored(config, store, params)
    run = stored.read(which)
    output_files.reserve_workbook(xlsx)
    output_files.reserve([out], [config])
    if out:
        output_files.write_page(run, stored.store, out)
    if xlsx:
        output_files.write_workbook([(str(config), run)], False, xlsx)
    files = " and ".join(str(each) for each in (out, xlsx) if each)
    console.show([Paragraph(f"Wrote version {run.version} of {stored.name} to {files}")])


@click.command(short_help="Merge the store's small files, and drop rows of unfinished runs.")
@options.config
@options.store
@click.option(
    "--param", "params", metavar="NAME=VALUE", multiple=True, help="If the store needs it."
)
@options.as_json
def compact(config: Path, store: str | None, params: Sequence[str], as_json: bool) -> None:
    """Tidy the whole store of CONFIG. It is safe beside running jobs, and changes no run."""
    from dataclasses import asdict

    from metricgate.outputs.export import to_json

    opened = open_stored(config, store, params).store
    with console.progress("compacting"):
        done = opened.compact()
    if as_json:
        console.emit(to_json(asdict(done)))
    else:
        said = (
            f"Merged {counted(done.files_before, 'file')} into {done.files_after:,}. "
            f"Removed the rows of {counted(done.abandoned_runs, 'unfinished run')} "
            f"and {counted(done.deleted_files, 'old file')}."
        )
        console.show([Paragraph(said)])
