"""The keys of a drift evaluation."""

from collections import Counter

from metricgate.config.entry import Entry, unknown
from metricgate.config.keys import OneOrMore, Text, key, required
from metricgate.config.sections import EvaluationSection, ModelSection
from metricgate.config.task_keys import Given, Keys
from metricgate.sources.column_uses import CLASS, fold

MOST_COLUMNS = 1_000

_NO_MODELS = "drift compares data and not models. List each model's score under columns."
_REFUSED = {
    **dict.fromkeys(("models", "model_column"), _NO_MODELS),
    "weak_segments": "a row has no loss in drift, so no segment is weak. Use slices.",
    "unit": "the intervals of drift take rows as independent, so it takes no unit. Keep one row "
    "of each unit with `where`, or judge without confidence.",
}


class DriftEvaluation(EvaluationSection):
    reference: Text = required("The dataset to compare with, such as the training data.")
    columns: OneOrMore[Text] = required(
        "The columns to compare.", min_length=1, max_length=MOST_COLUMNS
    )
    categories: OneOrMore[Text] = key("Those of the columns whose numbers are only codes.", [])


def _check(entry: Entry, given: Given, evaluation: Given) -> Given:
    if "task" not in entry.value:  # a model's keys
        return given
    for name, problem in _REFUSED.items():
        if name in entry.value:
            entry[name].report(problem)
    if entry.is_spoilt("columns", "reference"):
        return given
    columns = evaluation["columns"]
    for name, count in Counter(map(fold, columns)).items():
        if count > 1:
            entry["columns"].report(f'"{name}" is listed twice.')
        if CLASS in name:
            entry["columns"].report(f'"{name}" is a pattern. List each column by its name.')
    for name in evaluation["categories"]:
        if name not in columns:
            entry["categories"].report(f"{unknown('column', name, columns)} It must be in columns.")
    is_alone = len(entry.datasets) == 1 and not evaluation["dataset"]
    if is_alone or entry.is_same_dataset(evaluation["reference"], evaluation["dataset"]):
        entry["reference"].report(
            "the reference must be another dataset than the one that is judged. For other rows of "
            "the same file, list it twice under datasets, each with its own `where`."
        )
    return given


KEYS = Keys(
    evaluation=DriftEvaluation, model=ModelSection, needs=(), check=_check, pairs_by=lambda _: None
)
