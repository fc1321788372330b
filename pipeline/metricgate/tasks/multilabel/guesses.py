"""A first config for sets of labels: a family of flag columns, or one column of sets."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from metricgate.core.errors import ConfigError
from metricgate.core.wording import show, shown
from metricgate.sources.column_uses import CLASS, classes_in
from metricgate.starter.guesses import Choice, Guesses, Keys, Sample, is_named_truth
from metricgate.tasks.multilabel.forms import (
    Family,
    Form,
    SetColumn,
    families_among,
    is_flag,
    may_hold_sets,
)

_T = TypeVar("_T")


def _named(sample: Sample, written: str) -> Form:
    if CLASS not in written:
        return SetColumn.of(sample.column(written))
    found = classes_in(written, [each.name for each in sample.columns if is_flag(each)])
    if len(found) < 2:
        raise ConfigError(f"{show(written)} must match a column of 0 and 1 for each class.")
    return Family(written, {label: sample.column(name) for name, label in found.items()})


def _is_output(sets: Form) -> bool:
    return sets.title.is_named("prediction", "score", "cluster")


class _File:
    """The columns of a file that could hold sets of labels, or their scores."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.flags = families_among(filter(is_flag, sample.columns))
        numbers = families_among(column for column in sample.columns if column.is_number)
        self.scores = [f for f in numbers if any(c.is_continuous for c in f.members.values())]
        self.texts = [each for each in sample.columns if may_hold_sets(each)]

    def outputs(self, truth: Form) -> tuple[Form, list[Family], list[Form]]:
        """The truth without what only looks like a class, and the scores and labels that fit it."""
        told = self.sample.given.prediction
        flagged = [_named(self.sample, told)] if told else self.flags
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
        named = [each for each in said if each.title.is_named("prediction")]
        return truth, scores, named if named or scores else said

    def truth(self, *, is_sure: bool) -> Form | None:
        """Unless the task is sure, only what could not be the truth of another task."""
        told = self.sample.given.prediction
        has_truth = not is_sure and any(map(is_named_truth, self.sample.columns))
        texts = filter(is_named_truth, self.texts) if has_truth else self.texts
        flagged = [each for each in self.flags if is_named_truth(each.title) or not has_truth]
        every: list[Form] = [*flagged, *map(SetColumn.of, texts)]
        every = [each for each in every if not _is_output(each) and each.written != told]
        found = [truth for each in every if (truth := self._if_truth(each, is_sure=is_sure))]
        found = _preferring(found, lambda each: each.title.is_named("truth"))
        found = _preferring(found, lambda each: each.is_plainly_sets)
        if found and all(isinstance(each, Family) for each in found):
            most = max(len(each.labels) for each in found)
            found = [each for each in found if len(each.labels) == most]
        if len(found) == 1 or not (found or is_sure):
            return next(iter(found), None)
        names = [each.written for each in found or every] or [c.name for c in self.sample.columns]
        answer = self.sample.ask("--truth", "Which columns hold the true labels?", names)
        return _named(self.sample, answer)

    def _if_truth(self, form: Form, *, is_sure: bool) -> Form | None:
        is_named = form.title.is_named("truth")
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


def _recognise(sample: Sample) -> Keys | None:
    given = sample.given
    is_sure = bool(given.task) or any(
        CLASS in (each or "") for each in (given.truth, given.prediction)
    )
    if given.truth and not is_sure:
        column = sample.column(given.truth)
        if not (may_hold_sets(column) and SetColumn.of(column).is_plainly_sets):
            return None
    file = _File(sample)
    if not (truth := _named(sample, given.truth) if given.truth else file.truth(is_sure=is_sure)):
        return None
    if isinstance(truth, SetColumn) and truth.labels <= {"0", "1"}:
        raise ConfigError(
            f'"{truth.written}" must name each row\'s classes. If it holds a flag for each class, '
            'give flags a column each, as in "y_{class}".'
        )
    truth, scores, said = file.outputs(truth)
    if not scores and not said:
        names = [each.written for each in file.flags] + [each.name for each in file.texts]
        if not (names := [name for name in names if name not in (truth.written, CLASS)]):
            raise ConfigError(
                f"the file has no scores or predictions for {shown(sorted(truth.labels))}."
            )
        said = [
            _named(sample, sample.ask("--prediction", "Which columns hold the predictions?", names))
        ]
    why = "by its name" if truth.title.is_named("truth") else "the model's columns have its labels"
    alike = [
        c.name
        for each in file.flags
        if each.labels >= truth.labels
        for c in each.only(truth.labels).members.values()
    ]
    keys = {"truth": replace(truth.choice(None if given.truth else why), beside=alike)}
    if separator := next(filter(None, (each.separator for each in (truth, *said))), None):
        keys["separator"] = Choice(separator, "it stands between the labels in a cell")
    return keys | _classes(sample, [truth, *scores, *said]) | _models(sample, scores, said)


def _classes(sample: Sample, used: list[Form]) -> Keys:
    """They are listed only where a pattern would find other columns too."""
    families = [each for each in used if isinstance(each, Family)]
    names = [column.name for column in sample.columns]
    found = {name for each in families for name in classes_in(each.written, names)}
    if not (others := found - {c.name for each in families for c in each.members.values()}):
        return {}
    why = f"this leaves out {shown(sorted(others))}"
    return {"classes": Choice(list(families[0].members), " ".join(why.split()))}


def _models(sample: Sample, scores: list[Family], said: list[Form]) -> Keys:
    why = None if sample.given.prediction else "it has the truth's labels"
    scoring = [_scoring(each) for each in scores]
    labelling = [{"prediction": each.choice(why)} for each in said]
    if len(scores) < 2 and len(said) < 2:
        return {key: choice for keys in (*labelling, *scoring) for key, choice in keys.items()}
    sets, models = (scores, scoring) if len(scores) > 1 else (said, labelling)
    names = [each.title.words or "model" for each in sets]
    if len(set(names)) < len(names):
        names = [f"{name}_{n}" for n, name in enumerate(names, 1)]
    written = {
        name: {key: choice.value for key, choice in keys.items()}
        for name, keys in zip(names, models, strict=True)
    }
    columns = [name for each in sets for name in each.choice(None).columns or [each.written]]
    may_be_empty = any(each.separator for each in sets)
    return {
        "models": Choice(written, "each has the truth's labels", columns, may_be_empty=may_be_empty)
    }


def _scoring(family: Family) -> Keys:
    keys = {"scores": family.choice("each is named for a class")}
    if family.title.is_named("logit"):
        keys["score_type"] = Choice("logit", "by their names")
    elif not all(c.values.drop_nans().is_between(0, 1).all() for c in family.members.values()):
        keys["score_type"] = Choice(
            "rank", "they are no probabilities, so have no default threshold"
        )
    return keys


def _gate(keys: Keys) -> tuple[str, float]:
    models = keys["models"].value if "models" in keys else None
    model = next(iter(models.values())) if isinstance(models, dict) else keys
    return ("roc_auc", 0.5) if "scores" in model else ("youden_j", 0)


GUESSES = Guesses(recognise=_recognise, gate=_gate)
