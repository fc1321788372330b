"""Checks the values of every batch against what the task and the dataset's contract require.

    checker = prepare(job, source)
    good, findings = checker.check(batch)          # from any thread or worker, in any order
    accepted = conclude(checker, source, merge_findings(all_findings))   # or DataError

The good rows also have the columns that each task derives, such as its labels in one spelling.
A NaN in a slice column is null there.
"""

from metricgate.validation.checker import Checker, prepare
from metricgate.validation.conclusion import Accepted, conclude
from metricgate.validation.findings import Findings, merge_findings

__all__ = [
    "Accepted",
    "Checker",
    "Findings",
    "conclude",
    "merge_findings",
    "prepare",
]
