"""The two labels of a binary truth, and which of them a column's name speaks for."""

from typing import NamedTuple

from metricgate.starter.columns import Candidate
from metricgate.starter.names import Name
from metricgate.tasks.shared.guessing import evidence

NOT = "no|not|non"
NO, _YES = f"0|{NOT}|neg|negative|false", "1|yes|pos|positive|true"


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

    @property
    def are_flags(self) -> bool:
        return (self.positive, self.negative) == ("1", "0")

    def named_by(self, name: Name) -> bool | None:
        """True if a name ends or starts with the positive label, and False for the negative one."""
        positive, negative = (self._words_in(name, label) for label in self.spellings)
        if positive == negative:
            return None
        side = positive > negative
        is_denied = name.has(NOT) and not Name(self.spellings[not side]).has(NOT)
        return None if is_denied else side

    def _words_in(self, name: Name, label: str) -> int:
        """How many words the label has, if the name ends or starts with it."""
        words, own = Name(label).words, name.words
        if len(words) > 1 or not any(map(str.isdigit, words)):
            return len(words) * (words in (own[-len(words) :], own[: len(words)]))
        # In `model_1` and `p_0.5` the number is no label, and 1 is no word of -1.
        is_clear = {self.positive, self.negative} == {"0", "1"} and not name.has("model|v|m|column")
        return int(is_clear and own[-1:] == (label,) and not any(map(str.isdigit, own[:-1])))


def is_second_affirmed(parts: list[str], truth: Candidate) -> bool | None:
    """Whether the second of two names says yes and the first no, as `neg` and `pos` do."""
    for is_second, (no, yes) in ((True, parts), (False, parts[::-1])):
        denied, affirmed = Name(no), Name(yes)
        are_words = len(denied.words) == 1 == len(affirmed.words)
        is_of_truth = denied.without(NO) == affirmed.words == truth.title.subject != ()
        if (are_words and denied.has(NO) and affirmed.has(_YES)) or is_of_truth:
            return is_second
    return None
