"""Guesses an evaluation's keys from a table. The positive label is asked for, never guessed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

import polars as pl

from metricgate.errors import ConfigError, did_you_mean
from metricgate.job import Task
from metricgate.starter.columns import Column, as_label

_MOST_NUMBERED_CLASSES = 20
_MOST_LABELS = 10_000

# Given the option that would answer, a question and the choices: the answer.
Ask = Callable[[str, str, Sequence[str]], str]


@dataclass(frozen=True)
class Given:
    """What the user has said."""

    task: Task | None = None
    truth: str | None = None
    positive: str | None = None
    prediction: str | None = None
    score: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Choice:
    value: str | dict[str, str]
    guess: str | None = None  # why, unless the user said so


Keys = dict[str, Choice]


def guess_keys(columns: list[Column], given: Given, ask: Ask) -> Keys:
    """`task`, `truth`, and the model's keys, in the order in which a config shows them."""
    keys = {
        key: Choice(_find(columns, name).name)
        for key in ("truth", "prediction", "score")
        if (name := getattr(given, key))
    }
    if "truth" not in keys:
        keys["truth"] = _truth(_unused(columns, keys), given.positive, ask)
    truth = _find(columns, str(keys["truth"].value))
    others = [column for column in _unused(columns, keys) if column.distinct]
    if not truth.distinct:
        raise ConfigError(f'the column "{truth.name}" is empty, so it cannot be the truth.')
    told = [_find(columns, given.prediction)] if given.prediction else []
    task = Choice(given.task) if given.task else _task(truth, told or others, given, ask)
    if task.value != "binary" and (given.positive or given.score):
        raise ConfigError(f"--positive and --score are for a binary task, not {task.value}.")
    if task.value == "binary":
        keys |= _positive(truth, given.positive, ask)
        keys |= _binary_model(truth, columns, keys)
    elif task.value == "multiclass":
        keys = _class_scores(truth, others) | keys
    if "prediction" not in keys:
        has_score = bool(keys.keys() & {"score", "scores"})
        keys |= _prediction(str(task.value), truth, _unused(columns, keys), has_score, ask)
    order = ("truth", "positive", "prediction", "score", "scores", "score_type", "higher_is")
    return {"task": task} | {key: keys[key] for key in order if key in keys}


def used_columns(keys: Keys) -> set[str]:
    named = [keys[key].value for key in ("truth", "prediction", "score", "scores") if key in keys]
    return {n for value in named for n in (value.values() if isinstance(value, dict) else [value])}


def _unused(columns: list[Column], keys: Keys) -> list[Column]:
    used = used_columns(keys)
    return [column for column in columns if column.name not in used]


def _find(columns: list[Column], name: str) -> Column:
    alike = (column for column in columns if column.name.casefold() == name.casefold())
    if found := _first((column for column in columns if column.name == name), alike):
        return found
    names = [column.name for column in columns]
    hint = did_you_mean(name, names) or f" It has: {', '.join(names[:40])}."
    raise ConfigError(f'the file has no column "{name}".{hint}')


def _first(*preferences: Iterable[Column]) -> Column | None:
    return next((column for preferred in preferences for column in preferred), None)


def _truth(columns: list[Column], positive: str | None, ask: Ask) -> Choice:
    named = [
        c
        for c in columns
        if c.is_named("truth") and not c.is_named("prediction", "score", "cluster")
    ]
    if len(named) == 1:
        return Choice(named[0].name, "by its name")
    holding = [
        c for c in columns if positive and c.distinct == 2 and as_label(positive) in c.labels
    ]
    if len(holding) == 1 and not holding[0].is_named("prediction"):
        return Choice(holding[0].name, "it alone has the positive label")
    names = [column.name for column in columns]
    return Choice(ask("--truth", "Which column holds the true labels or values?", names))


def _task(truth: Column, others: list[Column], given: Given, ask: Ask) -> Choice:
    named = _first(column for column in others if column.is_named("prediction"))
    if given.positive or given.score:
        return Choice("binary")
    if truth.distinct == 1:  # as in the first rows of a file that is sorted by its truth
        question = f'The rows seen have one value of "{truth.name}". Which task is this?'
        return Choice(ask("--task", question, get_args(Task)))
    if truth.is_continuous:
        return Choice("regression", "the truth has fractions")
    if not named and any(column.is_named("cluster") for column in others):
        return Choice("clustering", "a column is named as clusters are")
    if truth.distinct <= _MOST_LABELS and len(truth.labels) <= 2:
        return Choice("binary", "the truth has two labels")
    many = truth.distinct > _MOST_NUMBERED_CLASSES or truth.distinct == len(truth.values)
    looks_measured = many or (named is not None and named.is_continuous)
    if truth.is_number and looks_measured and not _class_scores(truth, others):
        return Choice("regression", "the truth is a number with many values")
    return Choice("multiclass", f"the truth has {truth.distinct:,} labels")


def _positive(truth: Column, given: str | None, ask: Ask) -> Keys:
    if len(truth.labels) > 2:
        raise ConfigError(
            f'a binary truth has two labels, but "{truth.name}" has {len(truth.labels):,}: '
            f"{', '.join(truth.spellings[:5])}."
        )
    if given is None and truth.labels <= {"0", "1"}:
        return {}
    spellings = sorted({as_label(text): text for text in reversed(truth.spellings)}.values())
    label = given or ask("--positive", f'Which label of "{truth.name}" is positive?', spellings)
    if as_label(label) not in truth.labels and len(truth.labels) == 2:
        raise ConfigError(f'"{label}" is no label of "{truth.name}": {", ".join(spellings)}.')
    return {"positive": Choice(label)}


def _binary_model(truth: Column, columns: list[Column], keys: Keys) -> Keys:
    positive = as_label(str(keys["positive"].value)) if "positive" in keys else "1"
    if "score" in keys:
        score, why = _find(columns, str(keys["score"].value)), None
    elif found := _score(truth, positive, _unused(columns, keys), "prediction" in keys):
        score, why = found
    else:
        return {}
    if not score.is_number:
        raise ConfigError(f'the column "{score.name}" is not numbers, so it cannot be the score.')
    model = {"score": Choice(score.name, why)}
    if score.is_named("logit"):
        model["score_type"] = Choice("logit", "by its name")
    elif not score.is_share:
        model["score_type"] = Choice("rank", "it is no probability, so it has no default threshold")
    if any(_is_named_for(score, label) for label in truth.labels - {positive}):
        model["higher_is"] = Choice("negative", "the score is named for the other label")
    # A probability that points the wrong way is a fault to show; a rank has no set direction.
    elif not (score.is_share or score.is_named("logit")) and _falls(score, truth, positive):
        model["higher_is"] = Choice("negative", "positive rows have lower scores")
    return model


def _score(
    truth: Column, positive: str, columns: list[Column], has_prediction: bool
) -> tuple[Column, str] | None:
    numbers = [
        column
        for column in columns
        if column.is_number
        and not column.is_named("id", "weight")
        and not _shares_labels(column, truth)
    ]
    shares = [column for column in numbers if column.is_share]
    if named := _first(
        (column for column in shares if _is_named_for(column, positive)),
        (
            column
            for column in shares
            if any(_is_named_for(column, label) for label in truth.labels)
        ),
        (column for column in [*shares, *numbers] if column.is_named("score", "prediction")),
    ):
        return named, "by its name"
    if has_prediction or any(
        c.is_named("prediction") and _shares_labels(c, truth) for c in columns
    ):
        return None
    if score := _first(shares, (column for column in numbers if column.is_continuous), numbers):
        return score, "the first column that could be one"
    return None


def _is_named_for(column: Column, label: str) -> bool:
    """Whether it is called `cat` or `p_cat`. A number needs more: `p_1` may be a first model."""
    name = column.name.casefold()
    if name == label:
        return True
    is_marked = not label.isdigit() or "class" in name or "prob" in name
    return is_marked and name.endswith(label) and not name[-len(label) - 1].isalnum()


def _falls(score: Column, truth: Column, positive: str) -> bool:
    spellings = [text for text in truth.spellings if as_label(text) == positive]
    is_positive = truth.values.cast(pl.String).is_in(spellings).cast(pl.Float64)
    trend = pl.select(pl.corr(pl.lit(score.values.rank()), pl.lit(is_positive))).item()
    return trend is not None and bool(trend < 0)


def _shares_labels(column: Column, truth: Column) -> bool:
    if column.is_continuous or not 0 < column.distinct <= max(3 * truth.distinct, 8):
        return False
    if len(truth.labels) <= 2:
        return len(column.labels | truth.labels) <= 2 and bool(column.labels & truth.labels)
    return len(column.labels & truth.labels) > len(column.labels) / 2


def _class_scores(truth: Column, columns: list[Column]) -> Keys:
    """A number column for each class, all named alike: `cat` and `dog`, or `p_cat` and `p_dog`."""
    numbers = {column.name: column for column in columns if column.is_number}
    if not 2 <= truth.distinct <= len(numbers):
        return {}
    classes = sorted(
        text.removesuffix(".0") if truth.is_number else text for text in truth.spellings
    )
    prefixes = [name.removesuffix(classes[0]) for name in numbers if name.endswith(classes[0])]
    for prefix in prefixes:
        scores = [numbers[prefix + label] for label in classes if prefix + label in numbers]
        if len(scores) < len(classes) or not any(score.is_continuous for score in scores):
            continue
        named = {label: prefix + label for label in classes}
        keys = {"scores": Choice(named, "each is named for a class")}
        total = pl.DataFrame(score.values for score in scores).sum_horizontal(ignore_nulls=False)
        if scores[0].is_named("logit"):
            keys["score_type"] = Choice("logit", "by their names")
        elif not total.is_between(0.98, 1.02).all():
            keys["score_type"] = Choice("rank", "they do not add up to 1")
        return keys
    return {}


def _prediction(task: str, truth: Column, columns: list[Column], has_score: bool, ask: Ask) -> Keys:
    if task == "regression":
        fitting = [c for c in columns if c.is_number and not c.is_named("id", "weight")]
    elif task == "clustering":
        fitting = [c for c in columns if not c.is_continuous]
    else:
        fitting = [c for c in columns if _shares_labels(c, truth)]
    roles = ("cluster", "prediction") if task == "clustering" else ("prediction",)
    if named := _first(column for column in fitting if column.is_named(*roles)):
        return {"prediction": Choice(named.name, "by its name")}
    if has_score:
        return {}
    if len(fitting) == 1:
        return {"prediction": Choice(fitting[0].name, "no other column could be")}
    names = [column.name for column in fitting or columns]
    if not names:
        raise ConfigError("the file has no column of predictions beside the truth.")
    return {"prediction": Choice(ask("--prediction", "Which column holds the predictions?", names))}
