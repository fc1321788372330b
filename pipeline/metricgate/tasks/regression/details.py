"""What outputs show of a regression evaluation."""

from metricgate.metrics.trivial import Trivial
from metricgate.outputs.details import Details, Evaluated, drawn_by


def _trivial(evaluated: Evaluated) -> Trivial:
    overall = evaluated.overall.drop_nulls("value")
    by_model = (
        dict(rows.select("metric", "value").rows()) for rows in overall.partition_by("model")
    )
    # The worst model's R² has the most digits to work out the truth's own spread from.
    values = min(
        (each for each in by_model if "r2" in each), key=lambda each: each["r2"], default={}
    )
    return Trivial("Trivial: always predicting the mean of the truth.", values=values)


DETAILS = Details(tables=lambda _: (), sections=drawn_by(f"{__package__}.report"), trivial=_trivial)
