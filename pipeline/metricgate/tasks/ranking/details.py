"""What outputs show of a ranking evaluation."""

from metricgate.outputs.details import Details, drawn_by
from metricgate.tasks.shared.movers import mover_tables

_MOST_MOVERS = 3

DETAILS = Details(
    tables=lambda evaluated: mover_tables(evaluated, "query", _MOST_MOVERS),
    sections=drawn_by(f"{__package__}.report"),
    trivial=lambda _: None,
)
