"""Whether a metric got worse by chance, because the rows changed, or because the model did."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from metricgate.explain.explanation import Cause, cause_of, telling_sizes
from metricgate.explain.reread import Reread
from metricgate.intervals import add_intervals
from metricgate.segments.axes import cell_names
from metricgate.segments.comparison import Comparison
from metricgate.segments.influence import is_stood_in_for
from metricgate.segments.search import CONFIDENCE
from metricgate.segments.split import Change, Split


def find_cause(
    sides: Sequence[Reread],
    change: Change,
    compared: Comparison,
    splits: Mapping[str, Split],
    *,
    has_segments: bool,
) -> Cause:
    shares = [compared.mix_share, *(splits[name].mix_share for name in compared.shifted)]
    if telling_sizes(splits):
        shares += [each.mix_share for each in splits.values()]
    elif not (compared.is_clear or has_segments):
        if not is_stood_in_for(compared.sides[1].sample.terms):
            return "chance" if compared.sides[1].losses.losses.any() else "unknown"
        if not all(errors := [_standard_error(side) for side in sides]):
            return "unknown"
        if abs(change.size) < 2 * math.hypot(*errors):  # which says little of paired values
            return "unknown" if sides[0].searchable is sides[1].searchable else "chance"
        if compared.class_shares is not None:  # and the rows of each class lose no more
            return "mix"
        return "unknown" if compared.shifted else "model"
    return cause_of(
        max(shares), is_clear_within=compared.is_clear_within, has_segments=has_segments
    )


def shifted_class(compared: Comparison) -> tuple[str, Change] | None:
    """The true class whose share changed by the greatest factor, with its shares."""
    shares, classes = compared.class_shares, compared.sides[0].classes
    if shares is None or classes is None:
        return None
    before, after = shares
    at = int(((after - before) ** 2 / (before + after + 1e-12)).argmax())
    return cell_names(classes.axis)[at], Change(before[at], after[at])


def _standard_error(side: Reread) -> float:
    """That of the metric itself, from one more pass. It is 0 where the metric has none."""
    evaluation = replace(side.searchable.measured.evaluation, confidence=CONFIDENCE)
    values = add_intervals(side.searchable.measure(evaluation, lambda rows: rows)).values
    return values.filter(model=side.model, slice=side.slice)["standard_error"][0] or 0.0
