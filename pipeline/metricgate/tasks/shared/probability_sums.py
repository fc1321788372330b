"""A row's class probabilities must add up to 1, but for what rounding has cost."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from metricgate.core.job import Evaluation
from metricgate.core.wording import in_prose
from metricgate.tasks.shared.score_lists import spread
from metricgate.validation.findings import Fault
from metricgate.validation.requirements import Requirement

# Half-precision floats and three significant digits both stay within the first.
_SUM_NOISE = 0.005
_MOST_LOST_TO_ROUNDING = 0.1


def sum_requirements(evaluation: Evaluation) -> Iterator[Requirement]:
    for columns, written in probability_sets(evaluation).items():
        total = wrong_sum_column(columns)
        yield Requirement(
            Fault(f"the sum of {written}", "1"),
            pl.col(total).is_null(),
            total,
            "Probabilities are never rescaled. Is the column of a class missing?",
        )


def probability_sets(evaluation: Evaluation) -> dict[tuple[str, ...], str]:
    """The columns of each model's class probabilities, and what a message calls them."""
    return {
        tuple(model.scores.values()): model.settings.get("list_column")
        or in_prose(model.scores.values())
        for model in evaluation.models
        if isinstance(model.scores, Mapping) and model.score_type == "probability"
    }


def with_sums(evaluation: Evaluation, batch: pl.DataFrame) -> Iterator[pl.Series]:
    """The columns that lists of scores are spread into, and the sums that are wrong."""
    yield from (scores := spread(evaluation, batch))
    batch = batch.hstack(scores)
    yield from (wrong_sums(batch, columns) for columns in probability_sets(evaluation))


def wrong_sum_column(columns: tuple[str, ...]) -> str:
    return "__sum:" + ",".join(columns)


def wrong_sums(batch: pl.DataFrame, columns: tuple[str, ...]) -> pl.Series:
    """Each row's sum of probabilities where it is not 1, else null.

    A row whose values all have two decimals may be off by 0.005 for each class, and likewise for
    three or four. A row at full precision has no such excuse.
    """
    arrays = [_floats(batch[column]).to_numpy() for column in columns]
    total = np.zeros(batch.height)
    with np.errstate(invalid="ignore", over="ignore"):
        for values in arrays:
            total += values
    gap = np.abs(total - 1)
    # A sum that is not finite has a term that is refused by itself.
    rows = np.flatnonzero((gap > _SUM_NOISE) & np.isfinite(gap))
    for decimals in (2, 3, 4):
        allowed = min(len(columns) * 0.5 / 10**decimals, _MOST_LOST_TO_ROUNDING) + 1e-6
        excused = gap[rows] <= allowed
        if excused.any():
            with np.errstate(invalid="ignore", over="ignore"):
                for values in arrays:
                    scaled = values[rows] * 10.0**decimals
                    excused &= np.abs(scaled - np.rint(scaled)) < 2e-3
            rows = rows[~excused]
    wrong = pl.repeat(None, batch.height, dtype=pl.Float64, eager=True)
    if len(rows):
        wrong = wrong.scatter(rows, pl.Series(total[rows]).round_sig_figs(6))
    return wrong.alias(wrong_sum_column(columns))


def _floats(numbers: pl.Series) -> pl.Series:
    return numbers if numbers.dtype == pl.Float32 else numbers.cast(pl.Float64)
