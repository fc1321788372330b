"""Checks the values of every batch against what the task and the dataset's contract require.

    checker = prepare(job, source)
    good, findings = checker.check(batch)          # from any thread or worker, in any order
    accepted = conclude(checker, source, merge_findings(all_findings))   # or DataError

In the good rows, each truth and prediction column of labels has a canonical twin, named by
`label_column`. For binary it is Boolean: is the label the positive one? For multiclass it is
`Enum(classes)` where the classes are known, else Int64 or Categorical, alike for truth and
predictions. For clustering it is an integer type, Categorical or String, and equals the
evaluation's `noise` as text. A NaN in a slice column is null there.
"""

from metricgate.validation.checker import Checker, prepare
from metricgate.validation.conclusion import Accepted, conclude
from metricgate.validation.findings import Findings, merge_findings
from metricgate.validation.labels import label_column

__all__ = [
    "Accepted",
    "Checker",
    "Findings",
    "conclude",
    "label_column",
    "merge_findings",
    "prepare",
]
