"""A run on one page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from metricgate.core.tables import Run
from metricgate.core.wording import counted
from metricgate.outputs.blocks import Block, Heading, Item, Verdict
from metricgate.outputs.details import Evaluated
from metricgate.outputs.ordering import RUN_STATUSES
from metricgate.outputs.text import moment, params_text
from metricgate.outputs.values import value_tables
from metricgate.outputs.verdict import check_items, verdict

_MOST_WARNINGS = 10


def terminal_page(run: Run, strict: bool = False, everything: bool = False) -> list[Block]:
    """The verdict comes last, where the eye rests when the command ends."""
    values, findings = _values(run, everything), _findings(run, everything)
    return [title(run), *values, *findings, verdict(run, strict)]


def comment_page(results: Sequence[Run | Verdict], strict: bool = False) -> Iterator[Block]:
    """All verdicts come first, the worst on top, as a comment may be cut short."""
    results = sorted(results, key=lambda each: RUN_STATUSES.index(each.status))
    yield from (verdict(each, strict) if isinstance(each, Run) else each for each in results)
    for run in results:
        if isinstance(run, Run):
            yield title(run)
            yield from _findings(run, everything=False)
            yield from _values(run, everything=False)


def verdicts_page(results: Sequence[Run | Verdict], strict: bool = False) -> Iterator[Block]:
    yield Heading(counted(len(results), "config"), level=1)
    yield from (
        Item(*(verdict(each, strict) if isinstance(each, Run) else each)) for each in results
    )


def validation_page(config: str, datasets: Sequence[Mapping[str, Any]]) -> Iterator[Block]:
    for each in datasets:
        yield from (
            Item("note", note) for note in (*_set_aside(each["name"], each), *each["warnings"])
        )
    rows = sum(each["rows_read"] - each["rows_set_aside"] for each in datasets)
    read = f"{counted(rows, 'good row')} in {counted(len(datasets), 'dataset')}"
    yield Verdict("valid", f"{config}: {read if datasets else 'its data was not read'}.")


def title(run: Run) -> Heading:
    record = run.record
    parts = [] if run.version is None else [f"version {run.version}"]
    parts += [f"as of {moment(record['as_of'])}", params_text(record["params"])]
    return Heading(record["name"], ", ".join(filter(None, parts)), level=1)


def _values(run: Run, everything: bool) -> Iterator[Block]:
    if run.status == "error":
        return
    record = run.record
    for entry in record["evaluations"]:
        evaluated = Evaluated.of(run, entry)
        yield Heading(entry["evaluation"], ", ".join(evaluated.facts(record)))
        yield from value_tables(evaluated.every_metric, evaluated.checks, entry, everything)
        yield from evaluated.details.tables(evaluated)


def _findings(run: Run, everything: bool) -> Iterator[Block]:
    record = run.record
    yield from (Item("error", problem) for problem in record["errors"] or ())
    notes = [
        note for each in record["datasets"] or () for note in _set_aside(each["dataset"], each)
    ]
    notes += record["warnings"] or []
    shown = notes if everything else notes[:_MOST_WARNINGS]
    yield from (Item("note", note) for note in shown)
    if len(notes) > len(shown):
        yield Item("note", f"... and {len(notes) - len(shown):,} more")
    yield from check_items(run, everything)


def _set_aside(name: str, dataset: Mapping[str, Any]) -> Iterator[str]:
    if count := dataset["rows_set_aside"]:
        yield f"{name}: {count:,} of {counted(dataset['rows_read'], 'row')} set aside as invalid."
