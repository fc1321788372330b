"""What outputs show of a forecast evaluation."""

from metricgate.outputs.details import Details, drawn_by
from metricgate.tasks.shared.movers import mover_tables

DETAILS = Details(
    tables=lambda evaluated: mover_tables(evaluated, "series", 3),
    sections=drawn_by(f"{__package__}.report"),
    trivial=lambda _: None,
)
