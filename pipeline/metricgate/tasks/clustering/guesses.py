"""A first config for clusters."""

from metricgate.starter.guesses import Claim, Guesses, Sample


def _claim(sample: Sample) -> Claim | None:
    def is_any_named(role: str) -> bool:
        return any(column.is_named(role) for column in sample.candidates)

    is_clear = is_any_named("cluster") and not is_any_named("prediction")
    return Claim(4, "a column is named as clusters are") if is_clear else None


def _keys(sample: Sample) -> Sample:
    return sample.with_prediction(lambda column: not column.is_continuous, "cluster")


GUESSES = Guesses(claim=_claim, keys=_keys, gate=lambda _: ("adjusted_rand", 0))
