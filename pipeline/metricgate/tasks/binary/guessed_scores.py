"""What kind of score a column holds, and which class it speaks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from metricgate.core.errors import ConfigError
from metricgate.core.wording import quote
from metricgate.starter import names
from metricgate.starter.columns import Candidate, Numbers, label_key
from metricgate.starter.guesses import Choice, Question
from metricgate.starter.names import Name
from metricgate.tasks.shared.guessing import class_order, evidence, families
from metricgate.tasks.shared.guessing.families import Family
from metricgate.tasks.shared.guessing.outputs import Model, Search, sql_name, unused_name

_NO, _YES = "0|no|not|non|neg|negative|false", "1|yes|pos|positive|true"
_TYPES = ("probability", "logit", "rank", "confidence")
_STEM = 4  # letters, so that `churn` and `churned` are one word
_SIDES = ("positive", "negative")


class Sides(NamedTuple):
    positive: str  # as `Candidate.keys` has them
    negative: str
    spellings: tuple[str, str]

    @classmethod
    def of(cls, truth: Candidate, positive: str) -> "Sides":
        others = sorted(evidence.real_labels(truth) - {positive})
        negative = others[0] if others else "0"
        one, other = (truth.spellings.get(key, key) for key in (positive, negative))
        return cls(positive, negative, (one, other))


class Said(NamedTuple):
    """A column of predicted labels."""

    column: Candidate
    positive: str  # the key of its code for the positive label
    model: Model


@dataclass(frozen=True, eq=False)
class Score:
    """One column, or a pair with a score for each class."""

    source: Candidate | Family
    is_told: bool = False
    is_for_classes: bool = False  # a pair that is named for the truth's labels

    @property
    def name(self) -> str:
        return self.source.written if isinstance(self.source, Family) else self.source.name

    @property
    def title(self) -> Name:
        return self.source.title

    @property
    def columns(self) -> list[Candidate]:
        return self.source.columns if isinstance(self.source, Family) else [self.source]

    @cached_property
    def numbers(self) -> Numbers:
        """Of a pair, how far the second is ahead."""
        if isinstance(self.source, Family):
            return self.source.table[:, 1] - self.source.table[:, 0]
        return self.source.numbers

    @property
    def is_share(self) -> bool:
        return self.source.sums_to_one if isinstance(self.source, Family) else self.source.is_share

    @property
    def is_remark(self) -> bool:
        return not self.is_for_classes and self.title.has(names.REMARK, names.BOUND, names.PAST)

    @property
    def is_sure(self) -> bool:
        """Whether it is a model's score without any predicted labels to show it."""
        return (self.title.is_output or self.is_for_classes) and not self.is_remark

    @property
    def is_hinted(self) -> bool:
        """As `score` is, and `credit_score` is not."""
        is_bare = self.title.has(names.SCORE) and not self.title.subject
        return (is_bare or (isinstance(self.source, Family) and self.is_share)) and not self.is_sure

    @property
    def may_be_confidence(self) -> bool:
        """Also in percent."""
        scales = (1, 100) if isinstance(self.source, Candidate) else ()
        return any(evidence.may_be_confidence(self.numbers / scale) for scale in scales)

    def is_confidence_in(self, labels: Candidate) -> bool:
        """Of these labels, which no threshold on it gives."""
        is_share = isinstance(self.source, Candidate) and self.is_share
        return (
            is_share
            and evidence.is_confidence_in(self.numbers, labels)
            and abs(self.follows(labels, max(labels.labels))) < 1
        )

    @property
    def share(self) -> Numbers:
        """Of a pair, the second."""
        return self.source.table[:, 1] if isinstance(self.source, Family) else self.numbers

    def follows(self, labels: Candidate, label: str) -> float:
        return evidence.follows(self.numbers, labels, label)

    def is_same_model(self, other: "Score") -> bool:
        if self is other or (self.is_told and other.is_told):
            return self is other
        if self.is_share and other.is_share and evidence.is_folded(self.share, other.share):
            return True
        is_kin = self.is_share != other.is_share or self.title.subject == other.title.subject
        return is_kin and any(
            evidence.rise_together(self.numbers, s * other.numbers) for s in (1, -1)
        )


def possible_scores(search: Search, sides: Sides) -> tuple[list[Score], bool]:
    """All that could be scores, and whether they are just those that the user named."""
    columns, told = search.columns, search.told("score")
    named = families.named_for_classes(columns, search.truth)
    pairs = [
        Score(each, is_for_classes=True)
        for each in named
        if len(each.parts) == 2 and _is_pair(each)
    ]
    others = [*families.lists_among(columns), *families.summing_to_one(columns)]
    for family in [*others, *families.named_as_logits(columns)]:
        is_new = not any(c in each.columns for each in pairs for c in family.columns)
        is_for_sides = (
            family.is_list
            or family.sums_to_one
            or _by_words(family.parts, search.truth, Sides("1", "0", ("1", "0"))) is not None
            or _gives_labels(family, columns)
        )
        if len(family.parts) == 2 and is_new and is_for_sides:
            pairs.append(Score(family))
    if (given := class_order.told_families(search)) or told is not None:
        found = [Score(family, is_told=True) for family in given]
        for column in (each for each in told or () if each.vectors is None):
            if not column.is_number:
                raise ConfigError(
                    f"the column {quote(column.name)} is not numbers, so it cannot be the score."
                )
            # One of two logits says nothing without the other.
            signed = (Score(f) for f in named if len(f.parts) == 2 and not _are_shares(f))
            whole = [p for p in (*pairs, *signed) if column in p.columns and not p.is_share]
            found.append(replace(whole[0], is_told=True) if whole else Score(column, is_told=True))
        for each in (
            score
            for score in found
            if isinstance(score.source, Family) and len(score.source.parts) != 2
        ):
            raise ConfigError(f"{quote(each.name)} has scores for more than two classes.")
        return found, True
    taken = {column for each in pairs for column in each.columns}
    for family in families.named_as_logits([c for c in columns if c not in taken]):
        gives = (_gives_labels(column, columns) for column in family.columns)
        if len(family.parts) == 2 and not any(gives):
            text = (
                f"Is {quote(family.written)} one model's logit for each class{search.where}? If"
                " they are two models, name both."
            )
            raise Question("score", text, [family.written, *(c.name for c in family.columns)])
    numbers = [
        c for c in columns if c.is_number and c not in taken and not evidence.has_two_labels(c)
    ]
    return [*pairs, *map(Score, numbers)], False


def _is_pair(family: Family) -> bool:
    """`p_0` and `p_1` that do not sum to 1 may be two models, and `x_0` and `x_1` features."""
    return family.sums_to_one or family.is_logit or (family.is_named and not _are_shares(family))


def _are_shares(family: Family) -> bool:
    return all(column.is_share for column in family.columns)


def _gives_labels(source: Candidate | Family, columns: Sequence[Candidate]) -> bool:
    flags = (c for c in columns if evidence.has_two_labels(c) and c.title.has(names.PREDICTION))
    return any(abs(Score(source).follows(each, max(each.labels))) == 1 for each in flags)


def _side_of(name: Name, truth: Candidate, sides: Sides) -> bool | None:
    """Whether a name ends, or else starts, with the positive label or the negative one."""
    found = []
    for is_positive, label in zip((True, False), sides.spellings, strict=True):
        words = Name(label).words
        if any(map(str.isdigit, words)) and len(words) == 1:
            # In `model_1` and `p_0.5` the number is no label, and 1 is no word of -1.
            *start, last = name.words or ("",)
            is_clear = {sides.positive, sides.negative} == {"0", "1"} and not name.has(
                "model|v|m|column"
            )
            is_named = is_clear and last == label and not any(map(str.isdigit, start))
        else:
            is_named = bool(words) and words in (
                name.words[-len(words) :],
                name.words[: len(words)],
            )
        if is_named:
            found.append((len(words), is_positive))
    if not found or (len(found) == 2 and found[0][0] == found[1][0]):
        return None
    _, side = max(found)
    is_denied = len(name.without("no|not|non")) < len(name.words) and not Name(
        sides.spellings[not side]
    ).has("no|not|non")
    return None if is_denied else side


def _by_words(parts: list[str], truth: Candidate, sides: Sides) -> bool | None:
    """Whether the second of two names is the positive class's, by words such as `neg` and `pos`."""
    if (sides.positive, sides.negative) != ("1", "0"):
        return None
    for is_second, (no, yes) in ((True, parts), (False, parts[::-1])):
        denied, affirmed = Name(no), Name(yes)
        is_plain = (
            len(denied.words) == 1 == len(affirmed.words) and denied.has(_NO) and affirmed.has(_YES)
        )
        is_of_truth = denied.without(_NO) == affirmed.words == truth.title.subject != ()
        if is_plain or is_of_truth:
            return is_second
    return None


def scoring(search: Search, score: Score, said: Said | None, sides: Sides, is_lone: bool) -> Model:
    fit = score.follows(said.column, said.positive) if said else 0
    rises = fit > 0 if abs(fit) >= evidence.NEARLY else None
    cut = (
        f"a threshold on it gives {quote(said.column.name)}" if said and rises is not None else None
    )
    if isinstance(score.source, Family):
        return _of_pair(search, score, score.source, rises, cut, sides, is_lone)
    column = score.source
    kind = _kind(search, score, said, rises, is_lone)
    is_named = score.is_sure or score.is_hinted
    why = cut or ("by its name" if is_named else "no other column could be")
    keys = {"score": Choice(column.name, None if score.is_told else why)}
    if kind.value != "probability":
        keys["score_type"] = kind
    if kind.value != "confidence":
        side = _direction(search, score, kind.value, rises, sides, is_lone)
        keys |= {"higher_is": side} if side.value == "negative" else {}
    if kind.value != "confidence" or column.is_share:
        return Model(column.title, keys, [column])
    name = unused_name(search, column, "share")
    derived = {name: Choice(f"{sql_name(column.name)} / 100", "it is in percent")}
    return Model(column.title, keys | {"score": Choice(name)}, [column], derived)


def _kind(
    search: Search, score: Score, said: Said | None, rises: bool | None, is_lone: bool
) -> Choice:
    name = score.name
    if told := search.setting("score-type", name, _TYPES if said else _TYPES[:-1]):
        return Choice(told)
    if score.title.has(names.LOGIT) and not score.is_share:
        return Choice("logit", "by its name")
    if score.title.has(names.LOGIT):
        text = f"{quote(name)} is named as a logit, but lies between 0 and 1. Which is it"
        return Choice(search.settle("score-type", name, text, _TYPES[:2], is_lone=is_lone))
    if said and rises is None and score.is_confidence_in(said.column):
        labels = quote(said.column.name)
        return Choice("confidence", f"it is high for both values of {labels}")
    # Where positives are rare, the confidence in them may be the lower on every row.
    is_falling = rises is False and score.is_share
    if score.may_be_confidence or (
        said and is_falling and evidence.is_confidence_in(score.numbers, said.column)
    ):
        plain = "probability" if score.is_share else "rank"
        if not said:
            text = (
                f"{quote(name)} may be a confidence, which says nothing without the predicted "
                "labels (--prediction). If it speaks for one class, what is it"
            )
            return Choice(search.settle("score-type", name, text, [plain], is_lone=is_lone))
        labels = quote(said.column.name)
        text = f"Does {quote(name)} speak for one class, or is it the confidence in {labels}"
        choices = (plain, "confidence")
        return Choice(search.settle("score-type", name, text, choices, is_lone=is_lone))
    if score.is_share:
        return Choice("probability")
    return Choice("rank", "it is no probability, so it has no default threshold")


def _direction(
    search: Search, score: Score, kind: str, rises: bool | None, sides: Sides, is_lone: bool
) -> Choice:
    if told := search.setting("higher-is", score.name, _SIDES):
        return Choice(told)
    named = _side_of(score.title, search.truth, sides)
    if rises is not None and named in (None, rises):
        return Choice(_SIDES[not rises], "the predicted label is positive where it is low")
    if rises is None and named is not None:
        return Choice(_SIDES[not named], "it is named for the other label")
    is_denied = score.title.has("no|not|non|neg|negative|false") or Name(sides.spellings[0]).has(
        _NO
    )
    is_denied = is_denied or (score.title.words[-1:] == Name(sides.negative).words)
    is_usual = kind != "rank" or (score.title.is_output and not score.title.has("function"))
    if rises is None and is_usual and not is_denied and _is_for_positive(search, score, sides):
        return Choice("positive")
    yes, no = map(quote, sides.spellings)
    text = f"Does a higher {quote(score.name)} point to {yes} (positive) or to {no} (negative)"
    return Choice(search.settle("higher-is", score.name, text, _SIDES, is_lone=is_lone))


def _is_for_positive(search: Search, score: Score, sides: Sides) -> bool:
    """Tools give the probability of the label that sorts last, unless a name says otherwise."""
    own, truths = ({w[:_STEM] for w in each.title.subject} for each in (score, search.truth))
    if own and truths and own.isdisjoint(truths) and not _is_a_models_name(search, score):
        return False  # `p_good` beside `default`
    order = [key for key in search.truth.spellings if key in (sides.positive, sides.negative)]
    return order[0] != sides.positive or len(order) == 1 or sides.negative == "0"


def _is_a_models_name(search: Search, score: Score) -> bool:
    """As in `p_old` beside `p_new`, or in a file of that name."""
    others = (c for c in search.columns if c.is_continuous and c not in score.columns)
    return len(search.sample.files) > 1 or any(c.title.is_output for c in others)


def _of_pair(
    search: Search,
    score: Score,
    family: Family,
    rises: bool | None,
    cut: str | None,
    sides: Sides,
    is_lone: bool,
) -> Model:
    parts = family.parts
    by_words = None if family.is_list else _by_words(parts, search.truth, sides)
    is_second = by_words if rises is None else rises
    labels = sides.spellings[::-1] if is_second else sides.spellings
    shown = {} if is_second is None else dict(zip(parts, labels, strict=True))
    try:
        order, why = class_order.order_of(search, family, shown)
    except Question:
        if family.is_list or not family.sums_to_one:
            raise
        text = f"These sum to 1. Which is the probability of {quote(sides.spellings[0])}"
        raise search.ask("score", text, family.columns) from None
    if why and is_second is not None and not family.classes(search.truth):
        why = cut or "by their names"
    if family.sums_to_one and not family.is_list:
        column = family.columns[[label_key(label) for label in order].index(sides.positive)]
        other = next(each for each in family.columns if each is not column)
        sign = cut or "it is named for the positive label"
        why = why and f"it sums to 1 with {quote(other.name)}, and {sign}"
        return Model(family.title, {"score": Choice(column.name, why)}, [column, other])
    kind = None
    if told := search.setting("score-type", score.name, _TYPES[:-1]):
        kind = Choice(told)
    elif family.is_logit:
        kind = Choice("logit", "by name, or as logarithms of probabilities")
    elif not family.sums_to_one:
        text = f"The two scores of {quote(score.name)} do not sum to 1. What are they"
        kind = Choice(search.settle("score-type", score.name, text, _TYPES[1:3], is_lone=is_lone))
    return class_order.scoring(family, order, why, kind)
