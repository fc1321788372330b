"""Each command beside `run`, which comes first and stores the runs that the others read."""

from dataclasses import dataclass

from case import Case, Entry
from contenders import WORK, Data, Ours, python

_ARGUMENTS = {
    "`run`": ("run",),
    "`run --report`": ("run", "--report", WORK / "report.html"),
    "`run --xlsx`": ("run", "--xlsx", WORK / "checks.xlsx"),
    "`report`": ("report", "--out", WORK / "report.html"),
    **{f"`{name}`": (name,) for name in ("validate", "verify", "diff", "show", "history")},
}


@dataclass(frozen=True)
class Init:
    data: Data

    def command(self):
        program = python("metricgate").with_name("metricgate")
        script = 'rm -f "$2" && "$0" init "$1" --truth y --out "$2"'  # it overwrites nothing
        return ["sh", "-c", script, program, self.data.path(), WORK / "guessed.yaml"]


@dataclass(frozen=True)
class Status(Ours):
    def command(self):
        return [super().command()[0], "status", "--store", self.store]


def each_command(data, evaluation):
    contenders = {label: Ours(data, evaluation, each) for label, each in _ARGUMENTS.items()}
    contenders |= {"`status`": Status(data, evaluation), "`init`": Init(data)}
    entries = {label: Entry(each) for label, each in contenders.items()}
    return Case(f"binary, {data.rows:,} rows, 126 slices", entries)
