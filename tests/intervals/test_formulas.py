import numpy as np
import polars as pl
import pytest
from benchmarks.coverage.populations import REGULAR, Population
from benchmarks.coverage.trials import Study
from scipy import stats

from metricgate.core.tables import INTERVAL_SHAPE, METRICS, conform
from metricgate.intervals import spread


def recall(right, rows, metric="recall"):
    study = Study(Population("binary", None, {"new": {"prediction": "p"}}))
    frame = pl.DataFrame({"truth": True, "p": np.arange(rows) < right})
    return study.values(frame, metrics=[metric])


def stored(values):
    return conform(values, METRICS)


def difference(pair):
    return pair[0] - pair[1]


def ends(found):
    return found.select("low", "high").row(0)


@pytest.mark.parametrize(("right", "rows"), [(45, 50), (10, 10), (0, 7)])
def test_one_proportion_against_a_limit_is_judged_by_wilsons_interval(right, rows):
    found = spread(lambda x: x[0] - 0.8, [recall(right, rows)], 0.9)
    low, high = stats.binomtest(right, rows).proportion_ci(0.9, method="wilson")
    assert ends(found) == pytest.approx((low - 0.8, high - 0.8), abs=1e-12)
    score = (right / rows - 0.8) / (0.8 * 0.2 / rows) ** 0.5
    assert found["p_value"].item() == pytest.approx(2 * stats.norm.sf(abs(score)), rel=1e-4)


def test_each_row_may_have_its_own_level():
    found = spread(lambda x: x[0], [pl.concat([recall(45, 50)] * 2)], pl.Series([0.9, 0.99]))
    expected = [stats.binomtest(45, 50).proportion_ci(c, "wilson").low for c in (0.9, 0.99)]
    assert found["low"].to_list() == pytest.approx(expected)


def test_two_misses_prove_nothing_at_a_corrected_level():
    # At a recall of 0.99, two misses in 30 have a chance of 3.6%, far more than 0.125%.
    plain, corrected = (
        spread(lambda x: x[0] - 0.99, [recall(28, 30)], 0.9975, each) for each in (False, True)
    )
    assert plain["high"].item() < 0 < corrected["high"].item()


def test_an_earlier_run_is_an_independent_sample():
    now, then = (
        stats.binomtest(*each).proportion_ci(0.95, "wilson") for each in ((56, 70), (48, 80))
    )
    low = 0.2 - np.hypot(0.8 - now.low, then.high - 0.6)
    high = 0.2 + np.hypot(now.high - 0.8, 0.6 - then.low)
    found = spread(difference, [recall(56, 70), stored(recall(48, 80))], 0.95)
    assert ends(found) == pytest.approx((low, high), abs=1e-9)


def test_two_earlier_values_are_taken_to_move_in_the_worst_way():
    one, other = stored(recall(500, 1_000)), stored(recall(50, 100))
    reach = sum(each["high"].item() - 0.5 for each in (one, other))
    assert ends(spread(difference, [one, other], 0.95)) == pytest.approx((-reach, reach))


@pytest.mark.parametrize("design", ["plain", "weight", "unit"])
@pytest.mark.parametrize("task", REGULAR)
def test_a_stored_value_rebuilds_its_interval_at_another_level(task, design):
    study = Study(REGULAR[task], design)
    live = study.values(study.draw(0, 1, 200), metrics=study.every_metric()).drop_nulls("low")
    now, later = (spread(lambda x: x[0], [each], 0.999) for each in (live, stored(live)))
    for end in ("low", "high"):
        assert later[end].to_list() == pytest.approx(now[end].to_list())


@pytest.mark.parametrize("missing", [(), ("low", "high")])
def test_a_row_of_format_1_is_known_by_its_standard_error(missing):
    earlier = stored(recall(480, 800).drop(*INTERVAL_SHAPE, *missing))
    wilson = stats.binomtest(480, 800).proportion_ci(0.95, "wilson")
    assert ends(spread(lambda x: x[0], [earlier], 0.95)) == pytest.approx(wilson, abs=1e-3)


@pytest.mark.parametrize("key", ["plain", "weight", "unit"])
@pytest.mark.parametrize("found", [0, 2, 7, 28, 30])
def test_a_miss_rate_is_judged_alike_however_it_is_written(key, found):
    study = Study(Population("binary", None, {"new": {"prediction": "p"}}), key)
    row = np.arange(100)
    frame = pl.DataFrame({"truth": row < 30, "p": (row < found) | (row > 90), key: 1 + row % 40})
    values = study.values(
        frame, metrics=["fnr", "miss", "fn", "tp"], custom_metrics={"miss": "fn / (fn + tp)"}
    )
    fnr, miss, fn, tp = values.partition_by("metric")
    assert ends(miss) == pytest.approx(ends(fnr), abs=1e-9)
    written_out = spread(lambda x: x[0] / (x[0] + x[1]), [fn, tp], 0.95)
    assert ends(written_out) == pytest.approx(ends(fnr), abs=1e-9)


def test_an_earlier_run_without_a_standard_error_gives_no_interval():
    earlier = stored(recall(48, 80).drop("standard_error", *INTERVAL_SHAPE))
    found = spread(difference, [recall(56, 70), earlier], 0.95)
    assert found["value"].item() == pytest.approx(0.2)
    assert ends(found) == (None, None)
    assert "no standard error" in found["reason"].item()


@pytest.mark.parametrize("right", [10, 20])
def test_models_that_agree_on_a_few_rows_are_not_proved_equal(right):
    models = [recall(right, 20).with_columns(model=pl.lit(name)) for name in ("new", "old")]
    low, high = ends(spread(difference, models, 0.95))
    assert low < -0.08 < 0.08 < high


@pytest.mark.parametrize("right", [50, 51])
def test_abs_of_a_small_difference_may_be_0_or_as_large_as_the_difference(right):
    operands = [recall(right, 100), stored(recall(50, 100))]
    low, high = ends(spread(lambda x: abs(difference(x)), operands, 0.95))
    assert low <= 0
    assert high == pytest.approx(max(map(abs, ends(spread(difference, operands, 0.95)))), abs=1e-3)


def test_a_divisor_that_may_be_0_gives_no_interval():
    found = spread(lambda x: 1 / (x[0] - 0.5), [recall(52, 100)], 0.95)
    assert ends(found) == (None, None)
    assert "divides" in found["reason"].item()


def test_the_row_count_is_a_constant():
    share = recall(45, 50)
    found = spread(lambda x: x[0] * x[1], [share, recall(45, 50, "rows")], 0.95)
    assert ends(found) == pytest.approx([50 * end for end in ends(share)])


def test_an_absent_operand_gives_nothing():
    found = spread(difference, [recall(45, 50), recall(45, 50).clear(1)], 0.95)
    assert found.row(0) == (None, None, None, None, "the value is undefined")


def test_a_value_below_its_limit_has_the_score_tests_p_value_too():
    found = spread(lambda x: x[0] - 0.8, [recall(35, 50)], 0.95)
    score = (0.7 - 0.8) / (0.8 * 0.2 / 50) ** 0.5
    assert found["p_value"].item() == pytest.approx(2 * stats.norm.cdf(score), rel=1e-4)


@pytest.mark.parametrize("formula", ["abs(fp - fn)", "abs(recall - 0.75)"])
def test_a_custom_gap_may_be_0(formula):
    """10 misses and 5 false alarms may be equally likely, and 40 of 50 may be a recall of 0.75."""
    study = Study(Population("binary", None, {"new": {"prediction": "p"}}))
    row = np.arange(100)
    frame = pl.DataFrame({"truth": row < 50, "p": (row < 40) | (row >= 95)})
    gap = study.values(frame, metrics=["gap"], custom_metrics={"gap": formula})
    assert gap["low"].item() <= 0 < gap["value"].item()


def test_a_product_weighs_each_value_by_the_other():
    """On so many rows this is the delta method."""
    found = spread(
        lambda x: x[0] * x[1], [recall(18_000, 20_000), stored(recall(4_000, 20_000))], 0.95
    )
    reach = 1.96 * np.hypot(0.2 * (0.09 / 20_000) ** 0.5, 0.9 * (0.16 / 20_000) ** 0.5)
    assert ends(found) == pytest.approx((0.18 - reach, 0.18 + reach), abs=1e-4)
