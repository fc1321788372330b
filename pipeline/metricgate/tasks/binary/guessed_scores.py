"""The columns, and pairs of columns, that may be a binary model's score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from metricgate.core.errors import ConfigError
from metricgate.core.wording import quote
from metricgate.starter import names
from metricgate.starter.columns import Candidate, Numbers
from metricgate.starter.guesses import Question
from metricgate.starter.names import Name
from metricgate.tasks.binary.guessed_sides import is_second_affirmed
from metricgate.tasks.shared.guessing import class_order, evidence, families
from metricgate.tasks.shared.guessing.families import Family
from metricgate.tasks.shared.guessing.outputs import Search, need_numbers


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


def possible_scores(search: Search) -> tuple[list[Score], bool]:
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
        if len(family.parts) != 2 or any(c in p.columns for p in pairs for c in family.columns):
            continue
        has_words = is_second_affirmed(family.parts, search.truth) is not None
        if family.is_list or family.sums_to_one or has_words or _gives_labels(family, columns):
            pairs.append(Score(family))
    if (given := class_order.told_families(search)) or told is not None:
        found = [Score(family, is_told=True) for family in given]
        for column in (each for each in told or () if each.vectors is None):
            need_numbers([column], "score")
            # One of two logits says nothing without the other.
            signed = (Score(f) for f in named if len(f.parts) == 2 and not _are_shares(f))
            whole = [p for p in (*pairs, *signed) if column in p.columns and not p.is_share]
            found.append(replace(whole[0], is_told=True) if whole else Score(column, is_told=True))
        for each in found:
            if isinstance(each.source, Family) and len(each.source.parts) != 2:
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
