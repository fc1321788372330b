"""The processes that time each newer task through both interfaces, on shapes of its own."""

import subprocess
from dataclasses import dataclass
from shutil import rmtree

from case import Case, Entry
from contenders import HERE, WORK, python

SHAPES = {
    "tags": "multilabel, 2 of 300 tags as text",
    "recommendations": "ranking, 5 items for each user",
    "deep_rankings": "ranking, 50 queries with tied scores",
    "meters": "forecast, 20 long hourly series",
    "answers": "scored, 200 samples of each item",
    "categories": "drift, 100 text columns on a tenth of the rows",
}
_FROM_PYTHON = "import sys, metricgate; metricgate.run(sys.argv[1])"


@dataclass(frozen=True)
class Untuned:
    shape: str
    rows: int
    from_python: bool = False

    def command(self):
        config = WORK / f"{self.shape}-{self.rows}" / "job.yaml"
        program = python("metricgate")
        if not config.exists():
            recipe = [config.parent, self.shape, str(self.rows)]
            subprocess.run([program, HERE / "untuned_data.py", *recipe], check=True)
        rmtree(config.with_name("store"), ignore_errors=True)
        if self.from_python:
            return [program, "-c", _FROM_PYTHON, config]
        return [program.with_name("metricgate"), "run", config]


CASES = {
    shape.replace("_", "-"): Case(
        title,
        {
            f"{rows:,} rows{' from Python' * from_python}": Entry(Untuned(shape, rows, from_python))
            for rows in (5_000_000, 10_000)
            for from_python in (False, True)
        },
    )
    for shape, title in SHAPES.items()
}
