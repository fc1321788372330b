"""The rows that `--rows` writes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from metricgate.core.labels import as_text
from metricgate.explain.question import Question
from metricgate.explain.reread import Reread
from metricgate.segments.axes import Segment, holds, named
from metricgate.segments.comparison import Comparison
from metricgate.segments.influence import own_values
from metricgate.sources import ROW
from metricgate.summaries.terms import GROUP_NAME

WORST_ROWS = 1_000


def worst_rows(
    reread: Reread,
    compared: Comparison,
    segments: Sequence[Segment],
    columns: Sequence[str],
    question: Question,
) -> pl.DataFrame:
    """Those that lose more than the mean: by segment, and within one the worst first."""
    before, after = compared.sides
    rows, losses = after.sample.rows, after.losses
    excess = losses.excess
    are_aligned = question.is_paired and len(before.losses.losses) == len(excess)
    if are_aligned:
        excess = np.where(
            losses.shares * before.losses.shares, losses.losses - before.losses.losses, excess
        )
    inside = [holds(each, rows) for each in segments]
    owners = (
        np.select(inside, range(len(inside)), len(inside)) if inside else np.zeros(rows.height, int)
    )
    order = (
        pl.DataFrame({"owner": owners, "gain": -excess}).with_row_index().filter(pl.col("gain") < 0)
    )
    order = order.sort("owner", "gain", "index").head(WORST_ROWS)
    worst, names = rows[order["index"]], [*(named(each)["slice"].item() for each in segments), None]
    groups = reread.searchable.measured.evaluation.task.groups
    places = (
        worst[GROUP_NAME].alias(groups.noun)
        if groups
        else pl.Series("place", list(map(reread.source.locate, worst[ROW])), pl.String)
    )
    cells = {name: as_text(worst[name]) for name in columns if name in worst.columns}
    if groups and not groups.keeps_rows:  # a query has no one truth or prediction, but a value
        sides = [(before, question.before)] * are_aligned + [(after, question.after)]
        for side, subject in sides:
            values = own_values(side.sample, side.sample.rows[order["index"]])
            whose = f" of {subject.model}" * question.is_paired
            cells |= {} if values is None else {f"({question.metric}{whose})": values}
    owner = pl.Series(names, dtype=pl.String).gather(order["owner"])
    return pl.DataFrame({"(segment)": owner, f"({places.name})": places, **cells})
