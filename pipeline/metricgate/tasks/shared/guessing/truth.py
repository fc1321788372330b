"""Which column is the truth. How well a model fits a column is never evidence for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from metricgate.core.errors import ConfigError
from metricgate.core.wording import quote
from metricgate.starter import names
from metricgate.starter.columns import Candidate, label_key
from metricgate.starter.guesses import File, Question, Sample
from metricgate.tasks.shared.guessing import evidence, families, pairing

_MANY_CLASSES, _MOST_CLASSES = 50, 1_000


@dataclass(frozen=True)
class Truth:
    column: Candidate
    why: str | None
    file: File
    made_from: Sequence[Candidate]  # itself, or its one-hot form


@lru_cache(maxsize=1)
def find_truth(sample: Sample) -> Truth:
    """It is in the first file, unless only a later one has the column that is given or so named."""
    told = sample.told("truth")
    holding = (
        file
        for file in sample.files
        if (file.get(told) if told else any(c.title.is_truth for c in file.columns))
    )
    file = next(holding, sample.files[0])
    keys = pairing.keys_by_file(sample)
    every = [
        c
        for each in sample.files
        for c in each.columns
        if not c.title.is_id and c not in keys[each]
    ]
    said = [*sample.given.get("prediction", ()), *sample.given.get("score", ())]
    homes = [each for each in sample.files if each is not file] or [file]
    outputs = [column for each in homes for name in said if (column := each.get(name))]
    hot = {each.written: each for each in families.one_hot(file.columns)}
    named = [each for each in hot.values() if _may_name_truth(each.title)]
    if told in hot or (not told and len(named) == 1 and not _has_other_truth(file, named[0])):
        family = hot[told] if told else named[0]
        why = None if told else "by their names, and each row has one of these flags"
        return Truth(family.as_labels(), why, file, family.columns)
    column, why = (file.column(told), None) if told else _guess(sample, file, every, outputs)
    if not column.distinct:
        raise ConfigError(f"the column {quote(column.name)} is empty, so it cannot be the truth.")
    if column in outputs:
        raise ConfigError(f"{quote(column.name)} cannot be both the truth and the model's output.")
    if column.is_single:
        return Truth(column, why, file, [column])
    if column.vectors is None or not families.is_one_hot(column.vectors):
        raise ConfigError(f"{quote(column.name)} has several values in a cell, and is not one-hot.")
    return Truth(families.Family(column.name, {"": column}).as_labels(), why, file, [column])


def _has_other_truth(file: File, flags: families.Family) -> bool:
    others = (column.title for column in file.columns if column not in flags.columns)
    return any(map(_may_name_truth, others))


def _may_name_truth(title: names.Name) -> bool:
    return title.is_truth or title.words in (("label",), ("class",))


def _guess(
    sample: Sample, file: File, every: list[Candidate], told: list[Candidate]
) -> tuple[Candidate, str]:
    outputs = told or [c for c in every if c.title.is_output and not c.title.has(names.REMARK)]
    free = [c for c in file.columns if c in every and c not in told and not c.title.is_output]
    free = [
        c for c in free if c.is_single or (c.vectors is not None and families.is_one_hot(c.vectors))
    ]
    # A column of fractions that is called a score is a truth only beside predictions of it.
    scores = [
        c for c in every if c.is_continuous and c.title.has(names.SCORE) and not c.title.subject
    ]
    if any(not c.is_continuous for c in outputs) or not outputs:
        free, outputs = [c for c in free if c not in scores], outputs or scores
    sure = [c for c in free if c.title.is_truth and not _is_coordinate(c, file)]
    if (
        len(sure) == 1
        and not sure[0].title.has(names.TRUTH)
        and any(c.is_discrete for c in outputs)
    ):
        # Beside the model's own labels, `label` is as likely a truth as `target` is.
        labelled = [c for c in free if c.title.words == ("label",)]
        sure += [
            c
            for c in labelled
            if evidence.shares_labels(c, sure[0]) and not evidence.is_renamed(c, sure[0])
        ]
    if len(sure) == 1:
        sure += [c for c in free if _is_rival(c, sure[0], outputs, every)]
    if len(sure) == 1 and not _is_doubtful(sure[0]):
        return sure[0], "by its name"
    # Each flag and count among the features fits some few of very many classes.
    classes = max((len(each.parts) for each in families.summing_to_one(outputs)), default=0)
    least = classes / 10 if classes > _MANY_CLASSES else 0
    fitting = [c for c in free if c.distinct >= least and _could_be_judged(c, outputs, every)]
    scored = [
        c
        for c in fitting
        if c.is_discrete and c.distinct > 2 and families.named_for_classes(outputs, c)
    ]
    fitting = [c for c in fitting if c.distinct > 2] if scored else fitting
    if (positive := sample.told("positive")) is not None:
        key = label_key(positive)
        fitting = [c for c in free if evidence.has_two_labels(c) and key in c.labels] or fitting
    sure = [c for c in sure if c in fitting or not (fitting and _is_doubtful(c))]
    if len(sure) == 1:
        return sure[0], "by its name"
    if len(sample.files) > 1 and len(free) == 1 and not any(c in file.columns for c in outputs):
        return free[0], "its file has no other column that could be"
    beside = [c for c in file.columns if c in every and c not in told]
    if not sure and (found := _unnamed(fitting, free, outputs, beside, positive is not None)):
        return found
    ranked = [*sure, *fitting, *free, *(c for c in file.columns if c.is_single and c not in told)]
    question = "Which column holds the true labels or values?"
    raise Question("truth", question, dict.fromkeys(column.name for column in ranked))


def _is_rival(
    column: Candidate, named: Candidate, outputs: Sequence[Candidate], every: Sequence[Candidate]
) -> bool:
    """Whether the model's output has this column's name or its words, and not the named one's."""

    def is_after(each: Candidate) -> bool:
        subject = each.title.subject
        return bool(subject) and any(subject == output.title.subject for output in outputs)

    def has_its_words(each: Candidate) -> bool:
        said = (c for c in outputs if c.is_discrete and not c.labels <= {"0", "1"})
        return any(not c.is_number and evidence.shares_labels(c, each) for c in said)

    signs = (is_after,) if named.title.has(names.TRUTH) else (is_after, has_its_words)
    # `actual_owner` may be a feature, unless the output is named after it too.
    is_open = named.title.subject and not is_after(named) and not column.title.has(names.PAST)
    return (
        column is not named
        and column.is_single
        and (
            any(sign(column) and not sign(named) for sign in signs)
            or bool(is_open and evidence.shares_labels(column, named))
        )
        and _could_be_judged(column, outputs, every)
        and not (named.is_single and evidence.is_renamed(column, named))
    )


def _is_coordinate(column: Candidate, file: File) -> bool:
    """Or a row's number, which some tools call Obs."""
    if column.title.words == ("obs",) and column.is_number:
        return len(column.values) > 9 and bool((np.diff(column.numbers) == 1).all())
    is_y = column.title.words == ("y",) and column.is_continuous and bool(file.get("x"))
    return is_y and not any(
        c.title.is_output and c.title.has("y|yhat|fitted") for c in file.columns
    )


def _is_doubtful(column: Candidate) -> bool:
    """`actual_departure` is no truth for a model that says yes or no."""
    return bool(column.title.subject) or column.is_continuous


def _could_be_judged(
    column: Candidate, outputs: Sequence[Candidate], every: Sequence[Candidate]
) -> bool:
    """Whether it is of the kind that these outputs are about."""
    if column.vectors is not None:
        widths = [
            len(f.parts) for f in (*families.lists_among(every), *families.summing_to_one(every))
        ]
        return column.vectors.shape[1] in widths
    if column.values.dtype.is_temporal():
        return False
    if not outputs:
        return True
    if column.is_discrete and column.distinct <= _MOST_CLASSES:
        if column.distinct > 1 and families.named_for_classes(every, column):
            return True
        widths = [each.vectors.shape[1] for each in outputs if each.vectors is not None]
        if any(1 < len(evidence.real_labels(column)) <= max(width, 2) for width in widths):
            return True
    if labels := [c for c in outputs if c.is_discrete and not c.title.has(names.PROBABILITY)]:
        return any(
            evidence.shares_labels(each, column)
            or (column.is_discrete and column.distinct == each.distinct < len(each.values))
            or (column.is_number and each.is_number and min(each.distinct, column.distinct) > 20)
            for each in labels
        )
    numbers = [each for each in outputs if each.is_number]
    may_be_amounts = [c for c in numbers if not c.title.has(names.PROBABILITY, names.LOGIT)]
    if evidence.has_two_labels(column):
        return column.distinct > 1 and any(
            c.is_share or not c.title.has(names.PREDICTION) for c in numbers
        )
    if column.is_number and any(column.is_share or not c.is_share for c in may_be_amounts):
        return True
    widths = [len(each.members) for each in families.summing_to_one(outputs)]
    return column.is_discrete and column.distinct in widths


def _unnamed(
    fitting: list[Candidate],
    free: list[Candidate],
    outputs: Sequence[Candidate],
    beside: Sequence[Candidate],
    has_positive: bool,
) -> tuple[Candidate, str] | None:
    """No name says it unmistakably, so the other columns have to leave no doubt."""
    if not outputs:
        return _without_named_outputs(free, beside)
    has_labels = any(each.is_discrete for each in outputs)
    has_rival = len(fitting) > 1
    may_be_said = [c for c in fitting if not has_labels and _may_be_said(c, outputs, has_rival)]
    if len(fitting) == 1 and not may_be_said:
        (only,) = fitting
        is_flag = only.labels <= {"0", "1"} if only.is_discrete else True
        is_told_apart = has_positive or len(free) == 1 or (has_labels and not is_flag)
        if not only.title.has(names.PAST) and (
            is_told_apart
            or only.title.has(names.MAY_BE_TRUTH)
            or families.named_for_classes(beside, only)
        ):
            return only, "no other column holds what the model predicts"
    subjects = {c.title.subject for c in beside if c.title.has(names.SCORE) and c.is_number}
    if len(fitting) == 1 and fitting[0].title.subject in subjects - {()} and not may_be_said:
        return fitting[0], "no other column could be, and a score is named after it"
    subjects = (subjects & {()}) | {each.title.subject for each in outputs}
    named = [
        c
        for c in fitting
        if {c.title.subject} == subjects != {()} and not c.title.has(names.MAY_BE_PREDICTION)
    ]
    labelled = [c for c in fitting if c.title.words in (("label",), ("labels",))]
    if len(named) == 1 and not (labelled or may_be_said):
        return named[0], "the model's column is named after it"
    if len(labelled) == 1 and not (named or may_be_said) and labelled[0].is_discrete:
        rivals = [c for c in fitting if c not in labelled]
        if not any(
            c.title.has(names.MAY_BE_TRUTH) or evidence.shares_labels(c, labelled[0])
            for c in rivals
        ):
            return labelled[0], "by its name, and no other column has its labels"
    return None


def _may_be_said(column: Candidate, outputs: Sequence[Candidate], has_rival: bool = False) -> bool:
    """Whether it may be the model's own label: a probability gives it, or is a confidence in it."""
    shares = [c for c in outputs if c.is_share and len(c.values) == len(column.values)]
    if not (column.is_discrete and shares):
        return False
    is_flag = evidence.has_two_labels(column)
    if len(shares) == 1 and (evidence.may_be_confidence(shares[0].numbers) or not is_flag):
        return True
    is_few = len(column.values) < evidence.ROWS_TO_RULE_OUT_CHANCE
    if is_few and not has_rival and column.name != "Label":
        return False
    if is_flag:
        label = min(evidence.real_labels(column))
        return any(
            abs(evidence.follows(each.numbers, column, label)) == 1
            or (not is_few and evidence.is_confidence_in(each.numbers, column))
            for each in shares
        )
    return any(_is_highest(column, each) for each in families.named_for_classes(shares, column))


def _is_highest(column: Candidate, family: families.Family) -> bool:
    classes = family.classes(column) or []
    places = column.text.replace_strict(classes, list(range(len(classes))), default=-1).to_numpy()
    own = family.table[np.arange(len(places)), places]
    return not ((places >= 0) & (own < family.table.max(axis=1))).any()


def _without_named_outputs(
    free: list[Candidate], beside: Sequence[Candidate]
) -> tuple[Candidate, str] | None:
    scored = [
        (column, family.columns)
        for column in free
        if column.is_discrete and 1 < column.distinct <= _MOST_CLASSES
        for family in families.named_for_classes(beside, column)
        if family.sums_to_one
    ]
    if len(scored) == 1 and not _may_be_said(*scored[0]):
        return scored[0][0], "other columns are named for its labels, and sum to 1"
    if len(beside) != 2 or len(free) != 2:
        return None
    for one, other in (free, free[::-1]):
        if other.title.has(names.CLUSTER) and one.is_discrete and not one.title.has(names.CLUSTER):
            return one, "it is the only column beside the clusters"
        if evidence.has_two_labels(one) and other.is_share and not _may_be_said(one, [other]):
            return one, "it is the only column of labels, and the other does not give it"
        # PyCaret calls its prediction Label. Other tools call the truth so, beside a named output.
        is_fitted = other.name == "Label" and other.is_continuous and one.is_number
        if (
            is_fitted
            and not one.title.has(names.MAY_BE_PREDICTION, names.SCORE)
            and np.nanstd(other.numbers) < np.nanstd(one.numbers)
            and _decimals(one) < _decimals(other) + 2  # a model writes more digits than a gauge
        ):
            return one, '"Label" is what PyCaret calls its prediction, and it varies less'
    return None


def _decimals(column: Candidate) -> int:
    numbers = column.numbers
    return next((n for n in range(6) if not (np.abs(numbers - numbers.round(n)) > 1e-9).any()), 6)
