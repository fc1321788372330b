"""The sample logs of lm-evaluation-harness, whose lines are not all what they seem.

A log has a line for each document and each `filter`, a way to extract the answer. Each subtask has
its own file, in which `doc_id` starts at 0 again.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

import polars as pl

from metricgate.core.job import Dataset, Evaluation
from metricgate.core.wording import quote, shown
from metricgate.sources import ROW, Source
from metricgate.sources.column_uses import Use
from metricgate.sources.locations.file import SUBTASK
from metricgate.sources.rows import POSITION_BITS
from metricgate.tasks.shared.stacked_models import stacked_by
from metricgate.validation.findings import Findings, Review

DOCUMENT, HASH, FILTER = "doc_id", "doc_hash", "filter"
LOG_COLUMNS: dict[str, Use] = {DOCUMENT: "key", HASH: "any", FILTER: "any", SUBTASK: "any"}
ORIGIN = "__origin"  # lines that differ in it are of different documents

_FILE = pl.col(ROW) // 2**POSITION_BITS


def is_log(columns: Collection[str]) -> bool:
    return DOCUMENT in columns and (HASH in columns or "filtered_resps" in columns)


def settle(evaluation: Evaluation, dataset: Dataset, source: Source) -> Evaluation:
    found = {"is_log": is_log(source.plan.names)}
    return replace(evaluation, settings={**evaluation.settings, **found})


def derive(evaluation: Evaluation, batch: pl.DataFrame) -> Iterator[pl.Series]:
    if evaluation.settings["is_log"] and evaluation.side:
        names = (pl.col(name) for name in (SUBTASK, HASH) if name in batch.columns)
        yield batch.select(next(names, _FILE).hash().alias(ORIGIN)).to_series()


def observe(evaluation: Evaluation, batch: pl.DataFrame, good: pl.DataFrame) -> Iterator[Findings]:
    """For each file, model, subtask and filter: 1, and how many lines the first document has."""
    if evaluation.settings["is_log"]:
        names = (stacked_by(evaluation), SUBTASK, FILTER)
        named = (pl.col(name) if name and name in batch.columns else None for name in names)
        parts = (pl.lit(None) if each is None else each for each in (_FILE, *named))
        kind = pl.concat_str((each.cast(pl.String).fill_null("") for each in parts), separator="\0")
        firsts = batch.group_by(kind.alias("kind")).agg((pl.col(DOCUMENT).cast(str) == "0").sum())
        yield Findings(
            tallies=Counter({(f"logs of {evaluation.name}", each): 1 for each in firsts["kind"]})
            + Counter({(f"firsts of {evaluation.name}", each): n for each, n in firsts.rows()})
        )


def review(evaluation: Evaluation, findings: Findings) -> Iterator[Review]:
    kinds = sorted(kind for of, kind in findings.tallies if of == f"logs of {evaluation.name}")
    if not kinds:
        return
    logs = pl.DataFrame(
        [(*k.split("\0", 3), findings.tallies[f"firsts of {evaluation.name}", k]) for k in kinds],
        ["file", "model", SUBTASK, FILTER, "firsts"],
        orient="row",
    )
    item, found = evaluation.settings["item"], Review()
    filters = logs.filter(logs[["file", "model"]].is_duplicated())[FILTER].unique().sort()
    if len(filters) and FILTER not in item:
        found.problems.append(
            f"each document has a line for each filter ({shown(filters)}), and those are no "
            f"separate samples. Choose one on the dataset, as where: \"filter = '{filters[-1]}'\"."
        )
    if logs.filter(pl.col(FILTER) == "", pl.col("firsts") > 1).height:
        found.problems.append(
            "a document has several lines, one for each filter, but this version of "
            "lm-evaluation-harness did not log which. Keep one filter's lines, or use a later one."
        )
    runs = logs.filter(pl.col(SUBTASK) != "").unique(["file", "model", SUBTASK])
    again = runs.group_by(SUBTASK, "model").len().filter(pl.col("len") > 1).sort(pl.all())
    if again.height:
        fact = f"the subtask {quote(again[SUBTASK][0])} has the logs of {again['len'][0]} runs"
        if item:
            found.warnings.append(f"{fact}, which count as samples of the same model.")
        else:
            found.problems.append(
                f"{fact}, so its documents would count more than once. Name one run's files or, to "
                f"average the runs, set item: [{SUBTASK}, {DOCUMENT}]."
            )
    yield found
