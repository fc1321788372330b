"""A first config for two classes. The positive label is asked for, never guessed."""

from collections.abc import Sequence

from metricgate.core.errors import ConfigError
from metricgate.core.wording import quote, shown
from metricgate.starter.columns import Candidate, label_key
from metricgate.starter.guesses import Choice, Draft, Guesses, Keys, Option, Question, Sample
from metricgate.tasks.binary.guessed_models import find_models
from metricgate.tasks.shared.guessing import evidence, families, outputs
from metricgate.tasks.shared.guessing.comparison import compare, searches
from metricgate.tasks.shared.guessing.truth import find_truth

_OPTIONS = (
    Option("positive", "LABEL", "The positive label of a binary task."),
    Option("predicted-positive", "CODE", "The predicted code that means the positive label."),
    Option("higher-is", "SIDE", "positive or negative: where a higher score points."),
)


def _claim(sample: Sample) -> str | None:
    found = find_truth(sample)
    truth, is_one_hot = found.column, found.column not in found.made_from
    if is_one_hot or not evidence.has_two_labels(truth) or truth.distinct < 2:
        return None
    for search in searches(sample):
        scored = families.named_for_classes(search.columns, truth)
        scored += [each for each in families.lists_among(search.columns) if each.is_named]
        # Beside 0 and 1, `score_0`, `score_1` and `score_2` may be three models.
        has_words = not truth.is_number
        for each in (family for family in scored if len(family.parts) > 2):
            if each.sums_to_one or each.is_logit or (each.is_named and has_words):
                return None
        named = (c for c in search.columns if c.title.is_output and c.is_discrete)
        if any(c.distinct > 2 and truth.labels <= c.labels and c.distinct < 6 for c in named):
            return None
    return "the truth has two labels"


def _draft(sample: Sample) -> Draft:
    keys = _positive(find_truth(sample).column, sample.told("positive"))
    positive = label_key(keys["positive"].value) if keys else "1"
    return compare(sample, lambda search: find_models(search, positive), _gate, keys)


def _positive(truth: Candidate, given: str | None) -> Keys:
    if not evidence.has_two_labels(truth):
        raise ConfigError(
            f"a binary truth has two labels, but {quote(truth.name)} has {truth.distinct:,}."
        )
    labels = {key: truth.spellings[key] for key in sorted(evidence.real_labels(truth))}
    if given is None and labels.keys() <= {"0", "1"}:
        return {}
    if given is None:
        raise Question(
            "positive", f"Which label of {quote(truth.name)} is positive?", labels.values()
        )
    if label_key(given) not in labels and len(labels) == 2:
        raise ConfigError(
            f"{quote(given)} is no label of {quote(truth.name)}: {shown(labels.values())}."
        )
    return {"positive": Choice(given)}


def _gate(models: Sequence[outputs.Model]) -> tuple[str, float]:
    are_scored = all(model.keys.keys() & {"score", "scores"} for model in models)
    return ("roc_auc", 0.5) if are_scored else ("mcc", 0)


GUESSES = Guesses(
    claim=_claim,
    turn=70,
    draft=_draft,
    options=(*outputs.CLASSIFYING, *_OPTIONS),
)
