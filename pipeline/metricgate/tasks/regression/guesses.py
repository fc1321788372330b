"""A first config for a truth that is measured."""

from metricgate.starter.guesses import Claim, Guesses, Sample, first
from metricgate.tasks.shared.guesses import class_scores

_MOST_NUMBERED_CLASSES = 20


def _claim(sample: Sample) -> Claim | None:
    truth, others = sample.truth, sample.candidates
    if truth.is_continuous:
        return Claim(5, "the truth has fractions")
    named = first(column for column in others if column.is_named("prediction"))
    many = truth.distinct > _MOST_NUMBERED_CLASSES or truth.distinct == len(truth.values)
    looks_measured = many or (named is not None and named.is_continuous)
    if truth.is_number and looks_measured and not class_scores(truth, others):
        return Claim(2, "the truth is a number with many values")
    return None


def _keys(sample: Sample) -> Sample:
    return sample.with_prediction(lambda c: c.is_number and not c.is_named("id", "weight"))


GUESSES = Guesses(claim=_claim, keys=_keys, gate=lambda _: ("r2", 0))
