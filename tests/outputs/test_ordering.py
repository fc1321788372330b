"""The worst comes first, by its distance from passing or by its loss."""

import pytest

from metricgate.outputs.ordering import MARGIN, worst_first, worst_parts
from outputs.made import check, made_run, value


def judged(name, found, operator, limit, status="fail", metric="recall", **more):
    figures = {"value": found, "operator": operator, "limit": limit, "metric": metric}
    return check("rule", status, slice=name, **figures, **more)


def order(*checks):
    return "".join(worst_first(made_run(checks=checks).checks)["slice"])


@pytest.mark.parametrize(
    ("operator", "margin"), [(">=", 2), (">", 2), ("<=", -2), ("<", -2), ("==", -2), ("!=", 2)]
)
def test_the_margin_is_below_zero_where_a_check_misses(operator, margin):
    checks = made_run(checks=[judged("a", 5, operator, 3), judged("b", None, operator, 3)]).checks
    assert checks.select(MARGIN).to_series().to_list() == [margin, None]


def test_inconclusive_checks_come_worst_first_and_the_undefined_last():
    unsure = {"status": "warn", "outcome": "inconclusive"}
    found = order(
        judged("u", None, ">=", 0.8, "warn", outcome="undefined"),
        judged("c", 0.99, ">=", 0.8, **unsure),
        judged("b", 0.81, ">=", 0.8, **unsure),
        judged("a", 0.75, ">=", 0.8, **unsure),
        judged("v", 0.79, ">=", 0.8, "warn"),
    )
    assert found == "vabcu"


def test_a_range_is_missed_on_either_side():
    checks = judged("c", 0.85, ">=", 0.9), judged("a", 1.5, "<=", 1.1), judged("b", 0.7, ">=", 0.9)
    assert order(*checks) == "abc"


def test_a_large_unit_does_not_make_a_near_miss_the_worst():
    assert order(judged("b", 1010, "<=", 1000, metric="mae"), judged("a", 0.4, ">=", 0.8)) == "ab"


def test_parts_come_by_their_checks_and_then_by_their_loss():
    recalls = {"low": (0.2, 0.2), "fell": (1, 0.7), "rose": (0.1, 0.15), "failed": (0.9, 0.9)}
    metrics = [value("recall", old, name, model="old") for name, (old, _) in recalls.items()]
    metrics += [value("recall", b, name, difference=b - a) for name, (a, b) in recalls.items()]
    run = made_run(metrics, [judged("failed", 0.5, ">=", 0.6, metric="precision")])
    parts = worst_parts(run.metrics, run.checks, "slice")
    assert parts["slice"].to_list() == ["failed", "fell", "low", "rose"]
    assert parts["status"].to_list() == ["fail", None, None, None]
    assert parts["value"].to_list() == [0.9, 0.7, 0.2, 0.15]
    assert parts["difference"].to_list() == pytest.approx([0, -0.3, 0, 0.05])
