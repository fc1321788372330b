"""The processes of the cases that time reading: many files, many columns, awkward text."""

import subprocess
from dataclasses import dataclass

from case import Case, Entry
from contenders import HERE, WORK, Ours, fingerprint, python

BY_REGION = {"task": "binary", "score": "p", "slices": ["region"], "rules": ["roc_auc >= 0.5"]}


@dataclass(frozen=True)
class Saved:
    shape: str
    rows: int
    suffix: str

    def path(self):
        path = WORK / f"{self.shape}-{fingerprint(self)}.{self.suffix}"
        if not path.exists():
            script = [python("metricgate"), HERE / "shape_data.py"]
            subprocess.run([*script, path, self.shape, str(self.rows)], check=True)
        return path


@dataclass(frozen=True)
class ReadingAlone:
    data: Saved

    def command(self):
        script = HERE / "peers" / "reading_alone.py"
        return [python("metricgate"), script, self.data.path(), self.data.shape]


SHAPES = {
    "files-csv": ("4,000 CSV files of 250 rows", Saved("files", 1_000_000, "csv")),
    "files-jsonl": ("4,000 JSON Lines files of 250 rows", Saved("files", 1_000_000, "jsonl")),
    "files-parquet": ("4,000 Parquet files of 250 rows", Saved("files", 1_000_000, "parquet")),
    "jsonl": ("JSON Lines, 3M rows", Saved("plain", 3_000_000, "jsonl")),
    "european": (
        "CSV with semicolons and decimal commas, 3M rows",
        Saved("european", 3_000_000, "csv"),
    ),
    "notes": ("CSV with line breaks in quoted text, 1M rows", Saved("notes", 1_000_000, "csv")),
    "wide-csv": ("CSV, 3 of 2,000 columns, 20,000 rows", Saved("wide", 20_000, "csv")),
    "wide-parquet": ("Parquet, 3 of 2,000 columns, 20,000 rows", Saved("wide", 20_000, "parquet")),
}
CASES = {
    name: Case(
        title,
        {
            "reading alone": Entry(ReadingAlone(data)),
            "metricgate": Entry(Ours(data, BY_REGION), "≤ 2.5"),
        },
    )
    for name, (title, data) in SHAPES.items()
}
