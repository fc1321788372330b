"""A first config for a truth that is measured."""

from collections.abc import Sequence
from itertools import permutations

from metricgate.core.wording import quote
from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import Draft, Guesses, Sample
from metricgate.starter.names import Name
from metricgate.tasks.shared.guessing import evidence, families, outputs
from metricgate.tasks.shared.guessing.comparison import compare, searches
from metricgate.tasks.shared.guessing.outputs import Model, Search, predicting
from metricgate.tasks.shared.guessing.truth import find_truth

_MOST_COMPARED = 30
_ROWS_FOR_BOUNDS = 8  # on fewer, one model may well stay below another


def _claim(sample: Sample) -> str | None:
    truth = find_truth(sample).column
    if truth.is_continuous:
        return "the truth has fractions"
    if not truth.is_number or truth.distinct < 3:
        return None
    said: list[Candidate] = []
    for search in searches(sample):
        columns = search.columns
        scored = [*families.summing_to_one(columns), *families.lists_among(columns)]
        scored += families.named_for_classes(columns, truth)
        if any(
            len(f.parts) >= len(evidence.real_labels(truth)) and (f.sums_to_one or f.is_named)
            for f in scored
        ):
            return None
        named = [c for c in columns if c.title.has(names.PREDICTION)]
        said += search.told("prediction") or named or (columns if len(columns) == 1 else [])
    if said and all(each.is_continuous and not each.is_share for each in said):
        return "the predictions have fractions"
    if said and all(each.is_number and _are_spread(each, truth) for each in said):
        return "the values lie far apart, and few predictions are among the truth's"
    return None


def _are_spread(said: Candidate, truth: Candidate) -> bool:
    """Unlike the ids of classes, which lie close together or come again among the predictions."""
    values = {*said.values.drop_nulls(), *truth.values.drop_nulls()}
    is_sparse = max(values) - min(values) > 3 * len(values)
    return bool(is_sparse) and 2 * len(said.labels & truth.labels) < said.distinct


def _find(search: Search) -> list[Model]:
    if told := search.told("prediction"):
        outputs.need_numbers(told, "prediction")
        return [predicting(column, None) for column in told]
    numbers = [column for column in search.columns if column.is_number]
    own = set(search.truth.title.words)  # `forecast_high` is no bound beside `actual_high`
    bounds = [c for c in numbers if any(Name(w).has(names.BOUND) for w in {*c.title.words} - own)]
    points = [c for c in numbers if c not in bounds and not c.title.has("log|scaled")]
    named = search.named_predictions(points)
    # Names may not tell bounds from models, as in pred_5, pred_50 and pred_95.
    central = (names.MAY_BE_PREDICTION, "mean|median|point")
    unnamed = [c for c in numbers if c in bounds or c.title.has(*central)]
    for group in (named, named + bounds if named else [], unnamed):
        if between := _between(group[:_MOST_COMPARED]):
            point, low, high = between
            is_point = point not in bounds or point.title.has("50|5|median")
            if len(named) > 1 and len(group) > 3 and group is not named:
                break
            if is_point and (point in named or not named):
                why = f"it lies between {quote(low.name)} and {quote(high.name)} on every row"
                return [predicting(point, why)]
    has_rows = len(search.file.columns[0].values) >= _ROWS_FOR_BOUNDS
    if has_rows and any(evidence.lies_below(*pair) for pair in permutations(named, 2)):
        text = "Some columns may be bounds. Which are predictions"
        raise search.ask("prediction", text, [*named, *points])
    # `rain_forecast` may be a feature, if another column is plainly called `estimate`.
    plain = [c for c in points if c.title.has(names.MAY_BE_PREDICTION) and len(c.title.words) == 1]
    subjects = {column.title.subject for column in named}
    if named and plain and subjects.isdisjoint({(), search.truth.title.subject}):
        raise search.ask("prediction", "Which columns hold a model's predictions", named + plain)
    if named:
        return [predicting(column, "by its name") for column in named]
    return [search.only_prediction(points, "no other column could be")]


def _between(columns: Sequence[Candidate]) -> tuple[Candidate, Candidate, Candidate] | None:
    """The middle one and its neighbours, if all are in one order on every row."""
    ordered = sorted(columns, key=lambda column: float(column.values.fill_nan(None).mean() or 0))  # type: ignore[arg-type]
    if (
        len(ordered) < 3
        or len(ordered) % 2 == 0
        or not all(map(evidence.lies_below, ordered, ordered[1:]))
    ):
        return None
    middle = len(ordered) // 2
    return ordered[middle], ordered[middle - 1], ordered[middle + 1]


def _draft(sample: Sample) -> Draft:
    outputs.need_numbers([find_truth(sample).column], "truth of a regression")
    return compare(sample, _find, lambda _: ("r2", 0), has_labels=False)


GUESSES = Guesses(
    claim=_claim, turn=80, draft=_draft, options=(*outputs.COMPARING, outputs.UNLABELLED)
)
