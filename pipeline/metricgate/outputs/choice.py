"""Which slices, classes or columns a table has room for, and what it says of the others."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from metricgate.core.wording import counted
from metricgate.outputs.ordering import IS_FINDING, LOSS, WORSENESS
from metricgate.outputs.text import number, signed
from metricgate.outputs.verdict import VERBS

Row = Mapping[str, Any]

MOST_FINDINGS = 30
_ALL_UP_TO = 12  # a group this small is shown whole
_WORST, _BESIDE_FINDINGS = 8, 3


class Choice(NamedTuple):
    """Rows of `worst_parts` with their `name`, and remarks between them."""

    lines: list[Row | str]

    @property
    def parts(self) -> list[Row]:
        return [line for line in self.lines if not isinstance(line, str)]

    @property
    def names(self) -> list[str]:
        return [part["name"] for part in self.parts]

    def rows(self, cells: Callable[[Row], Iterable[str]]) -> list[Sequence[str] | str]:
        return [line if isinstance(line, str) else list(cells(line)) for line in self.lines]


def choose(
    parts: pl.DataFrame, noun: str, measure: str, everything: bool, most: int | None = None
) -> Choice:
    """Those with a finding; then of each `group` all if it is small, and else its worst.

    `parts` come from `worst_parts`, with a `name`. A small group keeps its own order, unless
    `most` gives the size of any group.
    """
    parts = parts.with_columns(group=pl.coalesce(pl.col("^group$"), pl.lit("")))
    parts = parts.with_columns(
        is_first=IS_FINDING.fill_null(False)
        & (everything or pl.int_range(pl.len()) < MOST_FINDINGS),
        start=pl.col("position").min().over("group"),
    )
    lines: list[Row | str] = [*parts.filter("is_first").to_dicts()]
    for group in parts.sort("start", maintain_order=True).partition_by("group"):
        rest = group.filter(~pl.col("is_first"))
        if everything or group.height <= (most or _ALL_UP_TO):
            lines += (rest if most else rest.sort("position")).to_dicts()
            continue
        room = max((most or _WORST) - group.height + rest.height, _BESIDE_FINDINGS)
        lines += rest.head(room).to_dicts()
        if rest.height > room:
            lines.append(_remark(rest[room:], noun, measure))
    return Choice(lines)


def _remark(rest: pl.DataFrame, noun: str, measure: str) -> str:
    """It is worked out from those left out, so it holds whatever chose them."""
    counts = dict(rest["status"].value_counts().iter_rows())
    said = [f"{counts[status]:,} {verb}" for status, verb in VERBS.items() if status in counts]
    if undefined := rest["value"].null_count():
        said.append(f"{undefined:,} undefined")
    text = f"... and {counted(rest.height, f'more {noun}')}"
    text += f" ({', '.join(said)})" if said else ""
    worst, extremes = "Worst" if rest["better"][0] else "Lowest", []
    for part in rest.drop_nulls("value").top_k(1, by=WORSENESS * pl.col("value")).to_dicts():
        extremes.append(f"{worst} {measure}: {number(part['value'], measure)} ({part['name']})")
    for part in rest.filter(LOSS > 0).top_k(1, by=LOSS).to_dicts():
        change = f"{signed(part['difference'], measure)} ({part['name']})"
        extremes.append(f"{'Worst' if part['better'] else 'Largest'} change: {change}")
    return ". ".join([text, *extremes]) + "."
