"""What the rows of a run and of its judgments must satisfy."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from metricgate.core.job import Dataset, Evaluation, Model
from metricgate.sources import Source
from metricgate.sources.column_uses import fold
from metricgate.summaries.arrays import distinct_rows
from metricgate.summaries.groups import GROUP
from metricgate.tasks.ranking.places import MOST_RANK
from metricgate.tasks.ranking.sides import HASH, ITEM, JUDGMENTS, has_lists, item_of, listed_items
from metricgate.tasks.shared.label_lists import holds_no_list
from metricgate.tasks.shared.stacked_models import stacked_by, unstacked
from metricgate.validation.findings import Fault, Findings, Review
from metricgate.validation.requirements import FILLED_IN, Checks, Requirement, blanks, bounded
from metricgate.validation.whole_groups import hashes_in_group, repeats

GRADE_NAMES = ("grade", "relevance", "relevant", "rel", "label", "rating", "clicked", "score")

_PEEKED_ROWS = 1_000
_TWICE, _SECOND_LIST = "__twice", "__second list"


def _settle(side: Evaluation, _: Dataset, source: Source) -> Evaluation:
    """Judgments without grades may have a row for each item, or lists."""
    if side.side != JUDGMENTS or side.truth:
        return side
    batches = (each for each in source.parts()[0].batches(_PEEKED_ROWS) if each.height)
    if (first := next(batches, None)) is None:
        return side
    cells = first[item_of(side)].drop_nulls()
    are_lists = cells.dtype.is_nested() or (
        cells.dtype == pl.String and len(cells) > 0 and cells.str.contains(r"^[\[{(]|^set\(").all()
    )
    unread = [name for name in source.plan.names if fold(name) in GRADE_NAMES]
    return replace(side, settings={**side.settings, "has_lists": are_lists, "unread": unread})


def _review(side: Evaluation, _: Findings) -> Iterator[Review]:
    for name in side.settings.get("unread", ()):
        advice = f"If {name} holds their grades, write truth: {name}."
        yield Review(warnings=[f"without truth, every item here counts as relevant. {advice}"])


def _ranks(side: Evaluation) -> set[str]:
    return {rank for model in side.models if (rank := model.settings.get("rank"))}


def _no_item(side: Evaluation) -> str:
    return f"__no item:{item_of(side)}:{has_lists(side)}"


def _derive(side: Evaluation, batch: pl.DataFrame) -> Iterator[pl.Series]:
    cells = batch[item_of(side)]
    yield (holds_no_list(cells) if has_lists(side) else blanks(cells)).alias(_no_item(side))


def _requirements(side: Evaluation) -> Iterator[Requirement]:
    item = item_of(side)
    must_be = 'a list such as ["a", "b"]' if has_lists(side) else FILLED_IN
    hint = "With a row for each item, name the column that orders them as score or rank."
    is_run_of_lists = side.models and has_lists(side)
    # Setting a ranked row aside would move the items below it up, which flatters the model.
    fault = Fault(item, must_be, is_fatal=bool(side.models) and not is_run_of_lists)
    yield Requirement(fault, ~pl.col(_no_item(side)), item, hint if is_run_of_lists else "")
    if truth := side.truth:
        grade = bounded(truth)
        yield replace(grade, fault=grade.fault._replace(is_fatal=not side.settings["judgments"]))
    for score in {model.score for model in side.models if model.score}:
        fault = Fault(score, "a number", is_fatal=True)
        yield Requirement(fault, ~pl.col(score).cast(pl.Float64).is_nan(), score)
    for rank in _ranks(side):
        place = pl.col(rank).cast(pl.Float64)
        yield Requirement(
            Fault(rank, f"a whole number from 0 to {MOST_RANK:,}", is_fatal=True),
            place.is_between(0, MOST_RANK) & (place == place.floor()),
            rank,
            f"If higher is better, write score: {rank} in place of rank.",
        )


def _observe(side: Evaluation, _: pl.DataFrame, good: pl.DataFrame) -> Iterator[Findings]:
    for rank in _ranks(side):
        for models, zeros in unstacked(side, good.filter(good[rank] == 0)):
            own = (each for each in models if each.settings.get("rank") == rank)
            yield Findings(tallies=Counter({zero_tally(side, each): zeros.height for each in own}))


def zero_tally(evaluation: Evaluation, model: Model) -> tuple[str, str]:
    """Counts a model's ranks of 0. With one, its ranks are counted from 0."""
    return f"ranks of 0 in {evaluation.name}", model.name


def _derive_of_queries(side: Evaluation, rows: pl.DataFrame) -> Iterator[pl.Series]:
    if side.side == JUDGMENTS:
        return
    column = stacked_by(side)
    if column and rows.height:  # each model's rows of a query are checked as a group
        rankings = distinct_rows([rows[GROUP], rows[column]])[0]
        rows = rows.with_columns(pl.Series(GROUP, rankings, pl.UInt32))
    if not has_lists(side):
        hashes = hashes_in_group(rows, [item_of(side)])
        if not column:
            yield pl.Series(HASH, hashes)
        yield repeats(rows, [item_of(side)], hashes).alias(_TWICE)
        return
    items = listed_items(rows, item_of(side)).drop_nulls()
    spoilt = items[GROUP].filter(repeats(items, [ITEM]))
    is_second = rows[GROUP].is_duplicated()
    yield is_second.alias(_SECOND_LIST)
    yield (rows[GROUP].is_in(spoilt.implode()) & ~is_second).alias(_TWICE)


def _requirements_of_queries(side: Evaluation) -> Iterator[Requirement]:
    if side.side == JUDGMENTS:
        return
    item, query = item_of(side), side.settings["query"]
    hint = "If these rows are of several models or days, keep one with where."
    must_be = "a list without repeats" if has_lists(side) else f"unique within each {query}"
    yield Requirement(Fault(item, must_be, is_fatal=True), ~pl.col(_TWICE), item, hint)
    if has_lists(side):
        fault = Fault(item, f"the only list of its {query}", is_fatal=True)
        yield Requirement(fault, ~pl.col(_SECOND_LIST), item, hint)


CHECKS = Checks(
    requirements=_requirements,
    settle=_settle,
    derive=_derive,
    observe=_observe,
    review=_review,
    of_groups=Checks(requirements=_requirements_of_queries, derive=_derive_of_queries),
)
