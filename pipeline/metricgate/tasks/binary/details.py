"""What outputs show of a binary evaluation."""

from metricgate.metrics.trivial import Trivial
from metricgate.outputs.details import Details, Evaluated, drawn_by
from metricgate.tasks.shared.matrix_tables import (
    class_sizes,
    confusion_tables,
)
from metricgate.tasks.shared.trivial import commonest_class


def _trivial(evaluated: Evaluated) -> Trivial | None:
    classes = evaluated.entry["classes"]
    return commonest_class(class_sizes(evaluated) or _sizes_from_curves(evaluated), classes[-1:])


def _sizes_from_curves(evaluated: Evaluated) -> dict[str, float]:
    """Scores without a threshold have no matrix."""
    for curve in evaluated.curves.filter(curve="roc").partition_by("model"):
        found = evaluated.curves.filter(curve="precision_recall", model=curve["model"][0])
        positives = found["y"][-1] * found["weight"][-1]
        sizes = curve["weight"][-1] - positives, positives
        return dict(zip(evaluated.entry["classes"], sizes, strict=True))
    return {}


DETAILS = Details(
    tables=confusion_tables, sections=drawn_by(f"{__package__}.report"), trivial=_trivial
)
