"""The models among a file's columns, as forecasting libraries name them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import Choice, File, Keys, Question
from metricgate.tasks.forecast.keys import level

_INTERVAL = re.compile(r"(.+?)[-_](lo|hi|lower|upper)[-_]?(\d\d(?:\.\d+)?)?", re.IGNORECASE)
_QUANTILE = re.compile(
    r"(?:(.+?)[-_ ])??(?:(?:q|p|quantile)?[-_ ]?(0\.\d+)|(?:q|p|quantile)[-_ ]?(\d\d?(?:\.\d+)?))",
    re.IGNORECASE,
)
_PROPHET, _PROPHETS_LEVEL = "yhat", 0.8
_POINT = "mean|median|point"


@dataclass
class Guessed:
    point: Candidate | None = None
    quantiles: dict[float, Candidate] = field(default_factory=dict)

    @property
    def columns(self) -> list[Candidate]:
        return [*filter(None, [self.point]), *self.quantiles.values()]

    def keys(self, is_told: bool) -> Keys:
        keys = {}
        if self.point:
            keys["prediction"] = Choice(self.point.name, None if is_told else "by its name")
        if self.quantiles:
            why = "by their names, and their values rise in this order"
            if self.point and self.point.name == _PROPHET:
                why = "Prophet's interval is 80% unless interval_width was set"
            keys["quantiles"] = Choice({str(q): c.name for q, c in self.quantiles.items()}, why)
        return keys


def _as_quantile(name: str) -> tuple[str, float] | None:
    """Its model and its level."""
    if (fit := _INTERVAL.fullmatch(name)) and (fit[3] or fit[1] == _PROPHET):
        width = float(fit[3]) / 100 if fit[3] else _PROPHETS_LEVEL
        return fit[1], level((1 - width if fit[2].lower().startswith("lo") else 1 + width) / 2)
    if fit := _QUANTILE.fullmatch(name):
        return fit[1] or "", level(float(fit[2]) if fit[2] else float(fit[3]) / 100)
    return None


def quantile_families(columns: Sequence[Candidate]) -> dict[str, dict[float, Candidate]]:
    """By model. Names give the levels, and the values must bear their order out."""
    found: dict[str, dict[float, Candidate]] = defaultdict(dict)
    for column in columns:
        if column.is_number and (named := _as_quantile(column.name)) and named[1] > 0:
            found[named[0]][named[1]] = column
    families = {model: dict(sorted(each.items())) for model, each in found.items() if len(each) > 1}
    return {
        model: each
        for model, each in families.items()
        if (np.diff([column.numbers for column in each.values()], axis=0) < 0).mean() < 0.05
    }


def models_among(
    file: File, told: Sequence[str] | None, numbers: Sequence[Candidate], are_all: bool
) -> dict[str, Guessed]:
    """`are_all` says that the layout has no other numbers than the models'."""
    families = quantile_families(numbers)
    rest = [c for c in numbers if not any(c in each.values() for each in families.values())]
    if told:
        points = list(map(file.column, told))
    else:
        free = [c for c in rest if not c.title.has(names.BOUND, names.REMARK)]
        bounded = {fit[1] for c in numbers if (fit := _INTERVAL.fullmatch(c.name))}
        points = [c for c in rest if c.name in (*families, *bounded, _PROPHET)]
        if not any(c.name == _PROPHET for c in points):
            points += [
                c
                for c in free
                if are_all or c.title.has(names.PREDICTION, _POINT) or len(rest) == 1
            ]
    models = {column.name: Guessed(column) for column in points}
    for name, quantiles in families.items():
        own = [each for each in models if each == name or each.startswith((f"{name}_", f"{name}-"))]
        if not own and len(families) == 1:
            own = [each for each, model in models.items() if len(models) == 1 or each == "mean"]
        if own:
            models[own[0]].quantiles = quantiles
        elif not told:
            models[name or "model"] = Guessed(None, quantiles)
    if not models:
        raise Question("prediction", "Which columns hold the forecasts?", [c.name for c in rest])
    return models
