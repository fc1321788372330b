"""A first config for rows that have their score, and for a benchmark's sample logs."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.sources.locations.file import SUBTASK
from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import (
    NONE,
    Choice,
    Draft,
    File,
    Guesses,
    Keys,
    Option,
    Question,
    Sample,
    one_or_all,
)
from metricgate.tasks.scored.sample_logs import DOCUMENT, FILTER, is_log
from metricgate.tasks.shared.guessing import outputs
from metricgate.tasks.shared.guessing.comparison import baseline

_OUTCOME = "correct|reward|pass|passed|success|solved|resolved|acc|match|em"
_COST = "latency|seconds|ms|duration|cost|tokens|loss|toxicity"
_QUESTION = "question|task|problem|prompt|item|doc|example|instance"
_SAMPLE = "sample|trial|attempt|epoch|seed|run|repeat"
_MODELS = (("model",), ("system",), ("agent",), ("variant",))
_MOST_SAMPLES = 20  # with more rows to a value, it may be a topic as well as a question
_OPTIONS = (
    outputs.SCORE,
    Option("item", "COLUMN", f'What names an item, or "{NONE}".', True),
    *(each for each in outputs.COMPARING if each.name in ("model-column", "baseline")),
    Option("better", "WAY", "higher or lower: which way a score is better."),
    Option("if-missing", "SCORE", "The score of a sample that has none."),
    Option("filter", "NAME", "Which filter's lines of a benchmark's sample log count."),
)


def _is_log(file: File) -> bool:
    return is_log([column.name for column in file.columns])


def _claim(sample: Sample) -> str | None:
    file = sample.files[-1]
    if _is_log(file):
        return "it is a sample log of lm-evaluation-harness"
    titles = [column.title for each in sample.files for column in each.columns]
    if any(title.is_output or title.has(names.TRUTH, names.MAY_BE_TRUTH) for title in titles):
        return None
    has_questions = any(title.has("question|task|problem|prompt") for title in titles)
    if any(
        _is_score(each)
        and (each.title.has(_OUTCOME) or (has_questions and each.title.has("score", _COST)))
        for each in file.columns
    ):
        return "the rows have a score, and no column is named like a truth"
    return None


def _is_score(column: Candidate) -> bool:
    return column.is_single and (column.is_number or column.values.dtype == pl.Boolean)


def _scores(sample: Sample, file: File) -> tuple[list[Candidate], str | None]:
    if told := [file.column(name) for name in sample.given.get("score", ())]:
        outputs.need_numbers((each for each in told if not _is_score(each)), "score")
        return told, None
    possible = [c for c in file.columns if _is_score(c) and not c.title.is_id and "." not in c.name]
    possible = [c for c in possible if not c.title.has("human|target") and not _names_rows(c)]
    named = [column for column in possible if column.title.has(_OUTCOME, "score")]
    if len(found := named or possible) == 1:
        return found, "by its name" if named else "no other column could be"
    if not found:
        raise ConfigError(f"{file.path} has no column of scores: numbers, or true and false.")
    raise Question("score", "Which column is the score?", [column.name for column in possible])


def _names_rows(column: Candidate) -> bool:
    return not column.title.without(_QUESTION, _SAMPLE, names.ID, "no|number|name")


def _model_column(sample: Sample, file: File) -> Candidate | None:
    if told := sample.told("model-column"):
        return None if told == NONE else file.column(told)
    named = (c for c in file.columns if c.is_discrete and c.title.without("name|id") in _MODELS)
    return next((each for each in named if each.distinct > 1), None)


def _items(sample: Sample, file: File, models: int) -> tuple[list[Candidate], str | None]:
    if told := sample.given.get("item"):
        return [file.column(name) for name in told if name != NONE], None
    if _is_log(file):
        subtask = file.get(SUBTASK)
        own = [subtask] if subtask and subtask.distinct > 1 else []
        return [*own, file.column(DOCUMENT)], "it names a log's documents"
    ids = [c for c in file.columns if c.is_discrete and _names_rows(c) and not c.title.has(_SAMPLE)]
    if ids := [c for c in ids if c.title.has(_QUESTION)] or ids:
        finest = max(ids, key=lambda column: column.distinct)
        is_finest = pl.DataFrame([each.values for each in ids]).n_unique() == finest.distinct
        if is_finest and finest.distinct * models * _MOST_SAMPLES >= len(finest.values):
            return [finest], "by its name; rows that share it are samples of one question"
    elif models == len(sample.files) == 1:
        return [], None
    choices = [column.name for column in file.columns if column.is_discrete]
    raise Question("item", "Which columns together name a question?", [*choices, NONE])


def _settings(sample: Sample, scores: Sequence[Candidate]) -> Keys:
    keys: Keys = {}
    if better := sample.told("better"):
        keys["better"] = Choice(better)
    elif scores[0].title.has(_COST):
        keys["better"] = Choice("lower", "by the score's name")
    numbers = np.concatenate([each.numbers for each in scores])
    if told := sample.told("if-missing"):
        keys["if_missing"] = Choice(told)
    elif np.isnan(numbers).any():
        if keys or not np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
            raise Question("if-missing", "What is the score of a row without one?", form="a number")
        keys["if_missing"] = Choice(0, "a sample without a score has failed")
    return keys


def _chosen_filter(sample: Sample, file: File) -> Keys:
    column = file.get(FILTER) if _is_log(file) else None
    filters = sorted({*column.values.drop_nulls()} - {NONE}) if column else []
    if not column or len(filters) < 2:
        return {}
    if (told := sample.told("filter")) not in filters:
        raise Question("filter", "Each document has a line for each filter. Which counts?", filters)
    others = (f"{FILTER} <> {outputs.sql_text(name)}" for name in filters if name != told)
    return {"where": Choice(" and ".join(others))}


def _rules(scores: Sequence[Candidate], is_lower: bool, has_baseline: bool) -> list[Choice]:
    worst = (np.nanmax if is_lower else np.nanmin)(np.concatenate([c.numbers for c in scores]))
    limit = f"< {np.ceil(worst * 1.001):g}" if is_lower else f"> {min(np.floor(worst), 0):g}"
    rules = [Choice(f"mean_score {limit}", "hardly a limit; set it to what you need")]
    margin = "<= 1.05 * baseline.mean_score" if is_lower else ">= baseline.mean_score - 0.01"
    paired = {"expect": f"mean_score {margin}", "confidence": 0.95}
    return rules + [Choice(paired, "shown to be no worse than the baseline")] * has_baseline


def _draft(sample: Sample) -> Draft:
    file, is_apart = sample.files[0], len(sample.files) > 1
    scores, why = _scores(sample, file)
    long = None if is_apart else _model_column(sample, file)
    if len(scores) > 1 and (is_apart or long):
        raise ConfigError("these models are in files or rows of their own, so give one --score.")
    items, evidence = _items(sample, file, long.distinct if long else 1)
    if not items and (is_apart or long):
        raise ConfigError("models are paired by item, so name its column with --item.")
    keys: Keys = {}
    if items:
        keys["item"] = Choice(one_or_all([each.name for each in items]), evidence)
    if len(scores) > 1:
        models = {each.name: {"score": each.name} for each in scores}
    else:
        keys["score"] = Choice(scores[0].name, why)
        models = {each.name: {"dataset": each.name} for each in sample.files if is_apart}
    if models:
        keys["models"] = Choice({name: Choice(own) for name, own in models.items()})
    if long:
        keys["model_column"] = Choice(long.name, "by its name")
    keys |= baseline(sample, list(long.spellings.values() if long else models))
    every = [each.column(score.name) for each in sample.files for score in scores]
    keys |= _settings(sample, every)
    is_lower = "better" in keys and keys["better"].value == "lower"
    groups = [c for c in file.columns if c.name == SUBTASK or not (_is_log(file) or _names_rows(c))]
    flags = [c for c in groups if _is_score(c) and c.distinct == 2]  # other metrics, most likely
    return Draft(
        keys=keys,
        rules=_rules(every, is_lower, "baseline" in keys),
        file=file,
        judged=scores,
        beside=[c for c in file.columns if c is long or c not in groups or c in flags],
        metric=None if is_lower else "mean_score",
        datasets={each.name: _chosen_filter(sample, each) for each in sample.files},
    )


GUESSES = Guesses(claim=_claim, turn=35, draft=_draft, options=_OPTIONS)
