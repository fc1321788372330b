"""The keys for a score that was found: what kind it is, and which class it speaks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from metricgate.core.wording import quote
from metricgate.starter import names
from metricgate.starter.columns import Candidate, label_key
from metricgate.starter.guesses import Choice, Question
from metricgate.starter.names import Name
from metricgate.tasks.binary.guessed_scores import Score
from metricgate.tasks.binary.guessed_sides import NO, NOT, Sides, is_second_affirmed
from metricgate.tasks.shared.guessing import class_order, evidence
from metricgate.tasks.shared.guessing.families import Family
from metricgate.tasks.shared.guessing.outputs import Model, Search, sql_name, unused_name

_TYPES = ("probability", "logit", "rank", "confidence")
_SIDES = ("positive", "negative")
_STEM = 4  # letters, so that `churn` and `churned` are one word


class Said(NamedTuple):
    """A column of predicted labels."""

    column: Candidate
    positive: str  # the key of its code for the positive label
    model: Model


@dataclass(frozen=True)
class Scoring:
    search: Search
    sides: Sides
    score: Score
    said: Said | None  # the labels of the same model
    is_lone: bool  # no other model has a score

    def model(self) -> Model:
        source = self.score.source
        return self._of_pair(source) if isinstance(source, Family) else self._of_column(source)

    @cached_property
    def _rises(self) -> bool | None:
        """Whether it is high where the labels are positive. None if no threshold gives them."""
        fit = self.score.follows(self.said.column, self.said.positive) if self.said else 0
        return fit > 0 if abs(fit) >= evidence.NEARLY else None

    @property
    def _cut(self) -> str | None:
        if self.said and self._rises is not None:
            return f"a threshold on it gives {quote(self.said.column.name)}"
        return None

    def _ask(self, option: str, text: str, choices: Sequence[str]) -> Choice:
        name = self.score.name
        return Choice(self.search.settle(option, name, text, choices, is_lone=self.is_lone))

    def _of_column(self, column: Candidate) -> Model:
        score, kind = self.score, self._kind()
        is_named = score.is_sure or score.is_hinted
        why = self._cut or ("by its name" if is_named else "no other column could be")
        keys = {"score": Choice(column.name, None if score.is_told else why)}
        if kind.value != "probability":
            keys["score_type"] = kind
        if kind.value != "confidence" and (side := self._direction(kind.value)).value == "negative":
            keys["higher_is"] = side
        if kind.value != "confidence" or column.is_share:
            return Model(column.title, keys, [column])
        name = unused_name(self.search, column, "share")
        derived = {name: Choice(f"{sql_name(column.name)} / 100", "it is in percent")}
        return Model(column.title, keys | {"score": Choice(name)}, [column], derived)

    def _kind(self) -> Choice:
        score, said, name = self.score, self.said, quote(self.score.name)
        if told := self.search.setting("score-type", score.name, _TYPES if said else _TYPES[:-1]):
            return Choice(told)
        if score.title.has(names.LOGIT):
            text = f"{name} is named as a logit, but lies between 0 and 1. Which is it"
            if score.is_share:
                return self._ask("score-type", text, _TYPES[:2])
            return Choice("logit", "by its name")
        plain = "probability" if score.is_share else "rank"
        if said:
            labels = quote(said.column.name)
            if self._rises is None and score.is_confidence_in(said.column):
                return Choice("confidence", f"it is high for both values of {labels}")
            # Where positives are rare, the confidence in them may be the lower on every row.
            is_falling = self._rises is False and score.is_share
            if score.may_be_confidence or (
                is_falling and evidence.is_confidence_in(score.numbers, said.column)
            ):
                text = f"Does {name} speak for one class, or is it the confidence in {labels}"
                return self._ask("score-type", text, (plain, "confidence"))
        elif score.may_be_confidence:
            text = (
                f"{name} may be a confidence, which says nothing without the predicted labels "
                "(--prediction). If it speaks for one class, what is it"
            )
            return self._ask("score-type", text, [plain])
        why = None if score.is_share else "it is no probability, so it has no default threshold"
        return Choice(plain, why)

    def _direction(self, kind: str) -> Choice:
        title, sides, rises = self.score.title, self.sides, self._rises
        if told := self.search.setting("higher-is", self.score.name, _SIDES):
            return Choice(told)
        named = sides.named_by(title)
        if rises is not None and named in (None, rises):
            return Choice(_SIDES[not rises], "the predicted label is positive where it is low")
        if rises is None and named is not None:
            return Choice(_SIDES[not named], "it is named for the other label")
        is_denied = title.has(NOT, "neg|negative|false") or Name(sides.spellings[0]).has(NO)
        is_denied = is_denied or title.words[-1:] == Name(sides.negative).words
        is_usual = kind != "rank" or (title.is_output and not title.has("function"))
        if rises is None and is_usual and not is_denied and self._is_for_positive():
            return Choice("positive")
        name, yes, no = map(quote, (self.score.name, *sides.spellings))
        text = f"Does a higher {name} point to {yes} (positive) or to {no} (negative)"
        return self._ask("higher-is", text, _SIDES)

    def _is_for_positive(self) -> bool:
        """Tools give the probability of the label that sorts last, unless a name says otherwise."""
        search, score, sides = self.search, self.score, self.sides
        own, truths = ({w[:_STEM] for w in each.title.subject} for each in (score, search.truth))
        others = (c for c in search.columns if c.is_continuous and c not in score.columns)
        # As in `p_old` beside `p_new`, or in a file of that name.
        names_a_model = len(search.sample.files) > 1 or any(c.title.is_output for c in others)
        if own and truths and own.isdisjoint(truths) and not names_a_model:
            return False  # `p_good` beside `default`
        order = [key for key in search.truth.spellings if key in (sides.positive, sides.negative)]
        return order[0] != sides.positive or len(order) == 1 or sides.negative == "0"

    def _of_pair(self, family: Family) -> Model:
        search, sides, is_second = self.search, self.sides, self._rises
        if is_second is None and sides.are_flags and not family.is_list:
            is_second = is_second_affirmed(family.parts, search.truth)
        labels = sides.spellings[::-1] if is_second else sides.spellings
        shown = {} if is_second is None else dict(zip(family.parts, labels, strict=True))
        are_probabilities = family.sums_to_one and not family.is_list
        try:
            order, why = class_order.order_of(search, family, shown)
        except Question:
            if not are_probabilities:
                raise
            text = f"These sum to 1. Which is the probability of {quote(sides.spellings[0])}"
            raise search.ask("score", text, family.columns) from None
        if why and is_second is not None and not family.classes(search.truth):
            why = self._cut or "by their names"
        if not are_probabilities:
            return class_order.scoring(family, order, why, self._kind_of_pair(family))
        column = family.columns[[label_key(label) for label in order].index(sides.positive)]
        other = next(each for each in family.columns if each is not column)
        sign = self._cut or "it is named for the positive label"
        why = why and f"it sums to 1 with {quote(other.name)}, and {sign}"
        return Model(family.title, {"score": Choice(column.name, why)}, [column, other])

    def _kind_of_pair(self, family: Family) -> Choice | None:
        if told := self.search.setting("score-type", family.written, _TYPES[:-1]):
            return Choice(told)
        if family.is_logit:
            return Choice("logit", "by name, or as logarithms of probabilities")
        text = f"The two scores of {quote(family.written)} do not sum to 1. What are they"
        return None if family.sums_to_one else self._ask("score-type", text, _TYPES[1:3])
