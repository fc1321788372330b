"""The keys of a forecast evaluation."""

import re
from collections import Counter
from typing import Literal

from metricgate.config.entry import STAND_IN, Entry
from metricgate.config.keys import OneOrMore, Text, key, required
from metricgate.config.task_keys import Given, Keys
from metricgate.core.job import Model
from metricgate.sources.column_uses import fold
from metricgate.tasks.shared.keys import Predicting, WithTruth

STEP = re.compile(r"([1-9][0-9]{0,11})|([1-9][0-9]{0,3})(s|m|h|d|b|w|mo|q|y)")
_DIGITS = 9  # of a level, so that (1 - 0.8) / 2 is 0.1


class Forecasting(Predicting):
    quantiles: dict[str, Text] = key(
        "The column of each predicted quantile, as {0.1: low, 0.9: high}.", {}, min_length=1
    )


class ForecastEvaluation(WithTruth, Forecasting):
    series: OneOrMore[Text] = key(
        "The column or columns that name a row's series. Default: one series.", [], min_length=1
    )
    time: Text = required("The column of the date, time or step that a row is a forecast for.")
    cutoff: Text | None = key("The column of the last time that a forecast could know of.")
    forecaster: Text | None = key(
        "The column that says who made a forecast, where several cover different targets."
    )
    past: Text | None = key("A dataset with the series, time and truth columns, to scale by.")
    season: int | None = key("The steps in a season, or 1 for none. `past` needs it.", ge=1, le=1e9)
    step: Text | None = key("One step of time, such as 1h, 1d, 1b or 1mo. Default: as the data's.")
    if_unscaled: Literal["undefined", "skip"] = key(
        "What a series with no past, or a scale of 0, does to a scaled metric.", "undefined"
    )


def level(share: float) -> float:
    return round(share, _DIGITS)


def quantiles_of(model: Model) -> dict[float, str]:
    """The columns by their rising levels."""
    columns = model.settings.get("quantiles", {})
    if columns == STAND_IN:  # of a faulty model, whose metrics are still checked
        return {level(n / 200): STAND_IN for n in range(1, 200)}
    return dict(sorted((float(share), name) for share, name in columns.items()))


def intervals_of(model: Model) -> dict[float, tuple[str, str]]:
    """The lower and upper column of each central interval, by their rising levels."""
    columns = quantiles_of(model)
    return {
        level(2 * upper - 1): (columns[level(1 - upper)], name)
        for upper, name in columns.items()
        if upper > 0.5 and level(1 - upper) in columns
    }


def _check(entry: Entry, given: Given, evaluation: Given) -> Given:
    if "time" in entry.value:
        _check_evaluation(entry, evaluation)
    if "quantiles" in given:
        given = {**given, "quantiles": _quantiles(entry["quantiles"], given["quantiles"])}
    return given


def _check_evaluation(entry: Entry, given: Given) -> None:
    if given["past"] and not given["season"] and not entry.is_spoilt("season"):
        entry["past"].report(
            "past needs season: the steps after which a series repeats, such as 7 for daily data "
            "with a weekly pattern, or 1 for none."
        )
    for name in ("season", "if_unscaled"):
        if name in entry.value and not given["past"] and not entry.is_spoilt("past"):
            entry[name].report(f"{name} needs past, the dataset of the series' earlier values.")
    if given["step"] and not STEP.fullmatch(given["step"]):
        entry["step"].report(
            "step must be a whole number or, for dates and times, a count and one of s, m, h, d, "
            f'b (business days), w, mo, q, y, as in 1d, not "{given["step"][:80]}".'
        )
    roles: dict[str, str] = {}
    for role in ("truth", "time", "cutoff", "forecaster", "series"):
        for column in given[role] if role == "series" else filter(None, [given[role]]):
            if (other := roles.get(fold(column))) and entry[role] is not entry:
                entry[role].report(f'"{column}" is named twice, as {other} and as {role}.')
            roles[fold(column)] = role


def _quantiles(entry: Entry, written: dict[str, str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for text, column in written.items():
        share = level(float(text)) if re.fullmatch(r"\d*\.?\d+(e-\d)?", text) else 0
        if not 0 < share < 1:
            entry[text].report(
                f'a quantile is a share between 0 and 1, as in {{0.1: low}}, not "{text[:80]}".'
            )
        elif columns.setdefault(str(share), column) != column:
            entry[text].report(f"the quantile {share} is given twice.")
    for column, count in Counter(map(fold, columns.values())).items():
        if count > 1:
            entry.report(f'"{column}" is given for {count} quantiles. Each needs its own column.')
    return columns


def _with_median(entry: Entry, given: Given) -> Given:
    median = given.get("quantiles", {}).get("0.5")
    return {"prediction": median, **given} if median else given


def _pairs_by(given: Given) -> tuple[str, ...]:
    own = (*given["series"], given["cutoff"], given["forecaster"], given["time"])
    return tuple(given["key"] or filter(None, own))


KEYS = Keys(
    evaluation=ForecastEvaluation,
    model=Forecasting,
    needs=("prediction", "quantiles"),
    check=_check,
    complete=_with_median,
    pairs_by=_pairs_by,
)
