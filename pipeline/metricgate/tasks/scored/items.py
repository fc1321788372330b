"""The samples of each item, brought together from all datasets that hold a model's scores."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import nan

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation, Model
from metricgate.core.labels import is_text
from metricgate.core.wording import counted, shown
from metricgate.sources.locations.file import SUBTASK
from metricgate.summaries.groups import GROUP, Groups, Tables
from metricgate.summaries.groups.keys import alike, is_new, names_of
from metricgate.tasks.scored.keys import item_columns
from metricgate.tasks.scored.sample_logs import DOCUMENT, HASH, ORIGIN
from metricgate.tasks.shared.stacked_models import dataset_of, stacked_by, unstacked
from metricgate.validation.findings import EXAMPLES

Frames = Mapping[str, pl.DataFrame]


def score_column(model: Model) -> str:
    """Among the samples. It is NaN where the score is missing, and null in another model's row."""
    return f"__score:{model.name}"


def human_column(model: Model) -> str:
    return f"__human:{model.name}"


def sides(evaluation: Evaluation) -> list[Evaluation]:
    """One for each dataset. The evaluation's own may only list and describe the items."""
    if not evaluation.settings["item"]:
        return []
    held: dict[str, list[Model]] = {} if evaluation.model_rows else {evaluation.dataset: []}
    for model in evaluation.models:
        held.setdefault(dataset_of(model, evaluation), []).append(model)
    settings = {**evaluation.settings, "has_other_sides": len(held) > 1}
    return [
        replace(evaluation, side=name, dataset=name, models=tuple(models), settings=settings)
        for name, models in held.items()
    ]


def _parts(evaluation: Evaluation) -> list[Evaluation]:
    """The sides, with one for each model where a side has them one below the other."""
    if not stacked_by(evaluation):
        return sides(evaluation)
    return [replace(evaluation, side=str(m.dataset), models=(m,)) for m in evaluation.models]


def _tables(evaluation: Evaluation, keys: pl.DataFrame, frames: Frames) -> Tables:
    if stacked_by(evaluation):
        stacked = unstacked(evaluation, frames[evaluation.dataset])
        frames = {str(model.dataset): rows for (model,), rows in stacked}
    counts: Counter[str] = Counter(items=keys.height)
    is_whole, scoring = np.ones(keys.height, np.bool_), [s for s in _parts(evaluation) if s.models]
    for name, rows in frames.items():
        samples = np.bincount(rows[GROUP].to_numpy(), minlength=keys.height)
        counts += _named(f"lacks\0{name}", keys.filter(samples == 0))
        is_whole &= samples > 0
        if any(side.side == name for side in scoring):
            counts.update(f"samples\0{name}\0{end}" for end in (samples.min(), samples.max()))
    counts += _mixed_documents(evaluation, keys, frames)
    if not is_whole.all():  # the data will be refused, once all that it lacks is counted
        frames = {name: rows.filter(is_whole[rows[GROUP]]) for name, rows in frames.items()}
    parts = [pl.DataFrame([frames[s.side][GROUP], *_scores(s, frames[s.side])]) for s in scoring]
    rows = pl.concat(parts, how="diagonal", rechunk=True)
    described = (_described(evaluation, n, scoring, frames) for n in evaluation.described_by)
    return Tables(rows.hstack([each for each in described if each is not None]), counts=counts)


def _scores(side: Evaluation, rows: pl.DataFrame) -> Iterator[pl.Series]:
    for model in side.models:
        scores = rows[str(model.score)].cast(pl.Float64).alias(score_column(model))
        yield scores.fill_null(nan) if scores.has_nulls() else scores
        if human := model.settings.get("human"):
            yield rows[human].cast(pl.Float64).fill_nan(None).alias(human_column(model))


def _described(
    evaluation: Evaluation, column: str, scoring: list[Evaluation], frames: Frames
) -> pl.Series | None:
    """A column for all samples. A dataset that lacks it gets the item's value from another."""
    holder = next((name for name, rows in frames.items() if column in rows.columns), None)
    if holder is None:
        return None
    is_shared = column in (evaluation.weight, evaluation.unit) or holder not in (
        side.side for side in scoring
    )
    parts = []
    for side in scoring:
        rows = frames[side.side]
        if side.side == holder or (column in rows.columns and not is_shared):
            parts.append(rows[column])
            continue
        held = frames[holder][[GROUP, column]]
        starts = is_new(held[[GROUP]])
        if (is_new(held[[column]]) & ~starts).any():
            raise DataError(
                f"{evaluation.name}: {column} varies within an item of {holder}, so it says "
                f"nothing of the samples of {side.side}. Give it one value for each item."
            )
        held = held.filter(starts)
        parts.append(held[column].gather(held[GROUP].search_sorted(rows[GROUP])))
    if any(map(is_text, parts)):
        parts = alike(parts)
    stacked = pl.concat((each.to_frame() for each in parts), how="vertical_relaxed", rechunk=True)
    return stacked[column]


def _mixed_documents(evaluation: Evaluation, keys: pl.DataFrame, frames: Frames) -> Counter[str]:
    """The items whose lines in sample logs are not all of one document."""

    def varying(rows: pl.DataFrame) -> pl.DataFrame:
        groups = rows.drop_nulls().unique()[GROUP]
        return keys[groups.filter(groups.is_duplicated()).unique()]

    counts: Counter[str] = Counter()
    logs = {name: rows for name, rows in frames.items() if ORIGIN in rows.columns}
    if logs and DOCUMENT in item_columns(evaluation):
        for name, rows in logs.items():
            counts += _named(f"merges\0{name}", varying(rows[[GROUP, ORIGIN]]))
        if hashes := [rows[[GROUP, HASH]] for rows in logs.values() if HASH in rows.columns]:
            counts += _named("differs", varying(pl.concat(hashes, how="vertical_relaxed")))
    return counts


def _named(kind: str, keys: pl.DataFrame) -> Counter[str]:
    """How many items there are of a kind, and the first of them by name."""
    if keys.is_empty():
        return Counter()
    names = names_of(keys)
    return Counter({kind: len(names)} | {f"{kind}\0{n}": 1 for n in names.bottom_k(EXAMPLES)})


def _notes(evaluation: Evaluation, counts: Counter[str]) -> Iterator[str]:
    def named(kind: str) -> list[str]:
        return sorted(key[len(kind) + 1 :] for key in counts if key.startswith(f"{kind}\0"))

    def some(kind: str) -> str:
        whole = counted(counts["items"], "item")
        return f"{counts[kind]:,} of {whole} (such as {shown(named(kind)[:EXAMPLES])})"

    problems = []
    for side in _parts(evaluation):
        if counts[kind := f"merges\0{side.side}"]:
            problems.append(
                f"{DOCUMENT} starts again in each subtask, so in {side.side}, {some(kind)} would "
                f"merge different documents. Write item: [{SUBTASK}, {DOCUMENT}] or, if the files "
                f"were renamed, item: [{HASH}, {DOCUMENT}]."
            )
        if counts[kind := f"lacks\0{side.side}"]:
            mend = (
                "A model must not gain by skipping items. Add their rows, with an empty score "
                "where if_missing is to count, or leave them out of every dataset with where."
                if side.models
                else "List them there, or leave them out of the models' datasets with where."
            )
            problems.append(f"{side.side} has no row for {some(kind)}. {mend}")
    if counts["differs"] and not problems:
        problems.append(
            f"{some('differs')} have more than one {HASH}, so the logs are not of the same "
            f"documents. If that is meant, blank it on each dataset: columns: {{{HASH}: \"''\"}}."
        )
    if problems:
        raise DataError(*(f"{evaluation.name}: {problem}" for problem in problems))
    for side in _parts(evaluation):
        if len(sizes := sorted(map(int, named(f"samples\0{side.side}")))) > 1:
            yield (
                f"the items of {side.side} have from {sizes[0]:,} to {sizes[-1]:,} samples, and "
                "count alike. If samples that failed were left out, the scores are too good."
            )


GROUPS = Groups(noun="item", keys=item_columns, tables=_tables, notes=_notes)
