"""The columns that slice, weigh or group queries. They may be in the judgments or in a run."""

from collections import Counter
from collections.abc import Iterator, Mapping

import polars as pl

from metricgate.core.job import Evaluation
from metricgate.summaries.groups import GROUP
from metricgate.summaries.groups.keys import alike, is_new
from metricgate.tasks.ranking.notes import DISPUTED, UNKNOWN
from metricgate.tasks.ranking.sides import JUDGMENTS

_VALUE = "value"


def query_columns(
    evaluation: Evaluation,
    queries: pl.Series,
    frames: Mapping[str, pl.DataFrame],
    counts: Counter[str],
) -> Iterator[pl.Series]:
    """A value for each of these queries. The judgments' column comes before any run's."""
    for name in evaluation.described_by:
        holders = [rows for rows in frames.values() if name in rows.columns]
        if not holders:
            continue
        if name in frames[JUDGMENTS].columns:
            holders = [frames[JUDGMENTS]]
        heads = [rows[[GROUP, name]].filter(is_new(rows[[GROUP]])) for rows in holders]
        said = pl.DataFrame(
            {
                GROUP: pl.concat(each[GROUP] for each in heads),
                _VALUE: pl.concat(alike([each[name] for each in heads])),
            }
        )
        if len(heads) > 1:
            said = said.filter(said[GROUP].is_in(queries.implode())).unique()
            once = said.unique(GROUP)
            counts[DISPUTED + name] += said[GROUP].filter(said[GROUP].is_duplicated()).n_unique()
            said = once
        counts[UNKNOWN + name] += int((~queries.is_in(said[GROUP].implode())).sum())
        values = queries.to_frame().join(said, on=GROUP, how="left", maintain_order="left")[_VALUE]
        yield values.alias(name)
