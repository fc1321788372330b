"""The keys of a ranking evaluation."""

from metricgate.config.entry import Entry
from metricgate.config.keys import Text, key, required
from metricgate.config.sections import EvaluationSection, ModelSection
from metricgate.config.task_keys import Given, Keys
from metricgate.core.job import Evaluation
from metricgate.core.wording import show
from metricgate.sources.column_uses import fold

_ORDERS = ("score", "rank")


class RankingModel(ModelSection):
    item: Text | None = key("The column of items. Without score or rank, lists, best first.")
    score: Text | None = key("The column that orders a query's items, highest first.")
    rank: Text | None = key("In place of score: each item's place, counted from 1 or from 0.")


class RankingEvaluation(EvaluationSection, RankingModel):
    query: Text = required("The column that says whose ranking a row is of: a query or a user.")
    judgments: Text | None = key("The dataset of judged items. Default: the evaluation's own.")
    judged_item: Text | None = key("The judgments' column of items, if it is not named as item is.")
    truth: Text = key("The column of grades. Without it, every judged item is relevant.", "")
    relevant_from: float = key("The least grade that is relevant.", 1.0, gt=0)


def _check(entry: Entry, given: Given, evaluation: Given) -> Given:
    if given.keys() >= set(_ORDERS):
        entry["rank"].report("score and rank both give the order. Keep one.")
    if "task" in entry.value:
        _check_judgments(entry, evaluation)
    dataset = given.get("dataset") or evaluation["dataset"]
    if (evaluation["judgments"] or evaluation["dataset"]) == dataset:
        for name in given.keys() & set(_ORDERS):
            if fold(given[name]) == fold(evaluation["truth"] or ""):
                entry[name].report(
                    f'{name} names "{given[name]}", which is the truth column, so the order would '
                    "be that of the grades. Name the column that the model made."
                )
    # A model's own rank replaces the evaluation's score, and the other way round.
    replaced = dict.fromkeys(_ORDERS) if given.keys() & set(_ORDERS) else {}
    judged_item = evaluation["judged_item"] or evaluation["item"]
    return replaced | given | {"judged_item": judged_item}


def _check_judgments(entry: Entry, evaluation: Given) -> None:
    if entry.is_spoilt("judgments", "truth"):
        return
    judgments, dataset, truth = (evaluation[key] for key in ("judgments", "dataset", "truth"))
    models = [each for each in evaluation["models"].values() if isinstance(each, dict)] or [{}]
    runs = {str(each.get("dataset") or dataset or judgments) for each in models}
    if not judgments and len(runs) > 1 and (not dataset or dataset in runs):
        entry.report(
            "one run's grades do not judge the items of another. Name the dataset that judges "
            "all of them as judgments."
        )
    elif not truth and (not judgments or judgments in runs):
        entry.report(
            "nothing says which items are relevant. Give judgments, another dataset with the "
            "relevant items, or truth, the run's column of grades."
        )
    elif not truth and evaluation["relevant_from"] != 1:
        entry["relevant_from"].report("relevant_from needs truth, the column of grades.")


def definition(evaluation: Evaluation) -> str | None:
    level, parts = evaluation.settings["relevant_from"], []
    if not evaluation.truth:
        parts.append("no truth")
    if level != 1:
        parts.append(f"relevant_from: {show(level)}")
    return ", ".join(parts) or None


KEYS = Keys(
    evaluation=RankingEvaluation,
    model=RankingModel,
    needs=("item",),
    check=_check,
    pairs_by=lambda given: tuple(given["key"]) or None,
)
