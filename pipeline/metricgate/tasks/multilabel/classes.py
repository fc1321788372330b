"""Settling a multilabel evaluation's classes, and each one's columns and threshold."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Dataset, Evaluation, Model
from metricgate.core.labels import binary_keys, clashes, distinct, fold, spell
from metricgate.core.wording import in_prose, show, shown
from metricgate.sources import Source
from metricgate.sources.cells.conversion import says_no_value
from metricgate.sources.column_uses import CLASS
from metricgate.summaries.counts import MAX_CLASSES, in_order
from metricgate.tasks.shared.class_columns import bind, bind_scores, columns_by_class
from metricgate.tasks.shared.label_lists import SEPARATORS, labels_in
from metricgate.tasks.shared.labels import find_class, label_columns
from metricgate.tasks.shared.markers import is_marker
from metricgate.tasks.shared.positions import doubt_about_positions

_BATCH_ROWS = 250_000


def settle(evaluation: Evaluation, dataset: Dataset, source: Source) -> Evaluation:
    patterns = {
        written: columns_by_class(written, evaluation, source)
        for written in label_columns(evaluation)
        if CLASS in written
    }
    # A class that only some columns have would silently drop out of every average.
    whole = not evaluation.classes
    first = tuple(next(iter(patterns.values()), ()))
    scored = bind_scores(evaluation, source, whole=whole, classes=first)
    classes, unheard_of = (
        (scored.classes, 0) if scored.classes else _classes_in_cells(evaluation, source)
    )
    if "positions_in" in scored.settings:
        labels = pl.concat(_labels_in_cells(evaluation, source)[0].values())
        if doubt := doubt_about_positions(scored, labels):
            raise DataError(f"{source.label}: {doubt}")
    if whole and patterns:
        _refuse_second_family(next(iter(patterns)), classes, source)
    flags = {
        written: bind(columns, classes, f"{source.label}: the columns {written}", whole=whole)
        for written, columns in patterns.items()
    }
    return replace(
        scored,
        classes=classes,
        models=tuple(_with_thresholds(model, classes, evaluation) for model in scored.models),
        settings={**evaluation.settings, "flags": flags, "only_predicted": unheard_of},
    )


def _refuse_second_family(pattern: str, classes: tuple[str, ...], source: Source) -> None:
    """`y_{class}` also finds y_pred_cat and y_pred_dog, which are no classes."""
    shortest, names = min(classes, key=len), set(classes)
    for prefix in sorted(name.removesuffix(shortest) for name in names if name.endswith(shortest)):
        twins = sorted(prefix + name for name in names if prefix + name in names)
        others = [name for name in names if not any(name.endswith(t[len(prefix) :]) for t in twins)]
        if prefix and not prefix[-1].isalnum() and len(twins) > 1 and not others:
            raise DataError(
                f"{source.label}: {show(pattern)} also finds the classes {shown(twins)}, which "
                'look like a second set of columns. List the real ones under "classes".'
            )


def _with_thresholds(model: Model, classes: tuple[str, ...], evaluation: Evaluation) -> Model:
    written = model.settings.get("thresholds")
    if written is None:
        return model
    names = find_class(classes, pl.Series(list(written), dtype=pl.String))
    if sorted(names.drop_nulls()) != sorted(classes) or names.has_nulls():
        odd = [name for name, found in zip(written, names, strict=True) if found is None]
        lacking = [name for name in classes if name not in set(names)]
        raise DataError(
            f"{evaluation.name}: threshold must give one number for each class."
            + (f" It has none for {shown(lacking)}." if lacking else "")
            + (f" There is no class {shown(odd, 'or')}." if odd else "")
        )
    thresholds = dict(zip(names, written.values(), strict=True))
    return replace(model, settings={**model.settings, "thresholds": thresholds})


def _labels_in_cells(
    evaluation: Evaluation, source: Source
) -> tuple[dict[str, pl.Series], str | None]:
    """Each column's labels, and a cell that is no list. `classes` spares this pass."""
    seen = dict.fromkeys(label_columns(evaluation), pl.Series(dtype=pl.String))
    unreadable = None
    for batch in (batch for part in source.parts() for batch in part.batches(_BATCH_ROWS)):
        for column in seen:
            cells = batch[column]
            if cells.dtype == pl.String:  # the same sets recur, and splitting is slow
                cells = cells.unique(maintain_order=True)
            found = labels_in(cells, evaluation.settings["separator"])
            seen[column] = pl.concat([seen[column], spell(distinct(found.labels))]).unique()
            if found.unreadable.count() and not unreadable:
                unreadable = f"{column} has {show(found.unreadable.drop_nulls()[0])}"
            if len(seen[column]) > MAX_CLASSES:
                raise DataError(
                    f"{source.label}: {column} has more than {MAX_CLASSES:,} classes, which is the "
                    "limit. Does it hold scores or ids?"
                )
    return {column: labels.drop_nulls() for column, labels in seen.items()}, unreadable


def _classes_in_cells(evaluation: Evaluation, source: Source) -> tuple[tuple[str, ...], int]:
    """The classes, and how many of them no row has."""
    seen, unreadable = _labels_in_cells(evaluation, source)
    labels = pl.concat(seen.values()).unique()
    if len(labels) > MAX_CLASSES:
        raise DataError(
            f"{source.label}: {in_prose(seen)} have {len(labels):,} classes between them, and the "
            f"limit is {MAX_CLASSES:,}. Do they hold ids?"
        )
    if unreadable and any(map(pl.Series.is_empty, seen.values())):
        raise DataError(f"{source.label}: {unreadable}, which is no list. {NEEDS_SEPARATOR}")
    if doubts := list(_doubts(seen, labels.sort())):
        mend = f'To count them as they are, list all classes under "classes" in {evaluation.name}.'
        raise DataError(f"{source.label}: {doubts[0]} {mend}")
    return in_order(labels), len(labels) - len(seen[evaluation.truth])


NEEDS_SEPARATOR = 'If the labels are joined by a sign such as "|", set "separator" to it.'


def _doubts(seen: dict[str, pl.Series], labels: pl.Series) -> Iterator[str]:
    """Without declared classes, every spelling becomes one. Say where that cannot be meant."""
    if labels.is_empty():
        yield "no row has a label."
    elif binary_keys(labels).is_in(["0", "1"]).all():
        yield (
            f"the only labels are {shown(labels)}. A cell must name its classes, and not hold a "
            'flag for each: give flags a column each, as in "y_{class}".'
        )
    if len(odd := labels.filter(labels.str.contains(r"^\[[^\]]*$|^[^\[]*\]$|^\[\]$"))):
        yield f'{show(odd[0])} is part of a written list. Those need no "separator".'
    for sign in SEPARATORS:
        joined = labels.filter(labels.str.contains(sign, literal=True))
        known = pl.element().str.strip_chars().is_in(labels.implode())
        if len(odd := joined.filter(joined.str.split(sign).list.eval(known).list.any())):
            yield f'{show(odd[0])} looks like several labels. Should "separator" be {show(sign)}?'
    # Lists of numbers are often padded with -1 or -100, and 99 is more likely a class.
    is_mark = says_no_value(labels) | is_marker(labels) & ~labels.str.contains(r"^\d")
    if len(odd := labels.filter(is_mark)):
        yield f"{show(odd[0])} may stand for no label. If so, leave it out of the cells."
    for clash in clashes(labels, fold):
        yield f"the labels {shown(clash)} differ only in case."
    truth, *others = seen
    for column in others:
        if len(seen[column]) and not seen[column].is_in(seen[truth].implode()).any():
            both = f"{shown(seen[column].sort().head(6))} against "
            both += shown(seen[truth].sort().head(6)) if len(seen[truth]) else "none"
            yield f"{column} and {truth} have no label in common: {both}."
