"""From whole queries to the tables that metrics aggregate: judgments, and each model's hits."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from metricgate.core.job import Evaluation, Model
from metricgate.core.labels import is_text
from metricgate.summaries.arrays import Ints
from metricgate.summaries.groups import GROUP, Groups, Seen, Tables
from metricgate.summaries.groups.keys import alike
from metricgate.summaries.groups.stretches import ends_of_equals
from metricgate.tasks.ranking import notes
from metricgate.tasks.ranking.checks import zero_tally
from metricgate.tasks.ranking.places import Places, by_rank, by_score
from metricgate.tasks.ranking.query_columns import query_columns
from metricgate.tasks.ranking.sides import (
    HASH,
    ITEM,
    JUDGMENTS,
    PLACE,
    has_lists,
    item_of,
    listed_items,
    run_of,
)
from metricgate.tasks.ranking.view import (
    DISCOUNT,
    GRADE,
    IDEAL,
    asked_for,
    calls_of,
    found_column,
    length_column,
    relevant_column,
    table_name,
)
from metricgate.tasks.shared.stacked_models import unstacked
from metricgate.validation.whole_groups import hashes_in_group, repeats

_FIRST, _LAST, _AT = "first", "last", "at"


def _settle(evaluation: Evaluation, seen: Mapping[str, Seen]) -> Evaluation:
    def settled(model: Model) -> Model:
        tallies = seen[run_of(model, evaluation).name].tallies
        top = 0 if tallies[zero_tally(evaluation, model)] else 1
        return replace(model, settings={**model.settings, "top": top})

    settings = {**evaluation.settings, "seen": {n: (s.side, s.label) for n, s in seen.items()}}
    return replace(evaluation, models=tuple(map(settled, evaluation.models)), settings=settings)


def _tables(
    evaluation: Evaluation, keys: pl.DataFrame, frames: Mapping[str, pl.DataFrame]
) -> Tables:
    counts: Counter[str] = Counter()
    judged = _judged(evaluation.settings["seen"][JUDGMENTS][0], frames[JUDGMENTS], counts)
    queries = frames[JUDGMENTS][GROUP].unique().sort()
    gaining = judged.filter(judged[GRADE] > 0)
    ideal = gaining[[GROUP, GRADE]].sort(GROUP, GRADE, descending=[False, True])
    others = {IDEAL: _discounted(ideal.with_columns(pl.Series(PLACE, _nth(ideal[[GROUP]]))))}
    relevant = {
        level: np.bincount(ideal[GROUP].filter(ideal[GRADE] >= level), minlength=keys.height)
        for level in _levels(evaluation)
    }
    columns = [queries, *query_columns(evaluation, queries, frames, counts)]
    notes.count_judged(relevant[evaluation.settings["relevant_from"]][queries], counts)

    unpadded = _unpadded(judged)
    for side, models, rows in _runs(evaluation, frames):
        if has_lists(side):
            rows = listed_items(rows, item_of(side))
        items = rows[ITEM if has_lists(side) else item_of(side)]
        bounds = rows[GROUP].to_numpy().searchsorted(np.arange(keys.height + 1, dtype=np.uint32))
        needs_all = any("unjudged" in _names(model, evaluation) for model in models)
        lengths, matched = np.diff(bounds), _matched(rows, items, judged if needs_all else gaining)
        matches = matched.height or _matched(rows, items, judged).height
        near = _matched(rows, items, unpadded).height if unpadded.height else 0
        for model in models:
            notes.count_run(evaluation, model, lengths, queries, keys, counts)
            notes.count_matches(model, matches, near, items, judged[ITEM], counts)
            columns.append(pl.Series(length_column(model), _depths(model, rows, lengths)[queries]))
            for kind, table in _of_model(evaluation, model, rows, items, matched):
                is_of_hits = GRADE in table.columns
                others[table_name(kind, model)] = _counted(table, relevant) if is_of_hits else table
    return Tables(pl.DataFrame(columns), others, counts)


def _runs(
    evaluation: Evaluation, frames: Mapping[str, pl.DataFrame]
) -> Iterator[tuple[Evaluation, tuple[Model, ...], pl.DataFrame]]:
    """Each run's side, its models and its rows."""
    for side in evaluation.sides:
        if side.side != JUDGMENTS:
            yield from ((side, *each) for each in unstacked(side, frames[side.side]))


def _depths(model: Model, rows: pl.DataFrame, lengths: Ints) -> Ints:
    """How many places each query's ranking has. Ranks may leave some of them empty."""
    if not (rank := model.settings.get("rank")):
        return lengths
    depths, places = lengths.copy(), rows[rank].cast(pl.Int64) + (1 - model.settings["top"])
    np.maximum.at(depths, rows[GROUP].to_numpy(), places.to_numpy())
    return depths


def _names(model: Model, evaluation: Evaluation) -> set[str]:
    return {call.name for call in calls_of(model, evaluation)}


def _levels(evaluation: Evaluation) -> set[float]:
    asked = (asked_for("relevant_from", model, evaluation) for model in evaluation.models)
    return {evaluation.settings["relevant_from"]}.union(*asked)


def _nth(rows: pl.DataFrame) -> Ints:
    """Each row's place among its equal neighbours, from 1."""
    return np.arange(1, rows.height + 1) - ends_of_equals(rows)[0]


def _judged(side: Evaluation, rows: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    """Each judged pair once, with its highest grade."""
    if has_lists(side):
        pairs = listed_items(rows, item_of(side)).drop_nulls().select(GROUP, ITEM)
    else:
        pairs = pl.DataFrame({GROUP: rows[GROUP], ITEM: rows[item_of(side)]})
    grades = rows[side.truth] if side.truth else pl.lit(1.0)
    pairs = pairs.with_columns(grades.cast(pl.Float64).alias(GRADE))
    if not (is_repeat := repeats(pairs, [ITEM])).any():
        return pairs
    grade = pl.col(GRADE)
    once = pairs.filter(is_repeat).group_by(GROUP, ITEM).agg(grade.max(), least=grade.min())
    counts[notes.REGRADED] += int((once["least"] != once[GRADE]).sum())
    return pl.concat([pairs.filter(~is_repeat), once.drop("least")], rechunk=True)


def _unpadded(judged: pl.DataFrame) -> pl.DataFrame:
    """Judged pairs as a run would have them if 007 had become 7, unless 7 is judged too."""
    if not is_text(judged[ITEM]):
        return judged.clear()
    judged, item = judged.cast({ITEM: pl.String}), pl.col(ITEM)
    padded = judged.filter(item.str.starts_with("0")).filter(item.str.contains("^0+[1-9][0-9]*$"))
    padded = padded.with_columns(item.str.strip_chars_start("0"))
    return padded.join(judged, on=[GROUP, ITEM], how="anti") if padded.height else padded


def _matched(rows: pl.DataFrame, items: pl.Series, judged: pl.DataFrame) -> pl.DataFrame:
    """The position and grade of each of the run's rows that is judged, in the run's order."""
    ids, judged_ids = alike([items, judged[ITEM]])
    ranked, judged = pl.DataFrame({GROUP: rows[GROUP], ITEM: ids}), judged.with_columns(judged_ids)
    is_hashed = HASH in rows.columns and ids.dtype == items.dtype
    hashes = rows[HASH].to_numpy() if is_hashed else hashes_in_group(ranked, [ITEM])
    judged = judged.with_columns(pl.Series(HASH, hashes_in_group(judged, [ITEM])))
    # Hashes rule out the other rows several times faster than a join by two columns would.
    dropped = 64 - min(judged.height.bit_length() + 5, 24)
    is_judged = np.zeros(1 << 64 - dropped, np.bool_)
    is_judged[(judged[HASH].to_numpy() >> dropped).view(np.int64)] = True
    at = np.flatnonzero(is_judged.take((hashes >> dropped).view(np.int64)))
    likely = ranked[at].hstack([pl.Series(_AT, at), pl.Series(HASH, hashes.take(at))])
    pairs = likely.join(judged, on=HASH, maintain_order="left", suffix=" judged")
    is_same = (pairs[GROUP] == pairs[f"{GROUP} judged"]) & (pairs[ITEM] == pairs[f"{ITEM} judged"])
    return pairs[[GROUP, GRADE, _AT]].filter(is_same)


def _of_model(
    evaluation: Evaluation,
    model: Model,
    rows: pl.DataFrame,
    items: pl.Series,
    matched: pl.DataFrame,
) -> Iterator[tuple[str, pl.DataFrame]]:
    def places(wanted: Ints) -> Places:
        groups = rows[GROUP].to_numpy()
        if not len(wanted):
            return Places(*np.zeros((3, 0), np.int64))
        if model.score:
            return by_score(groups, rows[model.score], items, wanted)
        if rank := model.settings.get("rank"):
            return by_rank(groups, rows[rank], items, wanted, model.settings["top"])
        return Places(*[rows[PLACE].to_numpy().take(wanted)] * 3)

    names = _names(model, evaluation)
    hits = matched.filter(pl.col(GRADE) >= 0 if "unjudged" in names else pl.col(GRADE) > 0)
    found = places(hits[_AT].to_numpy())
    hits = hits.with_columns(map(pl.Series, (PLACE, _FIRST, _LAST), found)).sort(GROUP, PLACE)
    yield "hits", hits
    # The same for queries with ties, had those been broken by grade, for or against the model.
    tied = hits[GROUP].filter(hits[_FIRST] < hits[_LAST])
    tied_hits = hits.filter(hits[GROUP].is_in(tied.implode()))
    for kind, is_best in (("best", True), ("worst", False)):
        table = tied_hits.sort(GROUP, _FIRST, GRADE, descending=[False, False, is_best])
        start, end = ends_of_equals(table[[GROUP, _FIRST]])
        moved = np.arange(table.height) - (start if is_best else end - 1)
        yield kind, table.with_columns((table[_FIRST if is_best else _LAST] + moved).alias(PLACE))
    if "distinct_items" in names:
        every = places(np.arange(rows.height)).own
        yield "items", pl.DataFrame({GROUP: rows[GROUP], ITEM: items, PLACE: every})


def _counted(hits: pl.DataFrame, relevant: Mapping[float, Ints]) -> pl.DataFrame:
    """With, at each level, the query's relevant items: in all, and found down to each hit."""
    starts, columns = ends_of_equals(hits[[GROUP]])[0], []
    for level, totals in relevant.items():
        so_far = np.append(0, (hits[GRADE] >= level).to_numpy().cumsum())
        columns.append(pl.Series(found_column(level), so_far[1:] - so_far.take(starts)))
        columns.append(pl.Series(relevant_column(level), totals.take(hits[GROUP].to_numpy())))
    return _discounted(hits.with_columns(columns))


def _discounted(rows: pl.DataFrame) -> pl.DataFrame:
    """Polars aggregates many small groups faster if it does not know that they are sorted."""
    discounts = 1 / np.log2(rows[PLACE].to_numpy() + 1)
    return rows.with_columns(
        pl.Series(DISCOUNT, discounts), pl.Series(GROUP, rows[GROUP].to_numpy())
    )


GROUPS = Groups(
    noun="query",
    keys=lambda evaluation: [evaluation.settings["query"]],
    tables=_tables,
    constant=lambda side: side.slice_columns,
    settle=_settle,
    notes=notes.notes,
)
