"""Forms of input whose meaning shows only in a whole run."""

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
