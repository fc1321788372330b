"""What outputs show of a multiclass evaluation."""

from metricgate.metrics.trivial import Trivial
from metricgate.outputs.details import Details, Evaluated, drawn_by
from metricgate.tasks.shared.matrix_tables import (
    class_sizes,
    confusion_tables,
)
from metricgate.tasks.shared.trivial import commonest_class


def _trivial(evaluated: Evaluated) -> Trivial | None:
    sizes = class_sizes(evaluated)
    return commonest_class(sizes, sizes)


DETAILS = Details(
    tables=confusion_tables, sections=drawn_by(f"{__package__}.report"), trivial=_trivial
)
