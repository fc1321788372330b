"""A first config for many classes, which is what a file is if no other task claims it."""

from metricgate.starter.guesses import Claim, Guesses, Sample
from metricgate.tasks.shared.guesses import class_scores, shares_labels


def _claim(sample: Sample) -> Claim:
    return Claim(1, f"the truth has {sample.truth.distinct:,} labels")


def _keys(sample: Sample) -> Sample:
    truth = sample.truth
    sample = sample.adding(class_scores(truth, [each for each in sample.unused if each.distinct]))
    is_needed = "scores" not in sample.keys
    return sample.with_prediction(lambda column: shares_labels(column, truth), is_needed=is_needed)


GUESSES = Guesses(claim=_claim, keys=_keys, gate=lambda _: ("mcc", 0))
