"""`run --prometheus`, read back with Prometheus' own parser."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from metricgate.engine import runner
from metricgate.outputs import gauges


def values(gauge, by="name", **labels):
    families = list(text_string_to_metric_families(Path("out/m.prom").read_text("utf-8")))
    assert {each.type for each in families} == {"gauge"}
    found = [
        (sample.labels[by], sample.value)
        for family in families
        for sample in family.samples
        if sample.name == f"metricgate_{gauge}" and labels.items() <= sample.labels.items()
    ]
    assert len(dict(found)) == len(found)
    return dict(found)


def test_a_run_gives_its_verdict_checks_and_values(project, metricgate):
    Path("scored.csv").write_text(Path("scored.csv").read_text().replace("US", '"U""S\\é"'))
    line = "run churn.yaml --as-of 2025-03-01 --param floor=0.8 --prometheus out/m.prom"
    assert metricgate(line).code == 1
    assert values("passed", params="floor=0.8") == {"churn": 0}
    assert values("status", "status") == dict(fail=1, warn=0, error=0, unfinished=0, **{"pass": 0})
    assert values("checks", "rule", status="fail") == {"finds enough": 1}
    recalls = {"overall": 0.75, "region=EU": 1, 'region=U"S\\é': 0.5}
    assert values("value", "slice", metric="recall") == recalls
    assert (
        values("as_of_timestamp_seconds")["churn"] == datetime(2025, 3, 1, tzinfo=UTC).timestamp()
    )
    assert [each.name for each in Path("out").iterdir()] == ["m.prom"]


def test_past_the_limit_slices_are_left_out_and_counted(project, metricgate, monkeypatch):
    metricgate("run churn.yaml --prometheus out/m.prom")
    overall = values("value", "metric", slice="overall")
    monkeypatch.setattr(gauges, "MOST_VALUES", len(overall))
    metricgate("run churn.yaml --prometheus out/m.prom")
    assert values("value", "metric") == overall
    assert values("values_left_out") == {"churn": 2 * len(overall)}


def test_a_broken_config_in_a_folder_keeps_its_name(project, metricgate):
    broken = Path("churn.yaml").read_text().replace("recall", "recal")
    Path("broken.yaml").write_text(f"name: fraud\n{broken}")
    assert metricgate("run . --prometheus out/m.prom").code == 2
    assert values("passed") == {"churn": 1, "fraud": 0}
    assert values("status", status="error") == {"churn": 0, "fraud": 1}


@pytest.mark.parametrize("arguments", ["empty", "churn.yaml --param x", "churn.yaml --junit a.csv"])
def test_a_wrong_command_leaves_no_earlier_pass(project, metricgate, arguments):
    Path("empty").mkdir()
    metricgate("run churn.yaml --prometheus out/m.prom --markdown c.md")
    assert metricgate(f"run {arguments} --prometheus out/m.prom --markdown c.md").code == 2
    assert list(values("passed").values()) == [0]
    assert "PASS" not in Path("c.md").read_text()


def test_the_pass_is_gone_before_the_work_and_after_a_crash(project, metricgate, monkeypatch):
    metricgate("run churn.yaml --prometheus out/m.prom")
    seen = []

    def crash(*_, **__):
        seen.append((values("passed"), values("status", status="unfinished"), values("value")))
        raise RuntimeError

    monkeypatch.setattr(runner, "run_job", crash)
    assert metricgate("run churn.yaml --prometheus out/m.prom").code == 4
    assert seen == [({"churn": 0}, {"churn": 1}, {})]
    assert values("status", status="error") == {"churn": 1}


def test_a_file_that_the_collector_would_not_read_is_refused(project, metricgate):
    ended = metricgate("run churn.yaml --prometheus scored.csv")
    assert (ended.code, "ends in .prom" in ended.err) == (2, True)
    assert Path("scored.csv").read_text().startswith("label")
