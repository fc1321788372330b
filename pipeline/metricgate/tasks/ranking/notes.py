"""What is counted while queries are reduced, and the notes and refusals that follow from it."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation, Model
from metricgate.core.wording import counted, in_prose, shown
from metricgate.summaries.arrays import Ints
from metricgate.summaries.groups.keys import as_written
from metricgate.tasks.ranking.sides import JUDGMENTS, item_of, run_of
from metricgate.tasks.ranking.view import asked_for
from metricgate.tasks.shared.stacked_models import stacked_by

REGRADED, UNKNOWN, DISPUTED = "regraded", "unknown:", "disputed:"

# Where nothing matches, so many of each side's first ids tell a bad model from a fault of ids.
_COMPARED_IDS, _SHOWN_IDS = 10_000, 3


def _key(what: str, model: Model) -> str:
    return f"{what} of {model.name!r}:"


def count_judged(relevant: Ints, counts: Counter[str]) -> None:
    counts.update(judged=len(relevant), irrelevant=int((relevant == 0).sum()))


def count_run(
    evaluation: Evaluation,
    model: Model,
    lengths: Ints,
    judged: pl.Series,
    keys: pl.DataFrame,
    counts: Counter[str],
) -> None:
    """`lengths` has the number of items for each of the keys."""
    own = lengths[judged]
    answered = int((own > 0).sum())
    counts[_key("answered", model)] += answered
    counts[_key("unjudged", model)] += int((lengths > 0).sum()) - answered
    for k in _cutoffs(model, evaluation):
        counts[_key(f"reach {k}", model)] += int((own >= k).sum())
    if not answered:
        ids = keys.to_series()
        _keep_ids(ids.filter(lengths > 0), _key("ranked queries", model), _SHOWN_IDS, counts)
        _keep_ids(ids.gather(judged), _key("judged queries", model), _SHOWN_IDS, counts)


def count_matches(
    model: Model,
    matches: int,
    near: int,
    ranked: pl.Series,
    judged: pl.Series,
    counts: Counter[str],
) -> None:
    """`near` ranked items match but for leading zeros."""
    counts[_key("near", model)] += near
    counts[_key("matches", model)] += matches
    if not matches:
        _keep_ids(ranked, _key("ranked items", model), _COMPARED_IDS, counts)
        _keep_ids(judged, _key("judged items", model), _COMPARED_IDS, counts)


def _keep_ids(ids: pl.Series, key: str, most: int, counts: Counter[str]) -> None:
    counts.update((key + as_written(ids.unique()).drop_nulls().bottom_k(most)).to_list())


def _kept_ids(what: str, model: Model, counts: Counter[str]) -> list[str]:
    key = _key(what, model)
    return sorted(each.removeprefix(key) for each in counts if each.startswith(key))[:_COMPARED_IDS]


def _cutoffs(model: Model, evaluation: Evaluation) -> list[int]:
    return sorted(map(int, asked_for("k", model, evaluation)))


def notes(evaluation: Evaluation, counts: Counter[str]) -> Iterator[str]:
    if problems := [*_unmatched(evaluation, counts)] or [*_undescribed(evaluation, counts)]:
        raise DataError(*(f"{evaluation.name}: {each}" for each in dict.fromkeys(problems)))
    judged = counted(counts["judged"], "judged query")
    if count := counts["irrelevant"]:
        verbs = ("has", "scores") if count == 1 else ("have", "score")
        yield f"{count:,} of {judged} {verbs[0]} no relevant item, and {verbs[1]} 0."
    if count := counts[REGRADED]:
        yield f"the judgments give {counted(count, 'item')} several grades. The highest counts."
    runs = [side.models for side in evaluation.sides if side.models]
    if stacked_by(evaluation):
        runs = [(model,) for model in evaluation.models]
    for models in runs:
        model, whose = models[0], in_prose(each.name for each in models)
        run = f"the run of {whose}" if len(runs) > 1 else "the run"
        if count := counts["judged"] - counts[_key("answered", model)]:
            yield f"{run} lacks {count:,} of {judged}. A query that is missing scores 0."
        if count := counts[_key("unjudged", model)]:
            yield f"{run} has {counted(count, 'query')} without judgments, which no value counts."
        if count := counts[_key("near", model)]:
            yield (
                f"{run} has {counted(count, 'item')} that would be judged but for leading zeros, "
                "as 7 for 007. If the zeros were lost, values are too low: save the ids as text."
            )
        for k in _cutoffs(model, evaluation):
            if not counts[_key(f"reach {k}", model)]:
                yield f"{run} has fewer than {k:,} items for every query. Empty places are misses."
                break


def _unmatched(evaluation: Evaluation, counts: Counter[str]) -> Iterator[str]:
    seen = evaluation.settings["seen"]
    for model in evaluation.models:
        side, label = seen[run_of(model, evaluation).name]
        if not counts[_key("answered", model)]:
            what, column = "queries", evaluation.settings["query"]
        elif not counts[_key("matches", model)]:
            what, column = "items", item_of(side)
        else:
            continue
        ranked, judged = (
            _kept_ids(f"{whose} {what}", model, counts) for whose in ("ranked", "judged")
        )
        if what == "queries" or set(ranked).isdisjoint(judged):
            own, other = (shown(ids[:_SHOWN_IDS]) if ids else "none" for ids in (ranked, judged))
            yield (
                f"the run ({label}) and the judgments ({seen[JUDGMENTS][1]}) share no {what}. "
                f"The run's {column} has {own}, and the judgments have {other}. Check that both "
                "are of the same data, and write their ids alike."
            )


def _undescribed(evaluation: Evaluation, counts: Counter[str]) -> Iterator[str]:
    """A query that scores 0 must not leave its slice, or lose its weight."""
    for name in evaluation.described_by:
        mend = f"Add {name} to the judgments, as with a join by {evaluation.settings['query']}."
        if count := counts[UNKNOWN + name]:
            yield (
                f"{name} is only in the run, which lacks {counted(count, 'judged query')}. Those "
                f"score 0, and leaving them out would flatter the model. {mend}"
            )
        if count := counts[DISPUTED + name]:
            yield f"the runs differ in the {name} of {counted(count, 'query')}. {mend}"
