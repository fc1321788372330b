"""A first config for sets of labels: a family of flag columns, or one column of sets."""

from collections.abc import Callable
from typing import TypeVar

from metricgate.core.errors import ConfigError
from metricgate.core.wording import show, shown
from metricgate.sources.column_uses import CLASS, classes_in
from metricgate.starter import names
from metricgate.starter.guesses import Choice, Draft, File, Guesses, Keys, Question, Sample
from metricgate.starter.names import Name
from metricgate.tasks.multilabel.forms import (
    Family,
    Form,
    SetColumn,
    families_among,
    is_flag,
    may_hold_sets,
)
from metricgate.tasks.shared.guessing import outputs
from metricgate.tasks.shared.guessing.comparison import baseline, starter_rules

_T = TypeVar("_T")


def _named(file: File, written: str) -> Form:
    if CLASS not in written:
        return SetColumn.of(file.column(written))
    found = classes_in(written, [each.name for each in file.columns if is_flag(each)])
    if len(found) < 2:
        raise ConfigError(f"{show(written)} must match a column of 0 and 1 for each class.")
    return Family(written, {label: file.column(name) for name, label in found.items()})


def _is_output(sets: Form) -> bool:
    return sets.title.has(
        names.PREDICTION, names.PROBABILITY, names.LOGIT, names.SCORE, names.CLUSTER
    )


def _is_truth(name: Name) -> bool:
    return name.is_truth or (
        name.has(names.MAY_BE_TRUTH)
        and not name.subject
        and not name.is_output
        and not name.has(names.SCORE)
    )


class _File:
    """The columns of a file that could hold sets of labels, or their scores."""

    def __init__(self, sample: Sample) -> None:
        self.file, self.told = sample.files[0], sample.told("prediction")
        self.flags = families_among(filter(is_flag, self.file.columns))
        numbers = families_among(column for column in self.file.columns if column.is_number)
        self.scores = [f for f in numbers if any(c.is_continuous for c in f.members.values())]
        self.texts = [each for each in self.file.columns if may_hold_sets(each)]

    def outputs(self, truth: Form) -> tuple[Form, list[Family], list[Form]]:
        """The truth without what only looks like a class, and the scores and labels that fit it."""
        told = self.told
        flagged = [_named(self.file, told)] if told else self.flags
        families = [f for f in flagged if isinstance(f, Family) and f.written != truth.written]
        if isinstance(truth, Family):
            others = (each for each in (*self.scores, *families) if each.written != truth.written)
            common = (truth.labels & each.labels for each in others)
            if len(most := max(common, key=len, default=set())) > 1:
                truth = truth.only(most)

        def fitting(found: list[Family]) -> list[Family]:
            whole = [f for f in found if f.labels >= truth.labels and f.written != truth.written]
            is_loose = isinstance(truth, Family)
            return [f.only(truth.labels) if is_loose or f.written == CLASS else f for f in whole]

        scores = [
            family
            for family in fitting(self.scores)
            if any(each.is_continuous for each in family.members.values())
        ]
        scores = _preferring(scores, _is_output)
        if told:
            return truth, scores if len(scores) == 1 else [], [*(fitting(families) or flagged)]
        said: list[Form] = [*fitting(families), *self._sharing_labels(truth)]
        named = [each for each in said if each.title.has(names.PREDICTION)]
        return truth, scores, named if named or scores else said

    def truth(self, *, is_sure: bool) -> Form | None:
        """Unless the task is sure, only what could not be the truth of another task."""
        told = self.told
        has_truth = not is_sure and any(_is_truth(c.title) for c in self.file.columns)
        texts = [each for each in self.texts if _is_truth(each.title) or not has_truth]
        flagged = [each for each in self.flags if _is_truth(each.title) or not has_truth]
        every: list[Form] = [*flagged, *map(SetColumn.of, texts)]
        every = [each for each in every if not _is_output(each) and each.written != told]
        found = [truth for each in every if (truth := self._if_truth(each, is_sure=is_sure))]
        found = _preferring(found, lambda each: _is_truth(each.title))
        found = _preferring(found, lambda each: each.is_plainly_sets)
        if found and all(isinstance(each, Family) for each in found):
            most = max(len(each.labels) for each in found)
            found = [each for each in found if len(each.labels) == most]
        if len(found) == 1 or not (found or is_sure):
            return next(iter(found), None)
        choices = [each.written for each in found or every] or [c.name for c in self.file.columns]
        raise Question("truth", "Which columns hold the true labels?", choices)

    def _if_truth(self, form: Form, *, is_sure: bool) -> Form | None:
        is_named = _is_truth(form.title)
        if not (is_sure or (form.is_plainly_sets and (is_named or self._has_no_rival(form)))):
            return None
        if not form.labels:
            return None
        truth, *outputs = self.outputs(form)
        is_judged = any(outputs) or (is_named and isinstance(form, SetColumn))
        return truth if is_judged and (is_sure or truth.is_plainly_sets) else None

    def _has_no_rival(self, form: Form) -> bool:
        """Flags may be features, and a list may be the best few classes for a truth of one."""
        if isinstance(form, Family) and form.written != CLASS:
            return False
        return all(each.is_plainly_sets or _is_output(each) for each in self._sharing_labels(form))

    def _sharing_labels(self, truth: Form) -> list[SetColumn]:
        columns = (SetColumn.of(c, truth.separator) for c in self.texts if c.name != truth.written)
        return [each for each in columns if 2 * len(each.labels & truth.labels) > len(each.labels)]


def _preferring(found: list[_T], is_better: Callable[[_T], bool]) -> list[_T]:
    return list(filter(is_better, found)) or found


def _truth(sample: Sample, file: _File, *, is_sure: bool) -> Form | None:
    if not (told := sample.told("truth")):
        return file.truth(is_sure=is_sure)
    if is_sure or CLASS in told:
        truth = _named(file.file, told)
        return truth if is_sure or truth.is_plainly_sets else None
    column = file.file.get(told)
    is_sets = column and may_hold_sets(column) and SetColumn.of(column).is_plainly_sets
    return SetColumn.of(column) if column and is_sets else None


def _is_sure(sample: Sample) -> bool:
    return bool(sample.told("task")) or CLASS in (sample.told("prediction") or "")


def _claim(sample: Sample) -> str | None:
    truth = _truth(sample, _File(sample), is_sure=_is_sure(sample))
    return "the truth has several labels in a row" if truth else None


def _draft(sample: Sample) -> Draft:
    if len(sample.files) > 1:
        raise ConfigError(
            "for sets of labels, init reads one file. Write the config for one model's file with "
            "the truth in it, or give each model its dataset by hand."
        )
    file = _File(sample)
    truth = _truth(sample, file, is_sure=_is_sure(sample)) or file.truth(is_sure=True)
    if truth is None or (isinstance(truth, SetColumn) and truth.labels <= {"0", "1"}):
        raise ConfigError(
            f"{show(truth.written) if truth else 'the truth'} must name each row's classes. If it "
            'holds a flag for each class, give flags a column each, as in "y_{class}".'
        )
    truth, scores, said = file.outputs(truth)
    if not scores and not said:
        choices = [each.written for each in file.flags] + [each.name for each in file.texts]
        if not (choices := [name for name in choices if name not in (truth.written, CLASS)]):
            raise ConfigError(
                f"the file has no scores or predictions for {shown(sorted(truth.labels))}."
            )
        raise Question("prediction", "Which columns hold the predictions?", choices)
    why = "by its name" if _is_truth(truth.title) else "the model's columns have its labels"
    keys = {"truth": Choice(truth.written, None if sample.told("truth") else why)}
    if separator := next(filter(None, (each.separator for each in (truth, *said))), None):
        keys["separator"] = Choice(separator, "it stands between the labels in a cell")
    models = _models(sample, scores, said)
    keys |= _classes(file.file, [truth, *scores, *said])
    first, *others = models.values()
    keys |= {"models": Choice({k: Choice(v) for k, v in models.items()})} if others else first
    keys |= baseline(sample, list(models))
    alike = [each.only(truth.labels) for each in file.flags if each.labels >= truth.labels]
    metric, chance = ("roc_auc", 0.5) if "scores" in first else ("youden_j", 0)
    return Draft(
        keys=keys,
        rules=starter_rules(metric, chance, "baseline" in keys),
        file=file.file,
        beside=[column for each in (truth, *scores, *said, *alike) for column in each.columns],
        metric=metric,
    )


def _classes(file: File, used: list[Form]) -> Keys:
    """They are listed only where a pattern would find other columns too."""
    families = [each for each in used if isinstance(each, Family)]
    every = [column.name for column in file.columns]
    found = {name for each in families for name in classes_in(each.written, every)}
    if not (others := found - {c.name for each in families for c in each.members.values()}):
        return {}
    why = f"this leaves out {shown(sorted(others))}"
    return {"classes": Choice(list(families[0].members), why)}


def _models(sample: Sample, scores: list[Family], said: list[Form]) -> dict[str, Keys]:
    why = None if sample.told("prediction") else "it has the truth's labels"
    scoring = [_scoring(each) for each in scores]
    labelling = [{"prediction": Choice(each.written, why)} for each in said]
    if len(scores) < 2 and len(said) < 2:
        return {"model": {key: c for keys in (*labelling, *scoring) for key, c in keys.items()}}
    sets, models = (scores, scoring) if len(scores) > 1 else (said, labelling)
    titles = ["_".join(each.title.words) or "model" for each in sets]
    if len(set(titles)) < len(titles):
        titles = [f"{title}_{n}" for n, title in enumerate(titles, 1)]
    return dict(zip(titles, models, strict=True))


def _scoring(family: Family) -> Keys:
    keys = {"scores": Choice(family.written, "each is named for a class")}
    if family.title.has(names.LOGIT):
        keys["score_type"] = Choice("logit", "by their names")
    elif not all(c.values.drop_nans().is_between(0, 1).all() for c in family.members.values()):
        keys["score_type"] = Choice(
            "rank", "they are no probabilities, so have no default threshold"
        )
    return keys


GUESSES = Guesses(
    claim=_claim,
    turn=40,
    draft=_draft,
    options=(outputs.TRUTH, outputs.PREDICTION, outputs.BASELINE),
)
