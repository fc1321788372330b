"""The contenders on forecasts, which have two datasets and several models."""

import json
import subprocess
from dataclasses import dataclass
from shutil import rmtree

from contenders import HERE, WORK, Ours, python

FORECAST = {
    "task": "forecast",
    "dataset": "forecasts",
    "series": "unique_id",
    "time": "ds",
    "truth": "y",
    "past": "past",
    "season": 7,
    "models": {
        name: {"prediction": name, "quantiles": {0.1: f"{name}-lo-80", 0.9: f"{name}-hi-80"}}
        for name in "abc"
    },
    "metrics": ["mase", "rmsse", "wis", "coverage(level=0.8)"],
}


@dataclass(frozen=True)
class Series:
    count: int

    def path(self):
        path = WORK / f"forecasts-{self.count}"
        if not path.exists():
            script = [python("metricgate"), HERE / "forecast_data.py"]
            subprocess.run([*script, path, str(self.count)], check=True)
        return path


@dataclass(frozen=True)
class OursOnSeries(Ours):
    def prepare(self):
        datasets = {n: str(self.data.path() / f"{n}.parquet") for n in ("forecasts", "past")}
        job = {"store": str(self.store), "datasets": datasets}
        self.config.write_text(json.dumps(job | {"evaluations": {"job": self.evaluation}}))
        rmtree(self.store, ignore_errors=True)

    def values(self, printed):
        return {f"{row['model']}: {row['metric']}": row["value"] for row in self.stored_rows()}


@dataclass(frozen=True)
class Utilsforecast:
    data: Series

    def command(self):
        return [python("utilsforecast"), HERE / "peers/with_utilsforecast.py", self.data.path()]

    def values(self, printed):
        return json.loads(printed)
