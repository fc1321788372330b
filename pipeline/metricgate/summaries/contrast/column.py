"""One column of both sides, from what their parts hold to its terms on every slice."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import floor, log10

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.sources.cells.conversion import says_no_value
from metricgate.summaries.arrays import Floats, Ints, group_sums
from metricgate.summaries.contrast.asked import BY_RANGE, IS_MISSING
from metricgate.summaries.contrast.collecting import COUNTS, HeldColumn, merge, refuse_too_many
from metricgate.summaries.contrast.gaps import Climb, Gaps
from metricgate.summaries.contrast.numbers import LARGEST, Numbers, survey
from metricgate.summaries.contrast.pairs import Pairs, indexed
from metricgate.summaries.contrast.walk import walk
from metricgate.summaries.ordering.runs import Run, RunWriter, portions
from metricgate.summaries.ordering.steps import rising_keys, rising_values
from metricgate.summaries.slices import Rollup
from metricgate.summaries.summariser import Orderings
from metricgate.summaries.terms import Contrasted
from metricgate.summaries.totals import renumbered
from metricgate.system.space import Space

MOST_BINS = 20_000_000  # of one column, over the slices of one slicing

_LANDMARKS = np.array([0.01, 0.5, 0.99])  # a histogram's ends, and the median
_DRAWN_BINS, _DRAWN_VALUES = 30, 12


@dataclass(frozen=True)
class Side:
    evaluation: Evaluation
    cells: Sequence[pl.DataFrame]  # for each cross, of all parts
    parts: int
    is_rounded: bool = False  # to 32 bits, as the other side's numbers are


@dataclass(frozen=True)
class Question:
    column: str
    asked: Contrasted
    own: Side
    reference: Side
    slicings: Sequence[Pairs]  # that of all rows is first
    is_text: bool
    with_moments: bool
    space: Space


@np.errstate(all="ignore")
def contrast(
    question: Question, held: Sequence[Mapping[str, HeldColumn]]
) -> tuple[dict[str, Floats], pl.DataFrame]:
    """Each term by slice, and the bins of all rows to draw. The own side's parts come first."""
    asked, space, split = question.asked, question.space, question.own.parts
    parts = [each[question.column] for each in held]
    own_runs, own_counts = _together(question, question.own, parts[:split])
    their_runs, their_counts = _together(question, question.reference, parts[split:])
    if words := _words_for_no_value(pl.concat([own_counts[0], their_counts[0]])["value"]):
        own_counts, their_counts = (
            [each.with_columns(pl.col("value").replace(words, None)) for each in counts]
            for counts in (own_counts, their_counts)
        )
    sizes = [bins for bins in asked.over if bins != BY_RANGE]
    shares = np.concatenate([_LANDMARKS, *(np.arange(1, bins) / bins for bins in sizes)])
    gaps = [
        Gaps(
            Climb(survey(own_runs, each.own, space), _LANDMARKS),
            Climb(survey(their_runs, each.reference, space), shares),
            each.partners,
        )
        for each in question.slicings
    ]
    walk(gaps)

    found: list[dict[str, Floats]] = []
    drawn = pl.DataFrame()
    for pairs, each in zip(question.slicings, gaps, strict=True):
        counts = _rolled_up(own_counts, pairs.own), _rolled_up(their_counts, pairs.reference)
        own, own_weight = _described(each.own, counts[0], question.with_moments, False)
        theirs, their_weight = _described(each.reference, counts[1], question.with_moments, True)
        terms = own | {f"reference {name}": by[pairs.partners] for name, by in theirs.items()}
        is_text = np.full(pairs.own.count, float(question.is_text))
        terms |= {"largest_gap": each.largest, "area": each.area, "is_text": is_text}
        columns = {f"{asked.name} {name}": values for name, values in terms.items()}
        counted = _counted(question, *counts, pairs.partners)

        weights = own_weight, their_weight[pairs.partners]
        for bins, edges in _edges(each.reference, list(asked.over)):
            table = _shares(pl.concat([counted, _binned(each, edges)], how="diagonal"), *weights)
            table = table.with_columns(
                size=own["size"][table["slice"]],
                reference_size=terms["reference size"][table["slice"]],
            )
            sums = table.group_by("slice").agg(**asked.over[bins].expressions).sort("slice")
            columns |= {c.name: c.cast(pl.Float64).to_numpy() for c in sums.drop("slice")}
        if not found:
            drawn = _shares(_drawn(each, counted), *weights)
        found.append(columns)
    return {name: np.concatenate([each[name] for each in found]) for name in found[0]}, drawn


def _together(
    question: Question, side: Side, parts: Sequence[HeldColumn]
) -> tuple[list[Run], list[pl.DataFrame]]:
    """All parts' runs and counts, with the cell numbers that they share."""
    indexes, runs = indexed(side.evaluation, [side.cells]), []
    counts = [[COUNTS.to_frame()] for _ in indexes]
    for part in parts:
        held = Orderings(part.cells, {question.column: part.runs})
        runs += renumbered(held, question.column, side.evaluation, side.cells)
        for index, cells, own, total in zip(indexes, part.cells, part.counts, counts, strict=True):
            if own.height:
                total.append(own.with_columns(cell=index.numbers(cells.get_columns())[own["cell"]]))
    together = [pl.concat(each) for each in counts]
    if len(parts) > 1:
        refuse_too_many(together[0]["value"], question.column, side.evaluation)
    if side.is_rounded:
        writer = RunWriter(question.space)
        for rows in portions(runs, question.space):
            short = rising_values(rows["key"]).astype(np.float32)
            writer.add(rows | {"key": rising_keys(short.astype(np.float64))})
        runs = writer.runs
    return runs, together


def _words_for_no_value(texts: pl.Series) -> list[str]:
    """NA is a region among names, but a missing value among codes, or where it stands alone."""
    if (texts := texts.drop_nulls().unique()).is_empty():
        return []
    is_word = says_no_value(texts)
    has_names = texts.filter(~is_word).cast(pl.Float64, strict=False).has_nulls()
    return [] if has_names else texts.filter(is_word).to_list()


def _rolled_up(counts: Sequence[pl.DataFrame], rollup: Rollup) -> pl.DataFrame:
    own = counts[rollup.cross]
    if own.height:
        own = merge(own.with_columns(cell=rollup.slice_of_cell[own["cell"]].astype(np.int64)))
    return own.rename({"cell": "slice"})


def _described(
    climb: Climb, counts: pl.DataFrame, with_moments: bool, is_reference: bool
) -> tuple[dict[str, Floats], Floats]:
    """What is asked of one side, and the weight of all its rows."""
    numbers, slices = climb.numbers, counts["slice"].to_numpy()
    weight, squares = (
        of_numbers + group_sums(slices, counts[name].to_numpy(), len(of_numbers))
        for name, of_numbers in (("weight", numbers.weight), ("square", numbers.squares))
    )
    variance = kurtosis = np.full_like(weight, np.nan)
    if with_moments or is_reference:
        variance, kurtosis = numbers.moments(climb.quantiles()[:, 1], with_moments)
    return {
        "size": np.nan_to_num(weight * (weight / squares)),
        "numbers": np.nan_to_num(numbers.weight * (numbers.weight / numbers.squares)),
        "least": numbers.least,
        "greatest": numbers.greatest,
        "variance": variance,
        "kurtosis": kurtosis,
    }, weight


def _edges(reference: Climb, wanted: Sequence[int]) -> Iterator[tuple[int, Ints]]:
    """For each number of bins: by slice of the reference, the keys at which they begin."""
    numbers, quantiles = reference.numbers, reference.quantiles()[:, len(_LANDMARKS) :]
    least, greatest = rising_keys(numbers.least), rising_keys(numbers.greatest)
    for bins in wanted:
        if bins == BY_RANGE:
            yield bins, np.column_stack([least, np.maximum(greatest + 1, least)])
            continue
        edges, quantiles = rising_keys(quantiles[:, : bins - 1].copy()), quantiles[:, bins - 1 :]
        # Where one value takes all quantiles, it would share its bin with all that lie above it.
        is_one = (edges[:, 0] == edges[:, -1]) & ((bins > 2) | (edges[:, 0] == least))
        yield bins, np.column_stack([edges, edges[:, -1] + is_one])


def _binned(gaps: Gaps, edges: Ints) -> pl.DataFrame:
    own = gaps.own.numbers.in_bins(edges[gaps.partners])
    theirs = gaps.reference.numbers.in_bins(edges)[gaps.partners]
    slices, bins = (own + theirs).nonzero()
    weights = {"own": own[slices, bins], "theirs": theirs[slices, bins]}
    return pl.DataFrame({"slice": slices, "bin": bins, **weights})


def _counted(
    question: Question, own: pl.DataFrame, theirs: pl.DataFrame, partners: Ints
) -> pl.DataFrame:
    """A bin for each text, and one for missing values, where either side has any."""
    in_each = np.bincount(theirs["slice"].to_numpy(), minlength=int(partners.max()) + 1)
    if in_each[partners].sum() > MOST_BINS:
        raise DataError(
            f"{question.own.evaluation.name}: the values of {question.column} in "
            f"{len(partners):,} slices are too many: the limit is {MOST_BINS:,} values times "
            "slices. Use longer windows, or group its values under the dataset's columns."
        )
    paired = pl.DataFrame({"partner": partners}).with_columns(slice=pl.int_range(pl.len()))
    theirs = paired.join(theirs.select("value", partner="slice", theirs="weight"), on="partner")
    both = own.select("slice", "value", own="weight").join(
        theirs.drop("partner"), on=["slice", "value"], how="full", nulls_equal=True, coalesce=True
    )
    return both.with_columns(
        pl.col("own", "theirs").fill_null(0), is_missing=pl.col("value").is_null()
    )


def _shares(bins: pl.DataFrame, own: Floats, theirs: Floats) -> pl.DataFrame:
    return bins.with_columns(
        IS_MISSING.fill_null(False),
        share=bins["own"].to_numpy() / own[bins["slice"]],
        reference_share=bins["theirs"].to_numpy() / theirs[bins["slice"]],
    )


def _drawn(gaps: Gaps, counted: pl.DataFrame) -> pl.DataFrame:
    """The commonest texts, or bins of equal width from `low` to `high`; and the missing values."""
    share = pl.col("own") / pl.sum("own"), pl.col("theirs") / pl.sum("theirs")
    common = -pl.max_horizontal(share).round(9)
    counted = counted.sort(~IS_MISSING, common, "value").head(_DRAWN_VALUES)
    climbs = (each for each in (gaps.own, gaps.reference) if each.numbers.runs)
    if not len(edges := _even_edges(list(climbs))):
        return counted
    bins = _binned(gaps, rising_keys(edges[None, 1:-1]))
    bins = bins.with_columns(low=edges[bins["bin"]], high=edges[bins["bin"] + 1])
    return pl.concat([counted, bins], how="diagonal")


def _even_edges(climbs: Sequence[Climb]) -> Floats:
    """Round edges about nearly all of both sides' numbers. The outer bins take the rest."""
    inner = np.array([each.quantiles()[0, : len(_LANDMARKS)] for each in climbs]).ravel()
    sides: list[Numbers] = [each.numbers for each in climbs]
    outer = np.array([[each.least, each.greatest] for each in sides]).ravel()
    inner, outer = (ends[abs(ends) <= LARGEST] for ends in (inner, outer))
    if not len(ends := inner if len(inner) and np.ptp(inner) else outer):
        return np.zeros(2 * bool(climbs))
    low, high = float(ends.min()), float(ends.max())
    span = max(high - low, 1e-9 * abs(high), 1e-200) if high > low else max(abs(high), 1)
    unit = 10.0 ** floor(log10(span / _DRAWN_BINS))
    width = next(n * unit for n in (1, 2, 5, 10) if n * unit * _DRAWN_BINS >= span)
    return np.arange(floor(low / width), floor(high / width) + 2, dtype=np.float64) * width
