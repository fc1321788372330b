"""Both sides' inputs read again, as `verify` finds them, and compared row by row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from metricgate.audit.evidence import Evidence, Lost, find_evidence
from metricgate.audit.moved import NOWHERE, Places, check_names
from metricgate.core.errors import DataError
from metricgate.core.job import Job, SegmentSearch
from metricgate.core.wording import in_prose
from metricgate.engine.datasets import measure_datasets
from metricgate.engine.runner import working
from metricgate.engine.scan import Engine
from metricgate.explain.columns import Candidates, candidates
from metricgate.explain.explanation import Explanation, from_stored_slices
from metricgate.explain.findings import findings
from metricgate.explain.question import Question, Subject
from metricgate.explain.reread import Reread
from metricgate.language.nodes import Call
from metricgate.metrics import resolve
from metricgate.sources import with_found_models
from metricgate.sources.column_uses import CLASS
from metricgate.store import Store

_MOST_SHOWN_COLUMNS = 10


def explain(
    store: Store,
    question: Question,
    *,
    config_dir: Path | None = None,
    places: Places = NOWHERE,
    columns: Sequence[str] = (),
    with_rows: bool = False,
) -> Explanation:
    check_names(places, [question.before.run, question.after.run])
    evaluation = question.evaluation
    if evaluation.sides[0].side and not evaluation.task.groups:
        return from_stored_slices(
            question, [f"A row has no loss in a {evaluation.task.name} task."]
        )
    pairs = question.before, question.after
    sides = [pairs] if question.is_paired else [(subject,) for subject in pairs]
    with TemporaryDirectory() as scratch, working() as engine:
        evidence = []
        for subjects in sides:
            found = find_evidence(store, subjects[0].run, config_dir, Path(scratch), places)
            if places and isinstance(found, Lost):  # only one side's input may have moved
                in_place = find_evidence(store, subjects[0].run, config_dir, Path(scratch))
                found = found if isinstance(in_place, Lost) else in_place
            if isinstance(found, Lost):
                gone = f"The input of version {subjects[0].run.version} cannot be read again."
                return from_stored_slices(question, [gone, *found.problems])
            job = with_found_models(found.job, {}, found.kept)
            evidence.append(replace(found, job=_narrowed(job, question, subjects[0])))
        known = [
            candidates(each.job, each.job.evaluations[0], each.kept)
            for each in evidence
            if with_rows or not columns
        ]
        chosen = _shared(known, columns)
        shown = [*known[-1].ids, *_own_columns(evidence[-1].job, question)] if with_rows else []

        def read(searched: Sequence[str]) -> list[Reread]:
            reread = []
            for subjects, found in zip(sides, evidence, strict=True):
                beside = shown if subjects[-1] is question.after else []
                reread += _read(found, question, subjects, searched, beside, engine, not columns)
            return reread

        try:
            reread = read(chosen.searched)
        except DataError:
            if columns:
                raise
            shown = _own_columns(evidence[-1].job, question) if with_rows else []
            refused = _refused(read, chosen.searched)
            chosen.left_out |= dict.fromkeys(refused, "a run could not slice by it")
            chosen.searched = [name for name in chosen.searched if name not in refused]
            reread = read(chosen.searched)
        explanation = findings(
            question, reread, chosen.searched, shown if with_rows else None, picks=not columns
        )
    notes = [*dict.fromkeys(note for each in evidence for note in each.notes), *explanation.notes]
    return replace(explanation, left_out={**chosen.left_out, **explanation.left_out}, notes=notes)


def _refused(read: Callable[[Sequence[str]], object], columns: Sequence[str]) -> list[str]:
    """Of columns that cannot all be read. In long data, the models' rows may differ in some."""
    if len(columns) <= 1:
        return list(columns)
    refused = []
    for half in (columns[::2], columns[1::2]):
        try:
            read(half)
        except DataError:
            refused += _refused(read, half)
    return refused


def _narrowed(job: Job, question: Question, subject: Subject) -> Job:
    """With the evaluation first. The others stay only if they may have had rows set aside."""
    own = [each for each in job.evaluations if each.name == question.evaluation.name]
    others = [replace(each, weak_segments=None) for each in job.evaluations if each not in own]
    return replace(
        job, evaluations=(*own, *(others if subject.run.record["rows_set_aside"] else ()))
    )


def _shared(known: Sequence[Candidates], named: Sequence[str]) -> Candidates:
    if named:
        return Candidates(list(dict.fromkeys(named)))
    first, last = known[0], known[-1]
    lone = (
        name
        for each in known
        for name in each.searched
        if not all(name in k.searched for k in known)
    )
    left_out = dict.fromkeys(lone, "only one run has it") | first.left_out | last.left_out
    return Candidates([name for name in last.searched if name in first.searched], [], left_out)


def _own_columns(job: Job, question: Question) -> list[str]:
    """The truth and what the models said, as far as each is one value in a row."""
    evaluation = job.evaluations[0]
    if (groups := evaluation.task.groups) and not groups.keeps_rows:
        return []
    columns, names = evaluation.task.columns, {question.before.model, question.after.model}
    uses = dict(columns.of_evaluation(evaluation.sides[0] if groups else evaluation))
    for model in (model for model in evaluation.models if model.name in names):
        uses |= columns.of_model(model)
    single = (n for n, use in uses.items() if CLASS not in n and use not in ("numbers", "set"))
    return list(single)[:_MOST_SHOWN_COLUMNS]


def _read(
    evidence: Evidence,
    question: Question,
    subjects: Sequence[Subject],
    columns: Sequence[str],
    shown: Sequence[str],
    engine: Engine,
    as_written: bool,
) -> list[Reread]:
    job, names = evidence.job, tuple(subject.model for subject in subjects)
    evaluation, *others = job.evaluations
    keys = set(
        subjects[0].run.metrics.filter(evaluation=evaluation.name, slice=question.slice)[
            "slice_keys"
        ][0]
    )
    slicings = tuple(each for each in evaluation.slicings if {key.column for key in each} == keys)
    uses = {} if evaluation.task.groups else evaluation.task.columns.of_evaluation(evaluation)
    truth = evaluation.truth if dict(uses).get(evaluation.truth) == "label" else None
    # To search a column of a group's rows would split the group by it.
    wanted = (
        *columns,
        *(() if evaluation.task.groups else shown),
        *sorted(keys),
        *filter(None, [truth]),
    )
    lean = replace(
        evaluation,
        models=tuple(
            replace(
                model,
                metrics=(
                    resolve(
                        question.metric if model.name in names else Call("rows"), evaluation, model
                    ),
                ),
                class_metrics=(),
            )
            for model in evaluation.models
        ),
        baseline=None,
        rules=(),
        confidence=None,
        slicings=slicings,
        weak_segments=SegmentSearch(
            tuple(dict.fromkeys(wanted)), question.metric, as_written, names, tuple(shown)
        ),
    )
    with job.secrets.hidden():
        readings = measure_datasets(
            replace(job, evaluations=(lean, *others)), engine, {}, evidence.kept
        )
    set_aside = subjects[0].run.record["rows_set_aside"] or 0
    if sum(each.accepted.rows_set_aside for each in readings) > set_aside:
        raise DataError(f"Slicing by {in_prose(wanted, 'or')} sets aside rows that the run kept.")
    ((reading, searchable),) = ((each, found) for each in readings for found in each.searchable)
    return [Reread(searchable, name, question.slice, reading.source, truth) for name in names]
