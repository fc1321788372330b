"""The `rules` of an evaluation. A key that would have no effect is an error, never ignored."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from metricgate.config.entry import STAND_IN, Entry, unknown
from metricgate.config.limits import Limits, read_limits
from metricgate.config.named_files import Files
from metricgate.config.percent import missing_percent
from metricgate.config.ranges import futile_limit
from metricgate.config.scopes import SCOPES, checked_scopes
from metricgate.config.sections import RuleSection
from metricgate.config.wanted_metrics import WantedMetrics
from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.core.job import PER_CLASS, PER_COLUMN, Each, Model, Rule
from metricgate.core.task import known_tasks
from metricgate.core.wording import in_prose
from metricgate.language import (
    is_condition,
    map_references,
    parse,
    references,
    render,
    rewrite,
    walk,
)
from metricgate.language.nodes import STATISTICS, Aggregate, Call, Limit, MetricUse, Node, Number
from metricgate.metrics import takes_label
from metricgate.metrics.operating_points import OPERATING_POINTS
from metricgate.metrics.registry import find
from metricgate.rules.guards import guard_docs
from metricgate.sources.column_uses import fold

_EACH = {each.key: each for each in (PER_CLASS, PER_COLUMN)}


def read_rules(entries: list[Entry], plan: WantedMetrics, files: Files) -> list[Rule]:
    rules = []
    names: set[str] = set()
    for entry in entries:
        if not (section := entry.read(RuleSection, "expect")):
            continue
        if section.name in names:
            entry["name"].report(f'another rule is already named "{section.name}".')
        elif section.name and section.name in guard_docs():  # which loads every task
            entry["name"].report(f'"{section.name}" names a guard. Tune that under guards.')
        elif section.name:
            names.add(section.name)
        if not (section.expect == STAND_IN and entry.is_faulty):
            with entry["expect"].reporting():
                rules.append(_rule(entry, section, plan, files))
    return rules


def _rule(entry: Entry, section: RuleSection, plan: WantedMetrics, files: Files) -> Rule:
    written = parse(section.expect)
    for key, problem in _mismatches(written, section, plan):
        if not entry.is_spoilt("across", "limits", "for_each", "slice", "confidence", *_EACH):
            entry[key].report(problem)
    models = _judged_models(entry["models"], section.models, plan)
    for_each, across = tuple(dict.fromkeys(section.for_each)), tuple(dict.fromkeys(section.across))
    plan.slicings.need([*section.slice, *for_each])
    plan.slicings.need([*section.slice, *for_each, *across])

    each, by_part = _each_of(section), []
    parts = _judged_parts(entry, section, plan) if each and not entry.is_faulty else ()

    def canonical(reference: MetricUse) -> MetricUse:
        with entry["expect"].reporting():
            planned, is_by_part = plan_reference(reference, models, plan, each, parts)
            by_part.append(is_by_part)
            return planned
        return reference

    expect = map_references(written, canonical)
    is_sound = models and not entry.is_faulty and not plan.faulty_metrics
    if is_sound and each and not any(by_part):
        entry[each.key].report(
            f"{each.key} needs a metric that a {each.noun} has, such as {each.example}."
        )
    limits = None
    if section.limits is not None and not entry.is_faulty:
        keys = [*(for_each or section.slice), *([each.noun] if each else [])]
        limits = read_limits(entry["limits"], keys, files)
    if not entry.is_faulty and (futility := _futility(expect, section, limits or {}, plan)):
        entry["expect"].report(futility)
    for problem in _borrowed_columns(expect, models, plan) if is_sound else ():
        entry["expect"].report(problem)
    return Rule(
        name=section.name or " ".join(section.expect.split()),
        expect=expect,
        severity=section.severity,
        slice=section.slice,
        for_each=for_each,
        across=across,
        left_out={column: tuple(values) for column, values in section.except_.items()},
        each=each,
        parts=parts,
        limits=None if limits is None else {key: limit.value for key, limit in limits.items()},
        min_rows=section.min_rows,
        confidence=section.confidence,
        consecutive=section.consecutive,
        if_undefined=section.if_undefined,
        if_inconclusive=section.if_inconclusive,
        models=tuple(model.name for model in models),
        owner=section.owner,
        runbook=section.runbook,
    )


def _each_of(section: RuleSection) -> Each | None:
    return next((each for key, each in _EACH.items() if getattr(section, key) is not False), None)


def _judged_parts(entry: Entry, section: RuleSection, plan: WantedMetrics) -> tuple[str, ...]:
    if not isinstance(named := section.per_column, list):
        return tuple(plan.parts)
    if not named:
        entry[PER_COLUMN.key].report("per_column is empty. List some columns, or write true.")
    for name in (name for name in named if name not in plan.parts):
        entry[PER_COLUMN.key].report(unknown("column", name, plan.parts))
    return tuple(name for name in plan.parts if name in named)


def _futility(
    expect: Node, section: RuleSection, limits: Limits, plan: WantedMetrics
) -> str | None:
    """Why the condition could not do its job, with one of the limits that go furthest."""
    customs = plan.evaluation.custom_metrics
    if not (section.for_each or section.across):
        # On all rows, overall.recall is recall.
        own = Call("slice", tuple(sorted(section.slice.items())))
        own = own if section.slice else Call("overall")
        expect = map_references(
            expect, lambda r: MetricUse(r.metric, tuple(s for s in r.scopes if s != own))
        )
    furthest = [
        pick(alike, key=lambda item: item[1].value)
        for in_percent in (False, True)
        if (alike := [item for item in limits.items() if item[1].in_percent == in_percent])
        for pick in (max, min)
    ]
    for key, limit in furthest or [((), Number(0))]:
        filling: dict[Node, Node] = {Limit(): limit}
        filled = rewrite(expect, filling.get)
        if problem := missing_percent(filled, customs) or futile_limit(filled, plan.evaluation):
            return f'for "{", ".join(key)}", {problem}' if key else problem
    return None


def plan_reference(
    reference: MetricUse,
    models: list[Model],
    plan: WantedMetrics,
    each: Each | None,
    parts: Sequence[str] = (),
) -> tuple[MetricUse, bool]:
    """Has its value computed. Gives its canonical form, and whether it is read for each part."""
    scopes = checked_scopes(reference)
    for scope in scopes:
        if scope.name == "slice":
            plan.slicings.need(column for column, _ in scope.arguments)
        elif scope.name == "baseline":
            if plan.evaluation.baseline is None:
                raise ConfigError("baseline. needs models, and one of them named as the baseline.")
            models = [m for m in plan.evaluation.models if m.name == plan.evaluation.baseline]
    per_class = each == PER_CLASS
    calls = plan.canonical(reference.metric, models, for_all=True, per_class=per_class)
    if not calls:
        return reference, False
    call = next(iter(calls.values()))
    is_open = takes_label(reference.metric, plan.evaluation)
    if is_open and not each and (own := plan.evaluation.task.rows.per) and plan.parts:
        one = call.with_argument(own.argument, plan.parts[0])
        if plan.parts[1:]:
            raise ConfigError(
                f"{call} is about one {own.noun}: add {own.key}: true, or name it, as in {one}."
            )
        call = one
    by_part = each is not None and is_open
    if per_class and not by_part and takes_label(call, plan.evaluation):
        # Without its default, recall(average='macro') would be read as each class's own recall.
        call = call.with_argument("average", "macro")
    plan.compute(dict.fromkeys(calls, call), by_part=by_part, parts=parts)
    return MetricUse(call, scopes), by_part


def _judged_models(entry: Entry, named: list[str], plan: WantedMetrics) -> list[Model]:
    known = [model.name for model in plan.evaluation.models]
    for name in named:
        if name not in known:
            entry.report(unknown("model", name, known))
    others = [name for name in known if name != plan.evaluation.baseline]
    return [model for model in plan.evaluation.models if model.name in (named or others)]


def _borrowed_columns(expect: Node, models: list[Model], plan: WantedMetrics) -> Iterator[str]:
    """Where a model would be compared with the baseline by one of the baseline's columns."""
    named = references(expect)
    compared = [
        each.metric
        for each in named
        if MetricUse(each.metric, (Call("baseline"), *each.scopes)) in named
    ]
    for base in (m for m in plan.evaluation.models if m.name == plan.evaluation.baseline):
        for model, call in product(models, compared):
            family = declared.family if (declared := find(call.name)) else None
            reads_scores = family == "scores" or OPERATING_POINTS.keys() & dict(call.arguments)
            own, theirs = _as_found(model), _as_found(base)
            same_scores = (own.score, own.scores) == (theirs.score, theirs.scores)
            same_labels = own.prediction == theirs.prediction
            if reads_scores:
                is_borrowed = same_scores and not same_labels
            else:
                is_borrowed = family == "labels" and same_labels and not same_scores
            if own == theirs:
                yield (
                    f'"{model.name}" has the columns and settings of "{base.name}", so this would '
                    "compare a model with itself. Name each column under the model that made it."
                )
            elif is_borrowed and model.prediction:
                yield (
                    f'"{model.name}" has the {"scores" if reads_scores else "prediction"} of '
                    f'"{base.name}", so this would compare {call} with itself. Name each column '
                    "under the model that made it."
                )


def _as_found(model: Model) -> Model:
    """Without its name, and with its columns in the one spelling that they are found by."""
    columns = {key: getattr(model, key) for key in ("prediction", "score", "scores")}
    folded: dict[str, Any] = {k: fold(name) for k, name in columns.items() if isinstance(name, str)}
    return replace(model, name="", **folded)


def _mismatches(
    expect: Node, section: RuleSection, plan: WantedMetrics
) -> Iterator[tuple[str, str]]:
    """Where the expression and the rule's keys do not fit: the key to blame, and why."""
    parts, task = list(walk(expect)), plan.evaluation.task
    aggregates = [part for part in parts if isinstance(part, Aggregate)]
    statistics = in_prose((f"{name}(...)" for name in STATISTICS), "or")
    has_limit = Limit() in parts
    if not is_condition(expect):
        yield "expect", "a rule must be a condition, such as recall >= 0.8."
    elif not references(expect):
        yield "expect", "this rule names no metric, so no data could change its outcome."
    if aggregates and not section.across:
        which = aggregates[0].which
        advice = f"{which} is over groups: name their column, as across: region."
        if which == "mean" and task.rows.per == PER_CLASS:
            advice += " The mean over classes is written as in f1(average='macro')."
        yield "expect", advice
    if section.across and not aggregates:
        yield "across", f"across needs {statistics}. To judge each slice, use for_each."
    if any(isinstance(p, Aggregate | Limit) for e in aggregates for p in walk(e.operand)):
        yield "expect", f"{in_prose(STATISTICS)} cannot hold limit, or each other."
    if empty := next((each for each in aggregates if not references(each)), None):
        yield "expect", f"{render(empty)} names no metric."
    elsewhere = [any(SCOPES.get(s.name) == "slice" for s in r.scopes) for r in references(expect)]
    for key in ("slice", "for_each", "across") if elsewhere and all(elsewhere) else ():
        if getattr(section, key):
            yield key, f"{key} has no effect, as expect reads no value of the slice it judges."
    for column, values in section.except_.items():
        if column not in (free := [*section.for_each, *section.across]):
            hint = did_you_mean(column[:80], free)
            yield "except", f'except names "{column}", which is not in for_each or across.{hint}'
        elif not values:
            yield "except", f"except lists no value of {column}."
    if has_limit and section.limits is None:
        yield "expect", "limit needs limits: a mapping or a file with one for each slice."
    if section.limits is not None and not has_limit:
        yield "limits", "limits has no effect unless expect uses limit, as in recall >= limit."
    if section.limits is not None and not (section.for_each or section.slice or _each_of(section)):
        key = (task.rows.per or PER_CLASS).key
        yield "limits", f"limits needs for_each or {key}, to say what each limit is for."
    for key, each in _EACH.items():
        if getattr(section, key) is not False and each != task.rows.per:
            fit = in_prose(name for name, other in known_tasks().items() if other.rows.per == each)
            yield key, f"{key} is for {fit}, but this is {task.name}."
    if section.consecutive > 1 and section.severity == "warn":
        yield "consecutive", "this rule only ever warns, so consecutive would change nothing."
    for split in (plan.slicings.keys.get(column) for column in section.for_each):
        if section.consecutive > 1 and split and split.every:
            yield (
                "consecutive",
                f"each window of {split.column} is another check, so a lasting fault might never "
                "fail. Judge the latest window alone, with `where`.",
            )
    if section.if_inconclusive and not section.confidence:
        yield "if_inconclusive", "only a rule with its own confidence can be inconclusive."
    if (
        set(section.across) & {*section.for_each, *section.slice}
        or section.slice.keys() & section.for_each
    ):
        yield "expect", "a column can be in only one of slice, for_each and across."
    if plan.evaluation.baseline in section.models and any(
        scope.name == "baseline" for reference in references(expect) for scope in reference.scopes
    ):
        yield "models", "this would compare the baseline with itself."
