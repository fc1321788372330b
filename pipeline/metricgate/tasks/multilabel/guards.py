"""The guards of a multilabel evaluation."""

from metricgate.core.job import Model
from metricgate.metrics import Measured
from metricgate.rules.guards import Guard, overall_values
from metricgate.tasks.shared.guards import has_predictions, inverted_scores, places


def _hamming_paradox(measured: Measured, model: Model) -> str:
    values = overall_values(measured, model)
    loss, null_loss = values["hamming_loss"], values["null_hamming_loss"]
    decimals = places(loss, 0 if abs(loss - null_loss) < 1e-12 else null_loss)
    return (
        f"The Hamming loss is {loss:.{decimals}f}, and giving every row the same labels, those "
        f"that most rows have, scores {null_loss:.{decimals}f}. Judge this model by recall and "
        "precision" + ("." if model.prediction else ", and check its threshold.")
    )


GUARDS = (
    Guard(
        "hamming_paradox",
        "A multilabel model removes less than `margin` of the errors of always giving each "
        "class's commoner answer.",
        "hamming_loss <= (1 - {margin}) * null_hamming_loss",
        _hamming_paradox,
        settings={"margin": 0.1},
        applies=has_predictions,
    ),
    inverted_scores(),
)
