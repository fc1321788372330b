"""Which of the truth's labels a model's codes, columns or places in a list stand for."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from metricgate.config.class_files import read_classes
from metricgate.core.errors import ConfigError
from metricgate.core.wording import listed, quote, shown
from metricgate.sources.column_uses import CLASS, classes_in
from metricgate.starter.columns import Candidate, label_key
from metricgate.starter.guesses import Choice, Question
from metricgate.tasks.shared.guessing import evidence
from metricgate.tasks.shared.guessing.families import Family, lists_among
from metricgate.tasks.shared.guessing.outputs import Model, Search

_RANKED = (
    "so a place in the list of scores stands for no one class. Save each row's scores by label, as"
    ' in {"cat": 0.9, "dog": 0.1}, or judge the predicted labels alone with --score none.'
)


def told_families(search: Search) -> list[Family]:
    """Those that --score names by a pattern or as a column of lists."""
    numbers = {column.name: column for column in search.columns if column.is_number}
    found = lists_among(search.told("score") or [])
    for pattern in search.sample.given.get("score", ()):
        members = classes_in(pattern, list(numbers)) if CLASS in pattern else {}
        if len(members) > 1:
            found.append(Family(pattern, {part: numbers[name] for name, part in members.items()}))
    return found


def items_in(text: str) -> list[str]:
    """What --classes lists."""
    items = [item.strip() for item in next(csv.reader([text], skipinitialspace=True), [])]
    if len(items) == 1 and text.endswith(".txt") and Path(text).is_file():
        items = read_classes(Path(text), text)
    return list(filter(None, items))


def told_labels(search: Search, parts: Sequence[str]) -> list[str] | None:
    """The label of each part, by --classes: pairs, or an order if the parts are positions."""
    if (text := search.sample.told("classes")) is None:
        return None
    items = items_in(text)
    by_part = dict(item.partition("=")[::2] for item in items)
    if not by_part.keys() >= set(parts):
        by_part = {str(position): item for position, item in enumerate(items)}
    if lacking := [part for part in parts if part not in by_part]:
        raise ConfigError(
            f"--classes has no label for {shown(lacking)}. Write it as {_form(parts)}."
        )
    spellings = search.truth.spellings
    labels = [spellings.get(label_key(by_part[part]), by_part[part]) for part in parts]
    if len(set(labels)) < len(labels) or not set(labels) & set(spellings.values()):
        truths = shown(spellings.values())
        raise ConfigError(f"--classes must give each class once, in the truth's words: {truths}.")
    return labels


def _form(parts: Sequence[str]) -> str:
    if list(parts) == list(map(str, range(len(parts)))):
        return f"the {len(parts)} labels in that order, A,B,..., or a .txt file with one a line"
    return ",".join(f"{part}=LABEL" for part in parts[:12]) + ",..." * (len(parts) > 12)


def _real_spellings(truth: Candidate) -> list[str]:
    return [label for key, label in truth.spellings.items() if key in evidence.real_labels(truth)]


def ask_labels(search: Search, parts: Sequence[str], what: str) -> Question:
    labels = _real_spellings(search.truth)
    text = f"Which label ({listed(labels)}) does {what}{search.where} stand for?"
    if len(parts) == len(labels) == 2 and not any("," in each for each in [*parts, *labels]):
        orders = (zip(parts, each, strict=True) for each in (labels, labels[::-1]))
        return Question("classes", text, [",".join(map("=".join, each)) for each in orders])
    return Question("classes", text, form=_form(parts))


def labels_of_highest(family: Family, said: Candidate) -> dict[str, str] | None:
    """For each part that is ever the highest, the predicted label there. None if they differ."""
    table = family.table
    is_clear = (table == table.max(axis=1, keepdims=True)).sum(axis=1) == 1
    rows = pl.DataFrame({"part": np.take(family.parts, table.argmax(axis=1)), "label": said.text})
    counts = rows.filter(is_clear).drop_nulls().group_by("part", "label").len().sort("len", "label")
    usual = counts.unique("part", keep="last")
    is_followed = int(usual["len"].sum()) >= evidence.NEARLY * int(counts["len"].sum()) > 0
    return (
        dict(usual.drop("len").rows()) if is_followed and usual["label"].is_unique().all() else None
    )


def order_of(
    search: Search, family: Family, shown_by: dict[str, str]
) -> tuple[list[str], str | None]:
    """The class of each score. `shown_by` has those that the predicted labels show."""
    truth, parts, labels = search.truth, family.parts, _real_spellings(search.truth)
    shown_by = {part: truth.spellings.get(label_key(said), said) for part, said in shown_by.items()}

    def agrees(order: list[str]) -> bool:
        pairs = zip(parts, order, strict=True)
        return all(label_key(shown_by.get(part, own)) == label_key(own) for part, own in pairs)

    if named := family.classes(truth):
        is_told = "=" in (search.sample.told("classes") or "")
        if family.is_labelled or (agrees(named) and not is_told):
            return named, "each is named for a class"
    elif family.is_labelled:
        raise ConfigError(
            f"the labels in {quote(family.written)}, {shown(parts)}, are not those of"
            f" {quote(truth.name)}, {shown(labels)}. Save both with the same labels."
        )
    if family.is_list and (beside := _labels_beside(search, family)):
        return beside
    if told := told_labels(search, parts):
        if lacking := set(labels) - set(told):
            raise ConfigError(f"--classes lacks {shown(sorted(lacking))}, which the truth has.")
        return told, None
    if named:
        raise ask_labels(search, parts, f"each of {quote(family.written)}, whatever its name,")
    open_parts = [part for part in parts if part not in shown_by]
    open_labels = [label for label in labels if label not in shown_by.values()]
    if len(open_parts) == len(open_labels) == 1 and shown_by:
        shown_by[open_parts[0]] = open_labels[0]
    if len(shown_by) == len(parts) and set(labels) <= set(shown_by.values()):
        return [shown_by[part] for part in parts], "the highest gives the predicted label"
    keys = set(map(label_key, labels))
    order = [truth.spellings.get(part, part) for part in parts]
    if family.is_list and len(parts) > 2 and _is_sorted(family):
        raise ConfigError(
            f"{quote(family.written)} falls from left to right on each row, {_RANKED}"
        )
    if family.is_list and "0" in keys and keys <= set(parts) and agrees(order):
        return order, "the labels are positions in it"
    each = "each place in" if family.is_list else "each of"
    raise ask_labels(search, parts, f"{each} {quote(family.written)}")


def _is_sorted(family: Family) -> bool:
    has_rows = len(family.table) >= evidence.ROWS_TO_RULE_OUT_CHANCE
    return has_rows and not (np.diff(family.table) > 0).any()


def _labels_beside(search: Search, family: Family) -> tuple[list[str], str] | None:
    """Another list may name the class at each place."""
    for column in (c for c in search.columns if c.values.dtype == pl.List and c.distinct):
        orders = column.values.drop_nulls().unique()
        if column in family.columns or (orders.list.len() != len(family.parts)).any():
            continue
        if not (first := Candidate(orders[0])).is_discrete or not first.is_unique:
            continue
        if not evidence.real_labels(search.truth) <= first.labels:
            continue
        if len(orders) > 1:
            raise ConfigError(f"{quote(column.name)} has the classes in several orders, {_RANKED}")
        order = [
            search.truth.spellings.get(k, t) for k, t in zip(first.keys, first.text, strict=True)
        ]
        return order, f"{quote(column.name)} lists them"
    return None


def scoring(family: Family, order: list[str], why: str | None, score_type: Choice | None) -> Model:
    kind = {"score_type": score_type} if score_type else {}
    if family.is_list:
        keys = {"scores": Choice(family.written, "a list with a score for each class")} | kind
        classes = None if family.is_labelled else Choice(order, why)
        return Model(family.title, keys, family.columns, classes=classes)
    pairs = list(zip(order, (column.name for column in family.columns), strict=True))
    if all(label.isdecimal() for label in order):
        pairs.sort(key=lambda pair: int(pair[0]))
    why = why and why + ", and they sum to 1" * family.sums_to_one
    return Model(family.title, {"scores": Choice(dict(pairs), why)} | kind, family.columns)
