"""The `waivers` of a config. One that could cover nothing, or more than it seems to, is refused."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time

from metricgate.config.entry import Entry, unknown
from metricgate.config.parameters import read_as_of
from metricgate.config.percent import missing_percent
from metricgate.config.ranges import futile_limit
from metricgate.config.sections import WaiverSection
from metricgate.core.errors import ConfigError
from metricgate.core.job import PER_CLASS, PER_COLUMN, Evaluation, Rule
from metricgate.core.waivers import Waiver
from metricgate.core.wording import in_prose
from metricgate.language import parse, render
from metricgate.language.nodes import Comparison, Node, Number, Unary
from metricgate.rules.guards import INPUT_GUARDS
from metricgate.rules.messages import subject_first

_Ruled = list[tuple[Evaluation, Rule]]


def read_waivers(
    entries: Sequence[Entry],
    written: Entry,
    evaluations: Sequence[Evaluation] | None,
    params: Mapping[str, str | None],
) -> tuple[Waiver, ...]:
    """This series' waivers. `written` is unfilled, and `evaluations` None if some are faulty."""
    waivers = []
    for position, entry in enumerate(entries):
        section = entry.read(WaiverSection)
        if re.search(r"\$\{\s*as_of", str(written[position]["until"].value)):
            entry["until"].report("a waiver that moves with as_of would never lapse. Give a date.")
        if not section or entry.is_faulty or not (waiver := _waiver(entry, section)):
            continue
        for name in sorted(section.params.keys() - params.keys()):
            entry["params"][name].report(unknown("parameter", name, params))
        if not section.params.items() <= params.items():
            continue
        ruled = [] if evaluations is None else _rules_of(entry, waiver, evaluations)
        if section.up_to is not None:
            with entry["up_to"].reporting():
                waiver = replace(waiver, up_to=_bound(section.up_to, ruled))
        waivers.append(waiver)
    return tuple(waivers)


def _waiver(entry: Entry, section: WaiverSection) -> Waiver | None:
    since = until = None
    with entry["until"].reporting():
        until = read_as_of(section.until, "until")
        with suppress(ValueError):
            until = datetime.combine(date.fromisoformat(section.until.strip()), time.max, UTC)
    with entry["since"].reporting():
        since = read_as_of(section.since, "since") if section.since else None
    if since and until and since > until:
        entry["since"].report("since is later than until, so this waiver would cover no run.")
    texts = {key: " ".join(getattr(section, key).split()) for key in ("by", "reason")}
    for key in (key for key, text in texts.items() if not text):
        entry[key].report(f"{key} is empty.")
    if section.class_ and section.column:
        entry["column"].report("no rule has both classes and columns. Remove one of the two.")
    if until is None:
        return None
    return Waiver(
        rule=section.rule,
        by=texts["by"],
        reason=texts["reason"],
        until=until,
        since=since,
        warn_days=section.warn_days,
        evaluation=section.evaluation,
        model=section.model,
        slice=section.slice,
        label=section.class_ or section.column,
        each=PER_CLASS if section.class_ else PER_COLUMN if section.column else None,
    )


def _rules_of(entry: Entry, waiver: Waiver, evaluations: Sequence[Evaluation]) -> _Ruled:
    names = [each.name for each in evaluations]
    if waiver.evaluation and waiver.evaluation not in names:
        entry["evaluation"].report(unknown("evaluation", waiver.evaluation, names))
        return []
    within = (each for each in evaluations if waiver.evaluation in (None, each.name))
    known = [(each, rule) for each in within for rule in each.rules]
    if fitting := [pair for pair in known if waiver.fits(*pair)]:
        if len({each.name for each, _ in fitting}) < len(fitting):
            entry["rule"].report(
                f'several rules read "{waiver.rule}". Give the one that is waived a name.'
            )
        return fitting
    if named := [(each, rule) for each, rule in known if rule.name == waiver.rule]:
        key, problem = _misfit(waiver, *named[0])
        entry[key].report(problem)
    elif waiver.rule in INPUT_GUARDS:
        entry["rule"].report(f"{waiver.rule} is about the inputs, and cannot be waived.")
    else:
        choice = dict.fromkeys(rule.name for _, rule in known)
        entry["rule"].report(unknown("rule", waiver.rule, choice))
    return []


def _misfit(waiver: Waiver, evaluation: Evaluation, rule: Rule) -> tuple[str, str]:
    """The key that narrows the waiver to none of the rule's checks, and why."""
    if (each := waiver.each) and each != rule.each:
        return (
            each.noun,
            f'"{rule.name}" has no check for each {each.noun}, as it lacks {each.key}.',
        )
    if each and rule.parts and waiver.label not in rule.parts:
        return each.noun, unknown(each.noun, str(waiver.label), rule.parts)
    if not replace(waiver, slice={}).fits(evaluation, rule):
        return "model", f'"{rule.name}" judges {in_prose(rule.models)}, not "{waiver.model}".'
    judged = [*(f"{c}={v}" for c, v in rule.slice.items()), *(f"each {c}" for c in rule.for_each)]
    checks = f"checks {in_prose(judged)}" if judged else "makes one check of all rows"
    return "slice", f'"{rule.name}" {checks}, so none of its checks has this slice.'


def _bound(text: str, ruled: _Ruled) -> float:
    node = None
    with suppress(ConfigError):
        node = parse(text)
    if node is None or (bound := _number(node)) is None:
        raise ConfigError(f'up_to must be a number such as 0.06 or 6%, not "{text[:80]}".')
    for evaluation, rule in ruled:
        if not isinstance(rule.expect, Comparison) or rule.expect.operator in ("==", "!="):
            raise ConfigError(
                f'"{rule.name}" has no one value and direction for up_to to bound. Remove up_to, '
                "or split the rule into rules of one <, <=, > or >= each."
            )
        eased = replace(subject_first(rule.expect), right=node)
        problem = missing_percent(eased, evaluation.custom_metrics)
        if problem := problem or futile_limit(eased, evaluation):
            raise ConfigError(f"up_to makes the rule {render(eased)}, and {problem}")
    return bound


def _number(node: Node) -> float | None:
    match node:
        case Number(value):
            return value
        case Unary("-", Number(value)):
            return -value
    return None
