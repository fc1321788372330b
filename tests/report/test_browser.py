"""Reports as a reader sees them, in headless Chromium."""

import numpy as np
import polars as pl
import pytest

import metricgate
from harness import evaluate
from metricgate.core.errors import DataError
from synthetic import KEYS, predictions

SLICES = ".choice"
HOSTILE = [
    "</svg><script>alert(1)</script>",
    "\"><img src=missing.png onerror='alert(2)'>",
    "{{ 7 * 7 }} $\\nope{$",
    "font-family: x; 1.23456",
    "東京都千代田区",
    "مرحبا بالعالم",
    "W" * 300,
]


def test_slices_start_worst_first_and_sort_by_any_column(opened):
    # MAPE is 10% in a, 900% in b and 1,000% in c. d has a truth of 0, and so no MAPE.
    rows = {"a": (1200, 10, 11), "b": (90, 1, 10), "c": (3, 1, 11), "d": (20, 0, 1)}
    data = [{"g": g, "y": y, "p": p} for g, (count, y, p) in rows.items() for _ in range(count)]
    shown = opened(evaluate(data, metrics=["mape"], slices=["g"], **KEYS["regression"]))

    def order(click=None):
        if click:
            shown.page.locator(SLICES).get_by_role("button", name=click).first.click()
        return "".join(name[-1] for name in shown.texts(f"{SLICES} td:first-child"))

    assert order() == "cbad"
    assert [order("mape"), order("mape")] == ["abcd", "cbad"]
    assert [order("rows"), order("rows")] == ["cdba", "abdc"]
    assert [order("slice"), order("slice")] == ["abcd", "dcba"]
    assert shown.texts(f"{SLICES} [aria-sort=descending]") == ["slice"]


def test_200_classes_and_5000_slices(opened):
    random = np.random.default_rng(0)
    y = random.integers(0, 200, 20_000)
    p = np.where(random.random(y.size) < 0.8, y, random.integers(0, 200, y.size))
    run = evaluate(
        {"y": y, "p": p, "shop": np.arange(y.size) % 5_000},
        task="multiclass",
        truth="y",
        prediction="p",
        slices=["shop"],
        rules=[{"expect": "accuracy >= 0.6", "for_each": "shop"}],
    )
    shown = opened(run, width=390)
    assert shown.size < 3_000_000
    assert not shown.is_wider_than_the_screen()
    assert shown.page.get_by_role("img", name="Confusion matrix").locator("image").count() > 0

    assert len(shown.texts(f"{SLICES} td:first-child")) == 5_000
    shown.fill(f"{SLICES} input", "shop=4321")
    assert shown.texts(f"{SLICES} td:first-child") == ["shop=4321"]


def test_data_stays_text(opened):
    labels = HOSTILE * 4
    run = evaluate(
        {"y": labels, "p": labels[1:4] + labels[3:], "g": sorted(labels)},
        task="multiclass",
        truth="y",
        models={name: {"prediction": "p"} for name in ("<i>one", "</style>two")},
        slices=["g"],
        rules=[{"name": HOSTILE[0], "expect": "accuracy > 1", "for_each": "g"}],
    )
    shown = opened(run, width=390)
    assert shown.page.locator("main :is(script, img, i, style)").count() == 0
    assert shown.texts(".finding.fail h2 bdi") == [HOSTILE[0]]
    assert set(shown.texts(".heat tbody th")) == set(HOSTILE)
    assert set(shown.texts(f"{SLICES} td:first-child")) == set(run.metrics["slice"]) - {"overall"}
    assert {f"g={text}" for text in HOSTILE[2:5]} < set(shown.texts(".chart text"))
    assert not shown.is_wider_than_the_screen()
    policy = shown.page.locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none';")


def test_several_evaluations_with_many_models_classes_and_weak_segments(store, opened):
    segments = {"columns": ["region"], "metric": "mae"}
    rivals = {f"v{n}": {"score": "other" if n % 2 else "p"} for n in range(7)}
    evaluations = {
        "contest": {"task": "binary", "truth": "y", "models": rivals, "baseline": "v0"}
        | {"metrics": ["brier"], "confidence": 0.95, "slices": ["device"]},
        "classes": KEYS["multiclass"] | {"rules": [{"expect": "recall > 0.9", "per_class": True}]},
        "amounts": KEYS["regression"] | {"weak_segments": segments},
    }
    frames = {name: predictions(keys["task"], 2000) for name, keys in evaluations.items()}
    worse = pl.col("p") + 20 * (pl.col("region") == "south")
    frames["amounts"] = frames["amounts"].with_columns(worse)
    config = {"evaluations": {name: keys | {"dataset": name} for name, keys in evaluations.items()}}
    for day in ("2026-03-01", "2026-03-02"):  # the same data twice
        run = metricgate.run(config | {"name": "all"}, frames, store=store.location, as_of=day)
    shown = opened(run, store)

    assert shown.texts("nav a") == [*evaluations, "Checks", "Provenance"]
    assert {"classes: recall > 0.9", "amounts: stale_input"} <= set(shown.texts(".finding bdi"))
    assert set(rivals) < set(shown.texts("#part-1-1 th"))
    assert "v6 minus v0" in shown.texts("#part-1-1 h4")
    assert "charts show the first 6 of 7 models" in shown.texts("#part-1 .facts li")
    assert "recall > 0.9" in shown.texts("#part-2 figure h4")
    assert "region=south" in shown.texts("section:has(> h3:text('Weak segments')) td")


def test_a_refused_run_gives_the_cause_and_no_verdict(stored, store, opened):
    with pytest.raises(DataError):
        stored(pl.DataFrame({"y": [1, 0], "p": [1.7, 0.2]}), **KEYS["binary"])
    shown = opened(store.read("test"), store)
    assert shown.texts(".verdict") == ["No verdict"]
    assert "1.7" in shown.texts(".finding.error p")[0]
    assert shown.texts(".chapter > h2") == ["Provenance"]
