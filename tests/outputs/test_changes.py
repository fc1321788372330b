import json

from metricgate.audit import Verification, diff
from metricgate.outputs.changes import diff_page, verification_json, verification_page
from outputs.made import check, drawn, made_run, value


def stored(version, metrics, checks, threshold, tool):
    config = {"config": {"evaluations": {"churn": {"threshold": threshold}}}, "files": {}}
    sha256 = str(version) * 64
    return made_run(
        metrics,
        checks,
        version=version,
        config=json.dumps(config),
        data_hash=sha256,
        inputs=[
            {"dataset": "scored", "path": "/srv/models/churn/" * 4 + "a.csv", "sha256": sha256}
        ],
        tool_version=tool,
        library_versions="{}",
    )


def moved():
    """Shop n's recall falls by n hundredths."""
    shops = range(1, 30)
    before = stored(
        1,
        [
            value("recall", 0.8),
            value("f1", 0.7),
            *(value("recall", 0.5, f"shop={n}") for n in shops),
        ],
        [check("recall >= 0.7", "pass"), check("f1 >= 0.6", "pass", "f1 is 0.700.")],
        "0.5",
        "0.1.0",
    )
    after = stored(
        2,
        [
            value("recall", 0.6),
            value("tp", 12),
            *(value("recall", 0.5 - n / 100, f"shop={n}") for n in shops),
        ],
        [check("tp > 1", "pass", "tp is 12."), check("recall >= 0.7", "fail", "recall is 0.600.")],
        "0.6",
        "0.2.0",
    )
    return diff(before, after)


def test_a_diff_in_which_everything_moved(snapshot):
    assert drawn(diff_page(moved(), everything=False)) == snapshot
    assert drawn(diff_page(moved(), everything=True)).count("shop=") == 29


def test_a_run_that_was_not_reproduced(snapshot):
    changes = moved()
    problems = ("2 rows of the table metrics came out differently.",)
    found = Verification(
        changes.before,
        "results_differ",
        problems,
        (),
        changes.values.head(2),
        changes.checks.head(0),
    )
    assert drawn(verification_page(found)) == snapshot
    printed = json.loads(verification_json(found))
    assert (printed["reproduced"], printed["values"][0]["after"]) == (False, 0.6)
