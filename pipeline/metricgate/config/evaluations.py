"""One of the `evaluations` of a config."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from metricgate.config.class_files import with_classes_read
from metricgate.config.entry import Entry, unknown
from metricgate.config.formulas import read_custom_metrics
from metricgate.config.guards import GuardSettings, guard_rules, read_guards
from metricgate.config.models import read_models
from metricgate.config.named_files import Files
from metricgate.config.rules import read_rules
from metricgate.config.sections import EvaluationSection, SegmentsSection, UnitSection
from metricgate.config.slices import read_slices
from metricgate.config.task_keys import without_foreign_keys
from metricgate.config.wanted_metrics import WantedMetrics
from metricgate.core.errors import ConfigError
from metricgate.core.job import Evaluation, SegmentSearch, SliceKey
from metricgate.core.task import Task
from metricgate.language import parse, references
from metricgate.language.nodes import Call, MetricUse
from metricgate.metrics import default_metrics
from metricgate.metrics.availability import refuse_unfit_for_segments
from metricgate.metrics.registry import is_taken

USUAL_METRICS = "(usual)"  # in `metrics`, for the task's default set

_MOST_SEARCHED_COLUMNS = 20


def read_evaluation(
    entry: Entry,
    name: str,
    task: Task,
    datasets: Collection[str],
    shared_guards: GuardSettings,
    files: Files,
) -> tuple[Evaluation, GuardSettings] | None:
    """The evaluation and its own guard settings, or None where its keys cannot be read."""
    readable = with_classes_read(without_foreign_keys(entry, task), files)
    if not (section := readable.read(task.keys.evaluation)):
        return None
    shared = {*EvaluationSection.model_fields, *task.keys.model.model_fields}
    own = {key: value for key, value in section if key not in shared}
    _check_labels_and_baseline(entry, section, own.get("classes", ()))
    custom_metrics = read_custom_metrics(entry["custom_metrics"], section.custom_metrics, task)
    unit = None if section.unit is None else _unit(entry["unit"])
    evaluation = Evaluation(
        name=name,
        dataset=_dataset(entry, section.dataset or dataset_of_models(section, task), datasets),
        task=task,
        truth=own.pop("truth", ""),
        classes=tuple(own.pop("classes", ())),
        settings=own,
        models=read_models(entry, section, task),
        baseline=section.baseline,
        weight=section.weight,
        unit=unit.column if unit else None,
        unit_window=unit if unit and unit.every else None,
        confidence=section.confidence,
        custom_metrics=custom_metrics,
    )
    for lacking in {side.dataset for side in evaluation.sides} - {*datasets, evaluation.dataset}:
        for key in (key for key, value in own.items() if value == lacking):
            entry[key].report(unknown("dataset", lacking, datasets))
    faulty = {
        n for n in section.custom_metrics if n not in custom_metrics and not is_taken(n, task)
    }
    plan = WantedMetrics(evaluation, read_slices(entry["slices"].each(section.slices)), faulty)
    _check_formulas(entry["custom_metrics"], plan)
    _plan_metrics(entry["metrics"], section.metrics, plan)
    rules = read_rules(entry["rules"].each(section.rules), plan, files)
    search = None if section.weak_segments is None else _search(entry["weak_segments"], plan)
    own_guards = read_guards(entry["guards"], section.guards, task)
    plan.start_guards()
    rules += guard_rules(plan, shared_guards, own_guards)
    complete = replace(
        evaluation,
        models=plan.models(),
        slicings=plan.slicings.all(),
        rules=tuple(rules),
        weak_segments=search,
    )
    return complete, own_guards


def dataset_of_models(section: EvaluationSection, task: Task) -> str | None:
    """Models that are paired with no truth need no dataset but their own. The first serves."""
    own = [
        each.get("dataset") if isinstance(each, dict) else None for each in section.models.values()
    ]
    is_enough = own and all(isinstance(name, str) for name in own)
    needs_truth = "truth" in dict(section) and task.keys.pairs_by(dict(section)) is not None
    return own[0] if is_enough and not (needs_truth or section.model_column) else None


def _dataset(entry: Entry, name: str | None, datasets: Collection[str]) -> str:
    if name is None and len(datasets) == 1:
        return next(iter(datasets))
    if not datasets:
        entry["dataset"].report("there is no dataset. Add one, as datasets: {scored: scored.csv}.")
    elif name is None and not entry.is_spoilt("dataset"):
        entry.report(f'"dataset" is missing. Choose from: {", ".join(datasets)}.')
    elif name and name not in datasets:
        entry["dataset"].report(unknown("dataset", name, datasets))
    return name or ""


def _unit(entry: Entry) -> SliceKey | None:
    """A column, or windows of one. Both are written as a slice is."""
    if isinstance(entry.value, list):
        entry.report("unit is one column. To combine several, add one under the dataset's columns.")
    elif isinstance(entry.value, dict):
        entry.read(UnitSection)
    return None if entry.is_faulty else next(iter(read_slices([entry]).keys.values()), None)


def _check_labels_and_baseline(
    entry: Entry, section: EvaluationSection, classes: Collection[str]
) -> None:
    for label, count in Counter(classes).items():
        if count > 1:
            entry["classes"].report(f'the class "{label}" is listed twice.')
    if section.baseline is None or entry.is_spoilt("models"):
        return
    if len(section.models) < 2:
        entry["baseline"].report("a baseline is one of two or more models: list them under models.")
    elif section.baseline not in section.models:
        entry["baseline"].report(unknown("model", section.baseline, section.models))


def _check_formulas(entry: Entry, plan: WantedMetrics) -> None:
    """Reports a wrong metric in the formula that holds it, and not again wherever that is used."""
    customs = plan.evaluation.custom_metrics
    for name, custom in customs.items():  # a formula comes after those that it rests on
        for reference in references(custom.formula):
            with entry[name]["formula"].reporting():
                if plan.canonical(reference.metric, plan.evaluation.models, for_all=False):
                    continue
            plan.faulty_metrics.add(name)


def _plan_metrics(entry: Entry, listed: list[str] | None, plan: WantedMetrics) -> None:
    models = plan.evaluation.models
    for item in entry.each([USUAL_METRICS] if listed is None else listed):
        with item.reporting():
            if item.value == USUAL_METRICS:
                for model in models:
                    for call in default_metrics(plan.evaluation, model):
                        plan.compute({model.name: call})
                continue
            plan.compute(plan.canonical(_metric_call(item.value), models, for_all=False))
    if listed == []:
        entry.report("metrics is empty. List some, or remove the key to get the default set.")


def _metric_call(text: object) -> Call:
    if isinstance(text, str):
        match parse(text):
            case MetricUse(metric=call, scopes=()):
                return call
    raise ConfigError(
        "this must be one metric, such as recall or fbeta(beta=2). A formula belongs under "
        "custom_metrics, and a condition under rules."
    )


def _search(entry: Entry, plan: WantedMetrics) -> SegmentSearch | None:
    if not (section := entry.read(SegmentsSection)) or entry.is_faulty:
        return None
    columns, unit = tuple(dict.fromkeys(section.columns)), plan.evaluation.unit
    if len(columns) > _MOST_SEARCHED_COLUMNS:
        entry["columns"].report(
            f"weak_segments tries every pair, and takes at most {_MOST_SEARCHED_COLUMNS} columns."
        )
    if unit in columns:
        entry["columns"].report(f"{unit} is the unit, and one unit is no segment. Leave it out.")
    with entry["metric"].reporting():
        calls = plan.canonical(_metric_call(section.metric), plan.evaluation.models, for_all=True)
        plan.compute(calls)
        for model in plan.evaluation.models if calls else ():
            refuse_unfit_for_segments(calls[model.name], plan.evaluation, model)
            return SegmentSearch(columns, calls[model.name])
    return None
