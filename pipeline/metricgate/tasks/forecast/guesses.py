"""A first config for a file of forecasts, and perhaps one of their series' past."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, permutations

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.core.wording import in_prose
from metricgate.sources.cells.times import as_periods
from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import (
    NONE,
    Choice,
    Draft,
    File,
    Guesses,
    Keys,
    Option,
    Question,
    Sample,
    one_or_all,
)
from metricgate.starter.slices import groups_among
from metricgate.tasks.forecast.guessed_models import Guessed, models_among, quantile_families
from metricgate.tasks.forecast.keys import level
from metricgate.tasks.forecast.sides import HORIZON
from metricgate.tasks.shared.guessing import outputs

_TIME = "ds|t|time|timestamp|date|day|week|month|year|period|step"
_CUTOFF = "cutoff|origin|forecast|issued?"
_SERIES = {("unique", "id"), ("item", "id"), ("series", "id"), ("series",), ("sku",)}
_AHEAD = "horizon|h|lead|ahead|fold|window"
_MOST_SERIES_COLUMNS, _MOST_TRIED = 3, 12
# By the hours between two times, at most: the usual season, and what it is.
_SEASONS = {
    24: (7, "days"),
    24 * 27: (1, "weeks"),
    24 * 31: (12, "months"),
    24 * 92: (4, "quarters"),
}

OPTIONS = (
    Option("time", "COLUMN", "The date, time or step that a row is a forecast for."),
    Option("series", "COLUMN", 'What names a forecast\'s series, or "none".', True),
    Option("cutoff", "COLUMN", 'The last time that a forecast knew of, or "none".'),
    Option("season", "STEPS", "The steps in a season of the series' past."),
    outputs.TRUTH,
    outputs.PREDICTION,
    outputs.BASELINE,
)


def _files(sample: Sample) -> tuple[File, File | None]:
    """The forecasts, and the other. Those are named so, or else have more columns."""

    def likelihood(file: File) -> tuple[bool, int]:
        is_said = any(c.title.has(names.PREDICTION) for c in file.columns)
        return is_said or bool(quantile_families(file.columns)), len(file.columns)

    *others, own = sorted(map(_dated, sample.files), key=likelihood)
    return own, next(iter(others), None)


def _dated(file: File) -> File:
    """Where it has no dates, periods such as 2020Q1 serve. Until then they are text."""

    def dated(column: Candidate) -> Candidate:
        dates = as_periods(column.values) if column.values.dtype == pl.String else None
        return column if dates is None else Candidate(dates)

    has_dates = any(column.values.dtype.is_temporal() for column in file.columns)
    return file if has_dates else replace(file, columns=list(map(dated, file.columns)))


def _moments(file: File) -> list[Candidate]:
    dated = [c for c in file.columns if c.values.dtype in (pl.Date, pl.Datetime) and c.distinct]
    counted = (c for c in file.columns if c.is_number and c.is_discrete)
    return dated or [c for c in counted if not c.title.without(_TIME, _CUTOFF, "idx|index")]


def _lies_before(one: Candidate, other: Candidate) -> bool:
    early, late = (each.values.cast(pl.Datetime("us"), strict=False) for each in (one, other))
    return bool((early.to_physical() < late.to_physical()).all())


def _claim(sample: Sample) -> str | None:
    own, other = _files(sample)
    if len(sample.files) > 2 or not (moments := _moments(own)):
        return None
    # Without cutoffs or a past, Prophet's table may well be a fit to the rows that it was given.
    is_prophet = own.get("yhat") and (other or own.get("cutoff"))
    if own.get("ds") and (own.get("unique_id") or is_prophet):
        return "its columns are named as Nixtla's libraries and Prophet name them"
    if quantile_families(own.columns).keys() - {"yhat"}:
        return "it has times, and quantiles that rise"
    if other and _is_past_of(other, own):
        return f"{other.path} has earlier times of the same columns, without forecasts"
    if not any(c.is_number and c.title.is_truth and c.distinct > 2 for c in own.columns):
        return None
    if any(a.title.has(_CUTOFF) and _lies_before(a, b) for a, b in permutations(moments, 2)):
        return "each row's time lies after a cutoff"
    return None


def _is_past_of(file: File, forecasts: File) -> bool:
    """It has no column of its own, and some of its times are earlier than any forecast."""
    if not all(forecasts.get(column.name) for column in file.columns):
        return False
    pairs = ((each.values, forecasts.column(each.name).values) for each in _moments(file))
    return any(a.dtype == b.dtype and (a < b.min()).any() for a, b in pairs)


def _time_and_cutoff(sample: Sample, file: File) -> tuple[Candidate, Candidate | None]:
    moments, told = _moments(file), sample.told("cutoff")
    if name := sample.told("time"):
        time = file.column(name)
    else:
        rest = [c for c in moments if c is not file.get(told or "")]
        last = [c for c in rest if all(_lies_before(o, c) for o in rest if o is not c)]
        if len(last) != 1:
            choices = [c.name for c in rest or file.columns if not c.is_continuous]
            raise Question("time", "Which column says what time a row is a forecast for?", choices)
        (time,) = last
    if told:
        return time, None if told == NONE else file.column(told)
    earlier = [c for c in moments if c is not time and _lies_before(c, time)]
    named = [c for c in earlier if c.title.has(_CUTOFF)]
    if earlier and len(named) != 1:
        choices = [*(c.name for c in earlier), NONE]
        raise Question("cutoff", "Which column is the last time that a forecast knew of?", choices)
    return time, next(iter(named), None)


def _truth(sample: Sample, own: File, other: File | None, taken: Iterable[str]) -> Candidate:
    home = other or own
    if name := sample.told("truth"):
        return own.get(name) or home.column(name)
    numbers = [c for c in home.columns if c.is_number and c.name not in taken and not c.title.is_id]
    named = [c for c in numbers if c.title.is_truth] or (numbers if other else [])
    if len(named) != 1:
        raise Question("truth", "Which column holds the true values?", [c.name for c in numbers])
    return own.get(named[0].name) or named[0]


def _distinct(columns: Sequence[Candidate]) -> int:
    return pl.DataFrame([column.values for column in columns]).n_unique()


def _series(sample: Sample, file: File, when: list[Candidate], truth: Candidate) -> list[Candidate]:
    """The fewest columns with which no time comes twice."""
    if told := sample.given.get("series"):
        return [file.column(name) for name in told if name != NONE]
    named = [c for c in file.columns if c.title.words in _SERIES]
    rows, taken = len(when[0].values), [*when, *named, truth]
    free = [c for c in file.columns if c.is_discrete and c not in taken and 2 * c.distinct <= rows]
    free = [c for c in free if not c.title.has(_AHEAD, names.PREDICTION, names.BOUND)]
    free = sorted(free, key=lambda c: (not c.title.is_id, c.is_number))[:_MOST_TRIED]
    for count in range(_MOST_SERIES_COLUMNS + 1):
        for more in combinations(free, count):
            if _distinct([*when, *named, *more]) == rows:
                return [*named, *more]
    raise Question("series", "Times come twice. What names a series?", [c.name for c in free])


def _season(sample: Sample, time: Candidate) -> Choice:
    if told := sample.told("season"):
        return Choice(told)
    if not time.is_number and time.distinct > 1:
        times = time.values.drop_nulls().unique().sort().cast(pl.Datetime("us"))
        minutes = times.diff().drop_nulls().dt.total_minutes().mode().sort()[0]
        if 0 < minutes < 23 * 60:
            return Choice(24 * 60 // minutes, "the steps in a day")
        for hours, (season, steps) in _SEASONS.items():
            if minutes <= 60 * hours:
                is_weekdays = season == 7 and len(times) > 7 and (times.dt.weekday() < 6).all()
                return Choice(5 if is_weekdays else season, f"the usual season of {steps}")
    return Choice(1, "no season; set the steps after which a series repeats")


def _rules(models: Iterable[Guessed], has_past: bool) -> Iterator[Choice]:
    models = list(models)
    if not all(each.point or 0.5 in each.quantiles for each in models):
        yield Choice("wql < 1", "better than forecasting 0")
    elif has_past:
        yield Choice("relative_mase < 1", "better than repeating the last season")
    else:
        yield Choice("wape < 1", "better than forecasting 0")
    shared = set.intersection(*(set(each.quantiles) for each in models))
    if widths := [level(2 * q - 1) for q in sorted(shared) if q > 0.5 and level(1 - q) in shared]:
        width = min(widths, key=lambda each: abs(each - 0.8))
        expect = f"abs(coverage(level={width}) - {width}) <= 0.1"
        yield Choice({"expect": expect, "severity": "warn"}, "intervals hold what they claim")


def _notes(unused: Sequence[Candidate], has_past: bool) -> Iterator[str]:
    if not has_past:
        yield "For mase and rmsse, give the series' past as a second file."
    if bounds := [column.name for column in unused if column.title.has(names.BOUND)]:
        yield (
            f"{in_prose(bounds)} may be the ends of intervals, whose level only you know. Add them "
            "to their model, as in quantiles: {0.1: low, 0.9: high} for 80%."
        )
    if others := [c.name for c in unused if c.is_continuous and c.name not in bounds]:
        yield f"Not judged: {in_prose(others)}. To judge a column, name it with --prediction."


def _draft(sample: Sample) -> Draft:
    if len(sample.files) > 2:
        raise ConfigError("give one file with all forecasts and, if you have it, one of the past.")
    own, other = _files(sample)
    time, cutoff = _time_and_cutoff(sample, own)
    when = [time, *filter(None, [cutoff])]
    truth = _truth(sample, own, other, [c.name for c in when])
    series = _series(sample, own, when, truth)
    spare = [c for c in own.columns if c not in (*when, *series, truth)]
    numbers = [c for c in spare if c.is_number and not c.title.is_id and not c.title.has(_AHEAD)]
    models = models_among(
        own,
        sample.given.get("prediction"),
        numbers,
        are_all=bool(own.get("unique_id") and own.get("ds")),
    )

    def choice(option: str, value: object, why: str) -> Keys:
        return {option: Choice(value, None if sample.told(option) else why)} if value else {}

    maker = next((c for c in series if c.title.has("models?|team|method|forecaster")), None)
    ids = [c.name for c in series if c is not maker]
    keys = choice("series", one_or_all(ids), "it tells the rows of a time apart")
    keys |= choice("time", time.name, "it holds the latest times")
    keys |= choice("cutoff", cutoff and cutoff.name, "it lies before the time on every row")
    keys |= choice(
        "truth", truth.name, "by its name" if truth.title.is_truth else "the past has it"
    )
    judged = [truth, *(c for model in models.values() for c in model.columns)]
    judged = [c for c in judged if c in own.columns]
    rest = [c for c in spare if c not in judged and not c.title.has(_AHEAD)]
    slices = [HORIZON, *(c.name for c in groups_among(rest, judged))]
    targets = _distinct([*when, *(c for c in series if c is not maker)])
    if maker and targets * maker.distinct == len(time.values):
        keys["model_column"] = Choice(maker.name, "each of its values has the same rows")
    elif maker:
        keys["forecaster"] = Choice(maker.name, "its values cover different rows")
        slices.insert(0, maker.name)
    datasets = {}
    if other:
        keys |= {"past": Choice(other.name), "season": _season(sample, other.column(time.name))}
        if truth not in own.columns:
            join = {"dataset": other.name, "key": [*ids, time.name], "min_used": 0}
            datasets[own.name] = {"join": Choice(join, "the truth is in the other file")}
    by_model = {name: each.keys(bool(sample.told("prediction"))) for name, each in models.items()}
    if len(models) == 1:
        keys |= by_model.popitem()[1]
    else:
        keys["models"] = Choice({name: Choice(each) for name, each in by_model.items()})
    return Draft(
        keys=keys
        | choice("baseline", sample.told("baseline"), "")
        | {"slices": Choice(slices, "the steps ahead, and columns that form a few groups")},
        rules=list(_rules(models.values(), bool(other))),
        file=own,
        judged=judged,
        beside=own.columns,
        datasets=datasets,
        notes=list(_notes([c for c in numbers if c not in judged], bool(other))),
    )


GUESSES = Guesses(claim=_claim, turn=35, draft=_draft, options=OPTIONS)
