"""The values that slices by quantiles lie between, as a reader sees them."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from metricgate.core.wording import in_prose

Row = Mapping[str, Any]

_FEWEST_DIGITS, _MOST_DIGITS = 4, 17


def cut_columns(evaluation: Row) -> list[str]:
    return list(dict.fromkeys(each["column"] for each in _cuts(evaluation)))


def ranges(metrics: pl.DataFrame, names: Sequence[str], evaluation: Row) -> dict[str, str]:
    """For each of these slices, the range of its quantiles. It is empty for other slices."""
    texts = dict.fromkeys(names, "")
    known: dict[tuple[str, str], str] = {}
    for column in cut_columns(evaluation):
        own = [each for each in _cuts(evaluation) if each["column"] == column]
        edges = ["-inf", *_told_apart([each["up_to"] for each in own])[:-1], "inf"]
        for at, each in enumerate(own):
            closing = ")" if each is own[-1] else "]"
            known[column, each["slice_value"]] = f"({edges[at]}, {edges[at + 1]}{closing}"
    if known:
        slices = metrics.filter(pl.col("slice").is_in(names)).unique("slice")
        for name, keys, values in slices.select("slice", "slice_keys", "slice_values").rows():
            texts[name] = ", ".join(filter(None, map(known.get, zip(keys, values, strict=True))))
    return texts


def notes_on_ties(evaluation: Row) -> list[str]:
    tied = dict.fromkeys(each["column"] for each in _cuts(evaluation) if "-" in each["slice_value"])
    if not tied:
        return []
    return [
        f"Equal values are never split, so some quantiles of {in_prose(list(tied))} are joined."
    ]


def _cuts(evaluation: Row) -> Sequence[Row]:
    return evaluation.get("cuts") or ()


def _told_apart(cuts: Sequence[float]) -> list[str]:
    """With all whole digits, and as few others as keep the cuts distinct."""
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS + 1):
        texts = [
            f"{cut:.0f}" if 10 ** (digits - 1) <= abs(cut) < 1e16 else f"{cut:.{digits}g}"
            for cut in cuts
        ]
        if len(set(texts)) == len(texts):
            break
    return texts
