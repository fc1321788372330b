"""A first config for clusters."""

from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import Draft, Guesses, Sample
from metricgate.tasks.shared.guessing import outputs
from metricgate.tasks.shared.guessing.comparison import compare, searches
from metricgate.tasks.shared.guessing.outputs import Model, Search, predicting
from metricgate.tasks.shared.guessing.truth import find_truth


def _clusters(search: Search) -> list[Candidate]:
    named = [c for c in search.columns if c.is_discrete and c.title.has(names.CLUSTER)]
    return [c for c in named if not c.title.has(names.REMARK, names.PAST, "size|n")]


def _claim(sample: Sample) -> str | None:
    """Beside another output, a column of clusters is a feature."""
    if not find_truth(sample).column.is_discrete:
        return None
    for search in searches(sample):
        said = [c for c in search.columns if c.title.is_output or c.title.has("scores?")]
        said = search.told("prediction") or said or _clusters(search)
        if not (said and all(column.title.has(names.CLUSTER) for column in said)):
            return None
    return "the model's column is named as clusters are"


def _find(search: Search) -> list[Model]:
    if told := search.told("prediction"):
        return [predicting(column, None) for column in told]
    discrete = [column for column in search.columns if column.is_discrete]
    if named := search.named_predictions(discrete) or _clusters(search):
        return [predicting(column, "by its name") for column in named]
    return [search.only_prediction(discrete, "no other column could be")]


def _draft(sample: Sample) -> Draft:
    return compare(sample, _find, lambda _: ("adjusted_rand", 0))


GUESSES = Guesses(
    claim=_claim, turn=60, draft=_draft, options=(*outputs.COMPARING, outputs.UNLABELLED)
)
