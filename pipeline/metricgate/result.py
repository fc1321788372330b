"""What `metricgate.run` returns: a run's tables, and ways to use them in a program."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from html import escape

import click
import polars as pl

from metricgate.config import restore_job
from metricgate.core import tables
from metricgate.core.errors import (
    MOST_SPELLINGS,
    ConfigError,
    DataError,
    MetricgateError,
    did_you_mean,
)
from metricgate.core.job import Evaluation
from metricgate.core.labels import meanings
from metricgate.core.wording import listed, shown
from metricgate.metrics.calls import as_call, canonical
from metricgate.outputs import terminal
from metricgate.outputs.flat import flat_values
from metricgate.outputs.summary import terminal_page
from metricgate.outputs.text import contact, printable
from metricgate.outputs.verdict import check_items, verdict


class ChecksFailed(MetricgateError):
    """The verdict is `fail`. Only `Run.raise_for_status` raises it."""


class Run(tables.Run):
    """One run's rows of each table. It prints as `metricgate run` does."""

    def raise_for_status(self, strict: bool = False) -> None:
        """Raise ChecksFailed, which names them, if any check failed or, with `strict`, warned."""
        __tracebackhide__ = True  # pytest then shows the test's line, and not this function
        if (said := verdict(self, strict)).status != "fail":
            return
        lines = [said.text]
        for item in check_items(self):
            if item.status == "fail" or (strict and item.status == "warn"):
                details = [*item.details, *contact(item.owner, item.runbook)]
                lines += [f"{item.status}  {item.title}", *(f"      {each}" for each in details)]
        raise ChecksFailed(*map(printable, lines))

    def value(
        self,
        metric: str,
        slice: str | Mapping[str, object] | None = None,
        *,
        model: str | None = None,
        evaluation: str | None = None,
    ) -> float:
        """One value that the run measured.

        Args:
            metric: As a config would write it, such as "fbeta(beta=2)".
            slice: Such as "region=EU" or {"region": "EU"}. The default is all rows.
            model: Needed where several models have the value.
            evaluation: Needed where several evaluations have it.

        Raises:
            ConfigError: No value fits, or several do.
            DataError: The value is undefined.
        """
        rows = self.metrics
        for key, name in (("evaluation", evaluation), ("model", model)):
            if name is not None:
                if name not in rows[key]:
                    raise _lacking(f'the {key} "{name}"', name, rows[key])
                rows = rows.filter(pl.col(key) == name)
        rows = _on_slice(self._of_metric(rows, metric), slice or tables.OVERALL)
        for key in ("evaluation", "model", "slice"):
            if len(names := rows[key].unique(maintain_order=True)) > 1:
                raise ConfigError(f"{shown(names)} each have {metric}. Choose one with {key}=.")
        row = rows.row(0, named=True)
        if row["value"] is None:
            reason = str(row["reason"]).removesuffix(".")
            raise DataError(f"{row['metric']} is undefined for {row['slice']}: {reason}.")
        return float(row["value"])

    def flat_metrics(self) -> dict[str, float]:
        """Every defined value, under a name that MLflow accepts."""
        return flat_values(self)

    def __repr__(self) -> str:
        return click.unstyle(terminal.draw(terminal_page(self), terminal.Screen(width=100)))

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def __getstate__(self) -> dict[str, pl.DataFrame]:
        return {name: getattr(self, name) for name in tables.SCHEMAS}

    @cached_property
    def _evaluations(self) -> tuple[Evaluation, ...]:
        return restore_job(self.record["config"], inputs_kept=True).evaluations

    def _of_metric(self, rows: pl.DataFrame, metric: str) -> pl.DataFrame:
        """Defaults differ by task, so each evaluation has its own spelling of a call."""
        call, spelt, problems = as_call(metric), {}, []
        for evaluation in (each for each in self._evaluations if each.name in rows["evaluation"]):
            try:
                spelt[evaluation.name] = str(canonical(call, evaluation))
            except ConfigError as error:
                problems.append(error)
        if problems and not spelt:
            raise problems[0]
        own = pl.col("evaluation").replace_strict(spelt, default=None, return_dtype=pl.String)
        if (found := rows.filter(pl.col("metric") == own)).is_empty():
            has = listed(rows["metric"].unique(maintain_order=True).to_list())
            raise ConfigError(f"{call} was not measured: list it under metrics. The run has {has}.")
        return found


def _on_slice(rows: pl.DataFrame, wanted: str | Mapping[str, object]) -> pl.DataFrame:
    if isinstance(wanted, str):
        text = wanted
        pairs = (each.partition("=") for each in re.split(r",(?=[^,]*=)", wanted))
        parts = [(column.strip(), value.strip()) for column, _, value in pairs]
    else:
        parts = [(key, tables.MISSING if v is None else str(v)) for key, v in wanted.items()]
        text = ", ".join(map("=".join, parts))
    found = next((each for each in _readings(rows, wanted, parts) if each.height), None)
    if found is None:
        raise _lacking(f'{rows["metric"][0]} for "{text}"', text, rows["slice"])
    return found


def _readings(
    rows: pl.DataFrame, wanted: object, parts: list[tuple[str, str]]
) -> Iterator[pl.DataFrame]:
    """By the slice's name, by its values in any order, and then as 1 stands for 1.0."""
    if isinstance(wanted, str):
        yield rows.filter(slice=wanted)
    keys = pl.col("slice_keys").list.sort().list.join("\0")
    rows = rows.filter(keys == "\0".join(sorted(column for column, _ in parts)))
    cells = rows.select("slice", "slice_keys", "slice_values").explode("slice_keys", "slice_values")
    if cells.is_empty():
        return
    values = cells["slice_values"].fill_null(tables.MISSING)
    meant = cells["slice_keys"].replace_strict(dict(parts))
    for is_same in (values == meant, meanings(values).eq_missing(meanings(meant))):
        yield rows.join(cells.filter(~is_same), on="slice", how="anti")


def _lacking(what: str, written: str, column: pl.Series) -> ConfigError:
    known = column.unique(maintain_order=True).to_list()
    hint = did_you_mean(written, known[:MOST_SPELLINGS]) or f" It has {listed(known)}."
    return ConfigError(f"The run does not have {what}.{hint}")
