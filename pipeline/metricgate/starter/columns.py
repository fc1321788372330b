"""What a column's name and values say about the part that it plays."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from metricgate.core.labels import binary_key, binary_keys

# Matched against whole words of the name, in lower case and joined by "_".
_ROLES = {
    "truth": "truth|true|actual|obs|observed|outcome|target|label|gold|class|^y$",
    "prediction": "pred|preds|predicted|predictions?|fitted|y_?hat|estimate|forecast|decision",
    "cluster": "clusters?|kmeans|dbscan",
    "score": "scores?|p|prob|proba|probability|logits?|risk|confidence",
    "logit": "logits?|log_odds",
    "weight": "weights?|exposure",
    "id": "id|uuid|index|row|unnamed|^$",
}


@dataclass(frozen=True)
class Candidate:
    values: pl.Series

    @property
    def name(self) -> str:
        return self.values.name

    @cached_property
    def words(self) -> str:
        parted = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.name)
        return "_".join(re.findall(r"[^\W_]+", parted.casefold()))

    def is_named(self, *roles: str) -> bool:
        return any(re.search(rf"(^|_)({_ROLES[role]})(_|$)", self.words) for role in roles)

    @cached_property
    def spellings(self) -> list[str]:
        """Its different values as text, the most frequent first."""
        return list(self.counts.to_series())

    @cached_property
    def counts(self) -> pl.DataFrame:
        text = self.values.drop_nulls().cast(pl.String).rename("text")
        return text.value_counts().sort("count", "text", descending=[True, False])

    @cached_property
    def distinct(self) -> int:
        return self.values.drop_nulls().n_unique()

    @cached_property
    def labels(self) -> frozenset[str]:
        return frozenset(binary_keys(pl.Series(self.spellings, dtype=pl.String)).fill_null(""))

    @property
    def is_number(self) -> bool:
        return self.values.dtype.is_numeric()

    @cached_property
    def is_continuous(self) -> bool:
        numbers = self.values.cast(pl.Float64).drop_nans() if self.is_number else None
        return numbers is not None and bool((numbers != numbers.round()).any())

    @cached_property
    def is_share(self) -> bool:
        return self.is_continuous and self.values.drop_nans().is_between(0, 1).all()


def as_label(text: str) -> str:
    return binary_key(text) or ""
