"""What a reviewer asks of a page: what got worse, by how much, and whether that is proved."""

import re

import polars as pl
import pytest

import drift_case
from harness import evaluate
from metricgate.alerts.message import message_of_run
from metricgate.audit import diff
from metricgate.core.wording import percent
from metricgate.outputs import markdown
from metricgate.outputs.changes import diff_page
from metricgate.outputs.details import Evaluated
from metricgate.outputs.differences import effect
from metricgate.outputs.report.overall import metrics_section
from metricgate.outputs.report.slices import slice_sections
from metricgate.outputs.summary import comment_page
from metricgate.outputs.text import interval, number, signed
from metricgate.outputs.verdict import check_items
from metricgate.rules.numbers import fixed
from outputs import made
from outputs.made import check, drawn, made_run, page, value

STAYED, FELL = [f"c{n:02}" for n in range(8)], [f"c{n:02}" for n in range(8, 20)]
MODELS = {"models": {"old": {"prediction": "old"}, "new": {"prediction": "new"}}, "baseline": "old"}
SCORED = {"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]}


def falling(**keys):
    """Twelve classes fall from a recall of 1.0 to 0.6, and eight stay at 0.4."""
    names = STAYED + FELL
    rows = [
        (name, *(name if n < hits else names[at - 1] for hits in ((2, 2), (5, 3))[name in FELL]))
        for at, name in enumerate(names)
        for n in range(5)
    ]
    frame = pl.DataFrame(rows, ["y", "old", "new"], orient="row").with_columns(shop="y")
    return evaluate(frame, task="multiclass", truth="y", **MODELS, **keys)


def rows_of(text, caption):
    table = text.partition(caption)[2].split("\n\n")[1]
    return [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]


def test_the_classes_that_fell_come_first_with_their_change():
    run = falling(rules=[{"expect": "recall >= baseline.recall - 0.02", "per_class": True}])
    text = markdown.draw(comment_page([run]))
    assert rows_of(text, "By class: recall")[:12] == [
        [name, "**fail**", "1.000", "0.600", "-0.400", "looks worse"] for name in FELL
    ]
    assert "5 more classes (5 passed). Worst recall: 0.400 (c03)." in text
    assert [row[0] for row in rows_of(text, "Mistakes that grew most")] == FELL
    for said in (text.partition("###")[0], message_of_run(run, "fail").body):
        assert re.findall(r'"(c\d\d)"', said) == FELL
        assert "The change is -0.400." in said


def test_with_no_rule_slices_come_by_their_loss_and_the_lowest_left_out_is_named():
    text = markdown.draw(comment_page([falling(slices=["shop"], metrics=["accuracy"])]))
    assert [row[0] for row in rows_of(text, "By slice")] == [f"shop={x}" for x in FELL[:8]]
    assert re.search(r"Worst accuracy: 0.400 \(shop=c0\d\). Worst change: -0.400 ", text)


def test_a_class_that_misses_a_high_limit_comes_before_lower_ones_that_pass():
    limits = {"default": 0.3, "c19": 0.9, "c12": 0.7}
    run = falling(rules=[{"expect": "recall >= limit", "per_class": True, "limits": limits}])
    first, second, third, *_ = rows_of(markdown.draw(comment_page([run])), "By class: recall")
    assert [first[:2], second[:2]] == [["c19", "**fail**"], ["c12", "**fail**"]]
    assert (first[-1], third[1]) == (r"\>= 0.900", "pass")


def test_slices_come_by_their_change_from_an_earlier_run():
    moves = {"shop=low": (0.4, 0.0), "shop=fell": (0.6, -0.4)}
    checks = [
        check("r", "fail" if by else "pass", slice=name, metric="recall", value=x, change=by)
        for name, (x, by) in moves.items()
    ]
    metrics = [value("recall", 0.5), *(value("recall", x, name) for name, (x, _) in moves.items())]
    rows = rows_of(markdown.draw(comment_page([made_run(metrics, checks)])), "By slice")
    assert rows[0] == ["shop=fell", "**fail**", "1,000", "0.600", "-0.400", "looks worse"]


def test_past_the_names_that_fit_the_others_are_counted():
    text = markdown.draw(comment_page([made.many_slices(500)]))
    named, others = re.search(r"and 245 more: (.*); and (\d+) others", text).groups()
    assert named.split("; ") == [f"shop={n}" for n in range(5, 250 - int(others))]


def test_a_drifted_column_that_fails_a_tight_limit_comes_first():
    before = {"calm": list(range(100)), "wild": list(range(100))}
    now = {"calm": list(range(5, 105)), "wild": list(range(50, 150))}
    rule = {"expect": "ks <= limit", "per_column": True, "limits": {"calm": 0.01, "wild": 0.9}}
    keys = {"task": "drift", "reference": "before", "columns": list(now), "rules": [rule]}
    text = page(evaluate(now, others={"before": before}, **keys))
    assert re.findall(r"(?m)^  (calm|wild) +(fail|pass) +(\S+)", text) == [
        ("calm", "fail", "0.050"),
        ("wild", "pass", "0.500"),
    ]


@pytest.mark.parametrize(
    ("figures", "word"),
    [
        ((0.1, "higher", 0.05, 0.2), "better"),
        ((0.1, "lower", 0.05, 0.2), "worse"),
        ((0.1, "higher", -0.05, 0.2), "not proved"),
        ((0.0, "higher", -0.1, 0.1), "not proved"),
        ((-0.1, "higher"), "looks worse"),
        ((-0.1, None), "lower"),
        ((0.1, None, -0.05, 0.2), "not proved"),
        ((0.0, "higher"), "same"),
    ],
)
def test_a_difference_says_what_it_proves(figures, word):
    assert effect(*figures) == word


def test_rounding_noise_is_no_difference():
    noise = dict.fromkeys(("difference", "difference_low", "difference_high"), -2.78e-17)
    metrics = [value("recall", 0.3, model="old"), value("recall", 0.3, model="new", **noise)]
    text = page(made_run(metrics, evaluation={"models": ["old", "new"], "baseline": "old"}))
    assert re.search(r"recall +0.000 +same +\[0.000, 0.000\]", text)
    assert (signed(-2.78e-17, "recall"), signed(2e-17, "mse")) == ("0.000", "+2.00e-17")


def test_metrics_of_guards_are_stored_and_shown_only_if_the_config_asks():
    keys = {"task": "binary", "truth": "y", "score": "p", "metrics": ["recall"]}
    run, stricter = evaluate(SCORED, **keys), evaluate(SCORED, **keys, threshold=0.7)
    assert (run.value("selection_rate"), stricter.value("selection_rate")) == (0.5, 0.25)
    assert "selection_rate" not in page(run, everything=True)
    assert "selection_rate" not in drawn(diff_page(diff(run, stricter), everything=True))
    judged = evaluate(SCORED, **keys, rules=["selection_rate <= 0.6"])
    assert re.search(r"selection_rate +0.500", page(judged))


def test_the_heading_names_each_models_score_and_threshold():
    models = {"a": {"score": "p"}, "b": {"score": "p", "threshold": 0.25}}
    text = page(evaluate(SCORED, task="binary", truth="y", models=models, baseline="a"), width=200)
    assert "baseline a (score p, threshold 0.5), b (score p, threshold 0.25)" in text


def test_counts_are_whole():
    rules = ["fn <= 0", "fn + fp <= 1.5", "recall >= fn"]
    run = evaluate(SCORED, task="binary", truth="y", score="p", rules=rules)
    assert run.checks["message"].to_list()[:2] == [
        "fn is 1, above the limit of 0.",
        "fn + fp is 2, above the limit of 1.500 (fn is 1; fp is 1).",
    ]
    assert interval(0.3, 8.2, "fn") == "[1, 8]"  # it does not hold 0
    assert interval(0.2, 1.4, "fn", value=0.75) == "[0.200, 1.400]"  # of weights


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (1, "100%"), (0.3172, "31.7%"), (0.00004, "0.004%"), (0.99996, "99.996%")],
)
def test_a_share_reads_as_none_or_all_only_if_it_is(share, text):
    assert percent(share, 1) == text


def test_a_diff_starts_with_what_fell_furthest_and_names_the_other_failures():
    def night(fall):
        recalls = {f"c{n}": 1 - fall * (n + 1) for n in range(30)}
        figures = {"operator": ">=", "limit": 1}
        return made_run(
            [value(f"recall(label={name!r})", x) for name, x in recalls.items()],
            [
                check("r", "fail" if fall else "pass", name, label=name, value=x, **figures)
                for name, x in recalls.items()
            ],
            config="{}",
            library_versions="{}",
            inputs=[],
        )

    text = drawn(diff_page(diff(night(0), night(0.01)), everything=False))
    values, checks = (re.findall(r"\bc(\d+)", part) for part in text.split("Checks"))
    worst = [str(n) for n in reversed(range(30))]
    assert (values, checks) == (worst[:20], worst)


def test_the_heading_names_a_list_of_scores_as_the_config_does():
    data = {"y": ["a", "b", "c"], "probs": [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]}
    run = evaluate(data, task="multiclass", truth="y", scores="probs", classes=["a", "b", "c"])
    assert "truth y, scores probs\n" in page(run)


NEAR = pl.DataFrame({"y": 0.0, "p": [0.80004, 0.80004, 0.1, 0.1], "shop": [*"aabb"]})
ERRORS = {"task": "regression", "truth": "y", "prediction": "p", "metrics": ["mae"]}


def test_a_value_has_the_digits_that_tell_it_from_its_limit():
    run = evaluate(
        NEAR, **ERRORS, rules=[{"expect": "mae <= 0.8", "for_each": "shop"}, "mae <= 0.45"]
    )
    assert re.search(r"shop=a +fail +2 +0.80004 +<= 0.80000\n", page(run))
    evaluated = Evaluated.of(run, run.record["evaluations"][0])
    (section,) = slice_sections(evaluated)
    tables = section.listings[0].options["mae"].table, section.figures[0].readings.table
    assert all("0.80004" in each.rows[0] and "0.80000" in str(each.rows[0]) for each in tables)
    assert {"0.45002", "≤\xa00.45000"} < set(metrics_section(evaluated).listings[0].table.rows[0])


@pytest.mark.parametrize(
    "pair", [(20_000.4, 20_000), (1.0001e-7, 1e-7), (-0.8, -0.80001), (100, 99.9996)]
)
def test_two_values_that_differ_print_in_their_order(pair):
    high, low = (float(number(a, beside=b).replace(",", "")) for a, b in (pair, pair[::-1]))
    assert high > low


def test_tables_and_checks_round_alike():
    values = pl.int_range(2_000, 8_000, eager=True) / 2_000  # every other one ends in 5
    told = pl.select(fixed(pl.lit(values), pl.lit(3))).to_series()
    assert [number(each) for each in values[2:]] == told[2:].to_list()
    assert number(2.8175) == "2.818"


def test_a_rule_that_decided_nothing_is_told_of_once():
    run = evaluate(NEAR, **ERRORS, rules=["mae <= previous.mae"])
    (item,) = (each for each in check_items(run) if "previous" in each.title)
    assert (item.status, item.title) == ("warn", "mae <= previous.mae")
    assert "decided nothing" in item.details[0] and "Nothing to compare with" in item.details[0]


def test_a_value_within_a_range_has_the_nearer_bound_for_its_limit():
    rule = {"expect": "mae >= 0 and mae <= 0.9 and rows >= 2", "for_each": "shop"}
    checks = evaluate(NEAR, **ERRORS, rules=[rule]).checks.filter(guard=False)
    assert checks["slice", "operator", "limit"].rows() == [
        ("shop=a", "<=", 0.9),
        ("shop=b", ">=", 0),
    ]


def test_the_half_of_a_rule_that_went_wrong_is_the_one_shown():
    run = evaluate(NEAR, **ERRORS, rules=["mae <= 0.1 and rmse <= 0.2", "mae <= 1 and mape <= 1"])
    assert run.checks.filter(outcome="undefined", guard=False)["metric"].to_list() == ["mape"]
    table = metrics_section(Evaluated.of(run, run.record["evaluations"][0])).listings[0].table
    assert [row[-2:] for row in table.rows if row[0] == "rmse"] == [["≤\xa00.200", "fail"]]


def test_the_reports_slices_have_the_judged_value_beside_the_limit():
    rule = {"expect": "accuracy >= 0.9", "for_each": "shop"}
    run = falling(metrics=["accuracy"], rules=[rule])
    (section,) = slice_sections(Evaluated.of(run, run.record["evaluations"][0]))
    headers = [each.header for each in section.listings[0].options["accuracy"].table.columns]
    assert headers[2:5] == ["limit", "accuracy: new", "accuracy: old"]


def test_the_slices_of_drift_lead_with_the_most_drifted_column():
    then = drift_case.sample(400, 0)
    now = drift_case.sample(400, 1).with_columns(pl.col("age") + 5)
    run = drift_case.drift(now, then, columns=["amount", "age"], slices=["region"])
    (section,) = slice_sections(Evaluated.of(run, run.record["evaluations"][0]))
    assert "column='age'" in section.figures[0].title
