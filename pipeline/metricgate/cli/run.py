"""The commands that read data: `run` and `validate`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from operator import setitem
from pathlib import Path
from typing import TYPE_CHECKING

import click

from metricgate.cli import console, options, output_files
from metricgate.cli.exits import Exit, Failure, judged, report_failure
from metricgate.cli.folders import find_configs
from metricgate.core.errors import ConfigError
from metricgate.outputs.no_run import NoRun
from metricgate.outputs.text import printable
from metricgate.system import interrupts
from metricgate.system.progress import Queue

if TYPE_CHECKING:
    from metricgate.core.job import Job
    from metricgate.core.tables import Run
    from metricgate.store import Store


@click.command(short_help="Evaluate a config, judge its rules and store the run.")
@options.configs
@options.store
@options.params
@options.as_of
@options.as_json
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too.")
@click.option("--junit", metavar="FILE", type=options.PATH, help="Write the checks as JUnit XML.")
@click.option("--markdown", metavar="FILE", type=options.PATH, help="Write a pull request comment.")
@click.option("--report", metavar="FILE", type=options.PATH, help="Write the HTML report.")
@options.xlsx
@click.option(
    "--prometheus", metavar="FILE", type=options.PATH, help="Write gauges to this .prom file."
)
@click.option("--no-notify", is_flag=True, help="Send none of the config's alerts.")
@click.option("--keep-inputs", is_flag=True, help="Store the columns that were used, for verify.")
@click.option(
    "--memory",
    metavar="SIZE",
    help="Spill to disk past this size (default 1GB). A run takes about 0.7 GB more.",
)
@click.option("--cluster", metavar="ADDRESS", help='Run on this Dask scheduler, or on "local".')
def run(
    configs: Sequence[Path],
    store: str | None,
    params: Sequence[str],
    as_of: str | None,
    as_json: bool,
    strict: bool,
    no_notify: bool,
    keep_inputs: bool,
    memory: str | None,
    cluster: str | None,
    **files: Path | None,
) -> Exit:
    """Evaluate each CONFIG, judge its rules and store the run.

    A folder stands for the configs in it and below it. Of several configs, all are run, and the
    highest exit code stands.
    """
    outputs = output_files.RunFiles(configs, strict, output_files.Files(**files))
    with outputs.explained():
        given = options.parse_params(params)
        named, (configs, standards) = configs, find_configs(configs, given)
        if not configs:
            raise ConfigError(
                f"{named[0]}: there are only standards here. Run a config that extends one."
            )
        outputs.expect(configs, given)
        if files["report"] and len(configs) > 1:
            raise ConfigError("--report writes the page of one run: give one config.")

    from metricgate.alerts import notifying
    from metricgate.api import memory_bytes
    from metricgate.cli.turns import in_turn
    from metricgate.engine.runner import run_job
    from metricgate.outputs.export import failure_json, run_json
    from metricgate.outputs.summary import terminal_page, verdicts_page

    owners: dict[tuple[str, str, str], Path] = {}

    queue = Queue(len(configs))

    def load(config: Path) -> Job:
        queue.begun += 1
        job = _load(config, given, as_of, store)
        other = owners.setdefault((job.store, job.name, str(job.params)), config)
        if other.resolve() != config.resolve():
            raise ConfigError(
                f'{config}: {other} stores its runs as "{job.name}" too, so each would be '
                "compared with the other. Give each a name of its own."
            )
        return job

    def evaluate(job: Job, opened: Store) -> Run:
        outputs.store = opened
        with console.progress(job.name, queue):
            return run_job(
                job,
                store=opened,
                keep_inputs=keep_inputs,
                memory=budget,
                cluster=cluster,
                on_refusal=partial(setitem, outputs.refusals, queue.begun - 1),
            )

    telling = partial(notifying, say=console.remark, wanted=not no_notify, strict=strict)
    codes, pages = [], 0
    for standard, (code, problems) in _broken_standards(standards, given, as_json):
        codes.append(code)
        outputs.add(standard, problems)
    with outputs.explained():
        budget = memory_bytes(memory)
    try:
        loads = [partial(load, config) for config in configs]
        for position, result in enumerate(in_turn(loads, evaluate, telling, may_share=not cluster)):
            if isinstance(result, BaseException):
                config, (code, problems) = configs[position], report_failure(result)
                codes.append(code)
                outputs.results[position] = NoRun(str(config), problems)
                if as_json:
                    console.emit(failure_json(config, problems, result))
                continue
            outputs.results[position] = result
            codes.append(judged(result.status, strict))
            if as_json:
                console.emit(run_json(result))
            else:
                console.show(terminal_page(result, strict), gap=pages > 0)
                pages += 1
    finally:
        outputs.write()
    if len(outputs.results) > 1 and not as_json:
        console.show(verdicts_page(outputs.verdicts, strict), gap=pages > 0)
    return max(codes)


@click.command(short_help="Check a config and all of its data, and store nothing.")
@options.configs
@options.params
@options.as_of
@options.as_json
@click.option("--no-data", is_flag=True, help="Check only the config.")
@click.option("--resolved", is_flag=True, help="Print the config, merged with its standards.")
def validate(
    configs: Sequence[Path],
    params: Sequence[str],
    as_of: str | None,
    as_json: bool,
    no_data: bool,
    resolved: bool,
) -> Exit:
    """Check each CONFIG and every row of its data, report all faults, and store nothing."""
    from dataclasses import asdict

    from polars.exceptions import PanicException

    from metricgate.config.resolved import resolved_config, resolved_yaml
    from metricgate.engine.runner import validate_job
    from metricgate.outputs.export import failure_json, to_json
    from metricgate.outputs.summary import validation_page

    given, pages = options.parse_params(params), 0
    configs, standards = find_configs(configs, given)
    codes = [Exit.PASSED, *(each.code for _, each in _broken_standards(standards, given, as_json))]
    if resolved and not configs:
        raise ConfigError("--resolved prints a config, and a standard is only a part of one.")
    queue = Queue(len(configs))
    for config in configs:
        queue.begun += 1
        try:
            job = _load(config, given, as_of, None)
            if resolved:
                heading = f"--- # {printable(str(config))}\n" * (len(configs) > 1)
                console.emit(
                    to_json(resolved_config(job)) if as_json else heading + resolved_yaml(job)
                )
                continue
            with console.progress(job.name, queue):
                reports = [] if no_data else validate_job(job)
        except (Exception, PanicException) as error:
            interrupts.check()
            code, problems = report_failure(error)
            codes.append(code)
            if len(configs) > 1 and not any(each.startswith(str(config)) for each in problems):
                console.remark(f"{config}: not valid, for this fault in a file that it uses.")
            if as_json:
                console.emit(failure_json(config, problems, error))
            continue
        datasets = list(map(asdict, reports))
        if as_json:
            console.emit(to_json({"name": job.name, "status": "valid", "datasets": datasets}))
        else:
            console.show(validation_page(str(config), datasets), gap=pages > 0)
            pages += 1
    return max(codes)


def _broken_standards(
    standards: Sequence[Path], params: dict[str, str], as_json: bool
) -> Iterator[tuple[Path, Failure]]:
    """No job shows the faults of a standard that none extends."""
    from metricgate.config.origin import check_standard
    from metricgate.outputs.export import failure_json

    for standard in standards:
        try:
            check_standard(standard, params)
        except ConfigError as error:
            failure = report_failure(error)
            if as_json:
                console.emit(failure_json(standard, failure.problems, error))
            yield standard, failure


def _load(config: Path, params: dict[str, str], as_of: str | None, store: str | None) -> Job:
    from metricgate.config import load_job

    job = load_job(config, params=params, as_of=as_of, store=store)
    console.hide(job.secrets)
    return job
