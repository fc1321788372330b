"""A first config for two classes. The positive label is asked for, never guessed."""

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.starter.columns import Candidate, as_label
from metricgate.starter.guesses import Ask, Choice, Claim, Guesses, Keys, Sample, first
from metricgate.tasks.shared.guesses import shares_labels

_MOST_SPELLINGS = 10_000


def _claim(sample: Sample) -> Claim | None:
    truth = sample.truth
    has_two = truth.distinct <= _MOST_SPELLINGS and len(truth.labels) <= 2
    return Claim(3, "the truth has two labels") if has_two else None


def _keys(sample: Sample) -> Sample:
    truth = sample.truth
    sample = sample.adding(_positive(truth, sample.given.positive, sample.ask))
    sample = sample.adding(_model(sample))
    is_needed = "score" not in sample.keys
    return sample.with_prediction(lambda column: shares_labels(column, truth), is_needed=is_needed)


def _positive(truth: Candidate, given: str | None, ask: Ask) -> Keys:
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


def _model(sample: Sample) -> Keys:
    truth, keys = sample.truth, sample.keys
    positive = as_label(str(keys["positive"].value)) if "positive" in keys else "1"
    if "score" in keys:
        score, why = sample.column(str(keys["score"].value)), None
    elif found := _score(truth, positive, sample.unused, "prediction" in keys):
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
    truth: Candidate, positive: str, columns: list[Candidate], has_prediction: bool
) -> tuple[Candidate, str] | None:
    numbers = [
        column
        for column in columns
        if column.is_number
        and not column.is_named("id", "weight")
        and not shares_labels(column, truth)
    ]
    shares = [column for column in numbers if column.is_share]
    if named := first(
        (column for column in shares if _is_named_for(column, positive)),
        (
            column
            for column in shares
            if any(_is_named_for(column, label) for label in truth.labels)
        ),
        (column for column in [*shares, *numbers] if column.is_named("score", "prediction")),
    ):
        return named, "by its name"
    if has_prediction or any(c.is_named("prediction") and shares_labels(c, truth) for c in columns):
        return None
    if score := first(shares, (column for column in numbers if column.is_continuous), numbers):
        return score, "the first column that could be one"
    return None


def _is_named_for(column: Candidate, label: str) -> bool:
    """Whether it is called `cat` or `p_cat`. A number needs more: `p_1` may be a first model."""
    name = column.name.casefold()
    if name == label:
        return True
    is_marked = not label.isdigit() or "class" in name or "prob" in name
    return is_marked and name.endswith(label) and not name[-len(label) - 1].isalnum()


def _falls(score: Candidate, truth: Candidate, positive: str) -> bool:
    spellings = [text for text in truth.spellings if as_label(text) == positive]
    is_positive = truth.values.cast(pl.String).is_in(spellings).cast(pl.Float64)
    trend = pl.select(pl.corr(pl.lit(score.values.rank()), pl.lit(is_positive))).item()
    return trend is not None and bool(trend < 0)


GUESSES = Guesses(
    claim=_claim, keys=_keys, gate=lambda keys: ("roc_auc", 0.5) if "score" in keys else ("mcc", 0)
)
