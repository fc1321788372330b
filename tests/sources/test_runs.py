"""Forms of input whose meaning shows only in a whole run."""

import pytest

from metricgate.core.errors import DataError
from metricgate.engine.runner import run_job


def rows_by_day(folder, cells, timezone):
    path = folder.write("data.csv", "y,p,t\n" + "".join(f"1,0.5,{cell}\n" for cell in cells))
    slices = [{"column": "t", "every": "1d", "timezone": timezone}]
    run = run_job(folder.job(path, metrics=["rows"], slices=slices), store=None)
    return dict(run.metrics.filter(metric="rows").select("slice", "value").rows()[1:])


def test_utc_times_fall_on_local_days(folder):
    cells = [f"2025-10-26T{hour}:30:00Z" for hour in ("00", "01", "22", "23")]
    assert rows_by_day(folder, cells, "Europe/Berlin") == {"t=2025-10-26": 3, "t=2025-10-27": 1}


def test_a_date_without_a_time_stays_on_its_day(folder):
    assert rows_by_day(folder, ["2025-10-26"], "America/New_York") == {"t=2025-10-26": 1}


def test_a_german_export_gives_the_clean_result(folder):
    def run(content):
        job = folder.job(folder.write("data.csv", content), positive="yes", confidence=0.95)
        return run_job(job, store=None).metrics.drop("run_id")

    clean = run("y,p\nyes,0.9\nno,0.8\nyes,0.7\nno,0.1\n")
    saved = "Übersicht\r\n\r\nY;P\r\nYes ;0,9\r\nNO;0,8\r\n;\r\nyes;0,7\r\nno;0,1"
    assert run(saved.encode("utf-8-sig")).equals(clean)
    assert clean.filter(metric="roc_auc")["value"].item() == 3 / 4  # of the four pairs


@pytest.mark.parametrize(
    ("ids", "where", "message"),
    [
        ("AB", "p > 0", "no row has a match in labels by id, but some would if case"),
        ("cd", "p > 0", "2 of 2 rows have no match in labels by id"),
        ("ab", "p > 1", "there are no rows to evaluate"),
    ],
)
def test_a_join_that_leaves_no_row_is_named_as_the_cause(folder, ids, where, message):
    path = folder.write("data.csv", {"id": ["a", "b"], "p": [0.2, 0.7]})
    labels = folder.write("labels.csv", {"id": list(ids), "y": [0, 1]})
    data = {"path": path, "join": {"dataset": "labels", "key": "id"}, "where": where}
    with pytest.raises(DataError, match=message):
        run_job(folder.job(data, {"labels": labels}), store=None)
