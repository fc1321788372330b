"""Kinds of time, and what is wrong with a config or its data."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import metricgate
from forecast_case import KEYS, frames
from harness import evaluate
from metricgate.core.errors import ConfigError, DataError

PLAIN = {"task": "forecast", "time": "t", "truth": "y", "prediction": "p", "past": "past"}
COUNT, AHEAD = 60, 4


def every(step, start, zone=None):
    end = start + timedelta(days=366 * 61 if step == "1y" else 7_000 if "h" not in step else 30)
    if isinstance(start, datetime):
        return pl.datetime_range(start, end, step, time_zone=zone, eager=True)
    return pl.date_range(start, end, step, eager=True)


def in_utc(times):
    return times.dt.convert_time_zone("UTC")


DAYS, SPRING = every("1d", date(2024, 1, 1)), datetime(2024, 3, 1)
BUSINESS = DAYS.filter(DAYS.dt.weekday() <= 5)
TIMES = {
    "whole numbers": (pl.Series(range(COUNT)), 7),
    "seconds since 1970": (pl.Series(range(COUNT)) * 3_600 + 1_700_000_000, 24),
    "whole floats": (pl.Series(range(COUNT), dtype=pl.Float64), 7),
    "text": (DAYS.cast(pl.String), 7),
    "months as text": (every("1mo", date(2019, 1, 1)).dt.to_string("%Y-%m"), 12),
    "nanoseconds": (DAYS.cast(pl.Datetime("ns")), 7),
    "hours in spring": (every("1h", datetime(2024, 3, 30), "Europe/Berlin"), 24),
    "hours in autumn": (every("1h", datetime(2024, 10, 26), "Europe/Berlin"), 24),
    "local quarters of a day": (
        every("6h", datetime(2024, 3, 25)).dt.replace_time_zone("Europe/Berlin"),
        4,
    ),
    "local days": (every("1d", SPRING, "Europe/Berlin"), 7),
    "Berlin's days in UTC": (in_utc(every("1d", SPRING, "Europe/Berlin")), 7),
    "London's days in UTC": (in_utc(every("1d", SPRING, "Europe/London")), 7),
    "London's months in UTC": (in_utc(every("1mo", SPRING, "Europe/London")), 12),
    "business days": (BUSINESS, 5),
    "business days without a season": (BUSINESS, 1),
    "six days a week": (DAYS.filter(DAYS.dt.weekday() <= 6), 6),
    "weeks": (every("1w", date(2024, 1, 7)), 13),
    "four weeks": (every("4w", date(2023, 2, 1)), 13),
    "month starts": (every("1mo", date(1968, 1, 1)), 12),
    "month ends": (every("1mo", date(2019, 1, 1)).dt.month_end(), 12),
    "last business days": (BUSINESS.filter(BUSINESS.dt.month().diff(-1) != 0), 12),
    "quarter ends": (every("1q", date(2005, 3, 1)).dt.month_end(), 4),
    "years": (every("1y", date(1960, 1, 1)), 1),
}


def on_times(times, season, with_cutoff=False, missing=(9, 30, 31), **keys):
    """The values rise by 1 a step, so that the scale is the season, and each error is 1."""
    rows = pl.DataFrame({"t": times.head(COUNT), "y": np.arange(COUNT)})
    data = rows.tail(AHEAD).with_columns(p=pl.col("y") + 1, c=rows["t"].gather([-AHEAD - 1] * 4))
    past = rows.filter(~pl.col("y").is_in(missing)).reverse()
    keys |= {"metrics": "mase", "guards": False} | ({"cutoff": "c"} if with_cutoff else {})
    return evaluate(data, others={"past": past}, season=season, slices="horizon", **PLAIN, **keys)


@pytest.mark.parametrize(("kind", "with_cutoff"), [(k, n % 3 > 0) for n, k in enumerate(TIMES)])
def test_a_gap_never_shifts_the_season(kind, with_cutoff):
    found = on_times(*TIMES[kind], with_cutoff).metrics.filter(metric="mase")
    assert found["slice"].to_list() == ["overall", *(f"horizon={n}" for n in (1, 2, 3, 4))]
    assert found["value"].to_list() == pytest.approx([1 / TIMES[kind][1]] * 5)


def test_days_that_are_always_closed_are_gaps_in_a_season_of_7():
    assert on_times(BUSINESS, 7).value("mase") == pytest.approx(1 / 5)


def test_a_cutoff_that_is_a_date_starts_its_day_even_where_the_clocks_skip_midnight():
    hours = every("1h", datetime(2024, 9, 7, 21), "America/Santiago")  # 23:00, then 01:00
    past = {"t": hours.head(5), "y": [0, 1, 3, 6, 900]}
    data = {"t": hours[4:5], "c": [date(2024, 9, 8)], "y": [900], "p": [906]}
    assert evaluate(data, others={"past": past}, cutoff="c", season=1, **PLAIN).value("mase") == 3


def test_one_missing_weekend_is_a_gap():
    past = {"t": BUSINESS.head(7), "y": [0, 1, 2, 3, 4, 50, 51]}
    data = {"t": [BUSINESS[7]], "y": [52], "p": [55]}
    assert evaluate(data, others={"past": past}, season=1, **PLAIN).value("mase") == 3


HOURS = every("1h", SPRING)
STRAY = HOURS.clone().scatter(20, HOURS[20] + timedelta(minutes=30))


@pytest.mark.parametrize(
    ("times", "season", "message", "step"),
    [
        (STRAY, 24, "few neighbours .* as in step: 30m or step: 1h", "1h"),
        (BUSINESS, 21, "it has no weekends, so a season of 21 could count them or not", "1b"),
        (DAYS.dt.to_string("%Y%m%d").cast(int), 7, "numbers such as 20240229 look like dates", 0),
    ],
)
def test_an_unclear_step_is_refused_until_it_is_given(times, season, message, step):
    with pytest.raises(DataError, match=f"the step of t is unclear: .*{message}"):
        on_times(times, season)
    if step:
        assert on_times(times, season, step=step).value("mase") == pytest.approx(1 / season)


def test_a_step_that_holds_several_rows_is_refused():
    with pytest.raises(DataError, match="rows in the same step of 1w as the row before"):
        on_times(DAYS, 2, step="1w")


def test_a_month_that_ends_after_the_cutoff_is_not_in_the_scale():
    ends = every("1mo", date(2024, 1, 1)).dt.month_end().head(4)
    data = {"t": ends.tail(1), "c": [date(2024, 4, 15)], "y": [900], "p": [906]}
    past = {"t": ends, "y": [1, 3, 7, 900]}
    assert evaluate(data, others={"past": past}, cutoff="c", season=1, **PLAIN).value("mase") == 2


def run(data=lambda rows: rows, earlier=lambda rows: rows, **keys):
    given = frames(series=6, gaps=0)
    keys = {**KEYS, "metrics": ["mase", "rmsse"], "guards": False, **keys}
    keys = {key: value for key, value in keys.items() if value is not None}
    return evaluate(data(given["data"]), others={"past": earlier(given["past"])}, **keys)


def test_series_without_a_scale_make_it_undefined_until_they_are_skipped():
    def spoilt(rows):
        flat = pl.when(sku="s1").then(0.0).otherwise("sold")
        return rows.filter(pl.col("sku") != "s0").with_columns(sold=flat)

    found = run(earlier=spoilt, rules=["mase < 9"])
    assert "if_unscaled: skip" in found.row("mase", model="b")["reason"]
    assert found.record["status"] == "fail"
    found = run(earlier=spoilt, if_unscaled="skip", metrics=["rmsse", "unscaled", "rows"])
    others = run(lambda rows: rows.filter(pl.col("sku") > "s1"))
    assert [found.value(name, model="b") for name in ("rmsse", "unscaled", "rows")] == [
        pytest.approx(others.value("rmsse", model="b")),
        4,
        120,
    ]
    assert "4 of 12 series and cutoffs (2 with no rows in past" in found.record["warnings"][0]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_series_without_a_scale_spoils_only_its_own_slice_and_numpy_is_quiet():
    keys = {"slices": ["region"], "confidence": 0.95}
    found = run(earlier=lambda rows: rows.filter(pl.col("sku") != "s0"), **keys)
    north = {"model": "b", "slice": "region=north"}
    assert found.value("mase", **north) == pytest.approx(run(**keys).value("mase", **north))
    assert found.row("mase", model="b", slice="region=south")["value"] is None


def test_a_past_shorter_than_a_season_is_not_called_constant():
    found = run(earlier=lambda rows: rows.filter(pl.col("day").dt.ordinal_day() < 7))
    assert "(12 with no two values a season apart)" in found.record["warnings"][0]


def test_a_missing_past_value_is_a_gap():
    hidden = pl.col("day").dt.day() == 9
    empty = run(earlier=lambda rows: rows.with_columns(sold=pl.when(~hidden).then("sold")))
    absent = run(earlier=lambda rows: rows.filter(~hidden))
    assert empty.value("mase", model="a") == absent.value("mase", model="a")


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"data": lambda rows: rows.filter(sku="s1")}, "no forecast for 5 of the series in past"),
        ({"earlier": lambda rows: rows.filter(pl.col("day") < date(2024, 2, 1))}, "ends more than"),
        (
            {"earlier": lambda rows: rows.with_columns(pl.col("sold") * 9)},
            "another sold .* 120 rows",
        ),
    ],
)
def test_files_that_do_not_fit_together_get_a_note(change, note):
    assert pl.Series(run(**change).record["warnings"]).str.contains(note).to_list() == [True]


def twice(rows):
    return rows.vstack(rows.head(1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": twice}, "day must be unique for each sku and origin, but 2 of 121 rows"),
        ({"earlier": twice}, "day must be unique for each sku, but 2 of 361 rows"),
        ({"series": None}, "Does series name all the columns"),
        ({"data": lambda rows: rows.with_columns(origin="day")}, "day must be after origin"),
        ({"data": lambda rows: rows.with_columns(origin=None)}, "origin must be filled in"),
        ({"data": lambda rows: rows.with_columns(origin=3)}, "origin holds whole numbers"),
        ({"earlier": lambda rows: rows.with_columns(day=3)}, "holds dates in .* whole numbers in"),
        ({"earlier": lambda rows: rows.with_columns(sold=np.inf)}, "sold must be a finite number"),
        ({"data": lambda rows: rows.with_columns(a=None)}, "a must be filled in"),
        (
            {"data": lambda rows: rows.with_columns(a_lo="a_hi", a_hi="a_lo")},
            "a_hi must be at least a_lo, a lower quantile, .* swapped",
        ),
        ({"step": 2}, "it holds dates or times, so write step as in step: 1d"),
    ],
)
def test_bad_data_is_refused(change, message):
    with pytest.raises(DataError, match=message):
        run(**change)


def models(**quantiles):
    return {"models": {name: {"quantiles": each} for name, each in quantiles.items()}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"season": None}, "past needs season"),
        ({"past": None}, "season needs past"),
        ({"past": "pats"}, 'unknown dataset "pats". Did you mean "past"'),
        ({"past": None, "season": None, "metrics": "mase"}, "mase needs past"),
        ({"step": "daily"}, "step must be a whole number or"),
        ({"cutoff": "day"}, '"day" is named twice, as time and as cutoff'),
        ({"metrics": "coverage(level=0.9)"}, "needs the quantile 0.05 .* it has 0.1 and 0.9"),
        ({"metrics": "coverage(level=80)"}, "level must be a share between 0 and 1"),
        (models(a={10: "a_lo"}, b={0.1: "b_lo"}), "a quantile is a share between 0 and 1"),
        (models(a={0.1: "a", 0.9: "a"}, b={0.1: "b"}), "Each needs its own column"),
        (models(a={0.1: "sold"}, b={0.1: "b"}), "which is the truth column"),
        (models(a={0.1: "a"}, b={0.1: "b"}) | {"metrics": "mae"}, "needs a point forecast"),
        (models(a={0.1: "a"}, b={0.2: "b"}) | {"metrics": "wis"}, "only on the same quantiles"),
    ],
)
def test_a_bad_config_is_refused(keys, message):
    with pytest.raises(ConfigError, match=message):
        run(**keys)


def test_the_horizon_of_the_data_is_kept():
    found = run(lambda rows: rows.with_columns(horizon=pl.lit("soon")), slices="horizon")
    assert found.metrics["slice"].unique().sort().to_list() == ["horizon=soon", "overall"]


def test_history_does_not_compare_across_seasons(tmp_path):
    def night(seed, season):
        keys = {**KEYS, "dataset": "data", "season": season, "rules": "mase < 9 * previous.mase"}
        config = {"name": "t", "evaluations": {"t": keys}}
        return metricgate.run(config, data=frames(series=6, seed=seed), store=tmp_path)

    night(1, 7)
    assert night(2, 7).checks.filter(guard=False)["status"].to_list() == ["pass"]
    (message,) = night(3, 1).checks.filter(guard=False, status="fail")["message"]
    assert "season 7 in steps of 1d" in message


def test_models_in_their_own_files_or_in_long_data_are_paired_by_series_cutoff_and_time():
    given, shared = frames(series=6), ["sku", "day", "origin", "sold"]
    own = {
        name: given["data"].select(*shared, p=name, lo=f"{name}_lo", hi=f"{name}_hi")
        for name in "ab"
    }
    keys = {**KEYS, "prediction": "p", "quantiles": {0.1: "lo", 0.9: "hi"}, "slices": "horizon"}
    keys.pop("models")
    past, columns = {"past": given["past"]}, ["model", "slice", "metric", "value"]
    wide = evaluate(given["data"], others=past, slices="horizon", **KEYS).metrics[columns]
    long = pl.concat(rows.with_columns(model=pl.lit(name)) for name, rows in own.items())
    assert_frame_equal(
        evaluate(long, others=past, model_column="model", **keys).metrics[columns], wide
    )
    keys["models"] = {"a": {}, "b": {"dataset": "b"}}
    as_text = own["b"].reverse().cast({"day": pl.String})
    assert_frame_equal(
        evaluate(own["a"], others=past | {"b": as_text}, **keys).metrics[columns], wide
    )
    with pytest.raises(DataError, match="frame b"):
        evaluate(own["a"], others=past | {"b": own["b"].head(-1)}, **keys)
