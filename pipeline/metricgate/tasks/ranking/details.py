"""What outputs show of a ranking evaluation."""

from metricgate.core.job import Model
from metricgate.outputs.details import Details, drawn_by, usual_columns
from metricgate.tasks.shared.movers import mover_tables

_MOST_MOVERS = 3


def _model_columns(model: Model) -> str:
    rank = model.settings.get("rank")
    said = f"rank {rank}" if rank else usual_columns(model) or f"item {model.settings['item']}"
    return f"{said} of {model.dataset}" if model.dataset else said


DETAILS = Details(
    tables=lambda evaluated: mover_tables(evaluated, "query", _MOST_MOVERS),
    sections=drawn_by(f"{__package__}.report"),
    trivial=lambda _: None,
    model_columns=_model_columns,
)
