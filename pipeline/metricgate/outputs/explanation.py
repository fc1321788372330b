"""What `explain` found, in words and as JSON."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from metricgate.core.tables import OVERALL
from metricgate.core.wording import in_prose, listed, percent, plural
from metricgate.explain import Explanation
from metricgate.metrics.calls import direction
from metricgate.outputs.blocks import Block, Column, Heading, Paragraph, Table
from metricgate.outputs.differences import effect
from metricgate.outputs.export import to_json
from metricgate.outputs.text import change_between, is_count, moment, number, signed
from metricgate.segments.comparison import EMPTIED
from metricgate.segments.split import Split

_MOST_COLUMNS, _MOST_SLICES = 10, 8
_PARTS = (
    "Mix is the part of the change that comes from a column's values having become more or less "
    "common. Within is the rest, which that column does not explain."
)


def explanation_json(found: Explanation) -> str:
    question = found.question
    columns = [
        {
            "column": name,
            "mix": each.mix,
            "within": each.within,
            "slices": each.slices.select("slice", "before", "after", "rows").to_dicts(),
        }
        for name, each in _in_order(found)
    ]
    return to_json(
        {
            "evaluation": question.evaluation.name,
            "model": question.after.model,
            "slice": question.slice,
            "metric": str(question.metric),
            "version": question.after.run.version,
            "against": "baseline" if question.is_paired else question.before.run.version,
            **vars(found.change),
            "cause": found.cause,
            "summary": " ".join(_summary(found)),
            "columns": columns,
            "segments": found.segments,
            "from_rows": found.is_from_rows,
            "left_out": dict(found.left_out),
            "notes": list(found.notes),
        }
    )


def explanation_page(found: Explanation) -> Iterator[Block]:
    question, change = found.question, found.change
    metric, where = (
        str(question.metric),
        "" if question.slice == OVERALL else f" in {question.slice}",
    )
    size = change_between(change.before, change.after)
    verb = "rose" if size > 0 else "fell" if size else "went"
    yield Heading(f"{metric}{where} {_moved(found, change.before, change.after, verb)}", level=1)
    yield Paragraph(_compared(found))
    yield Paragraph(" ".join(_summary(found)))
    if found.segments.height:
        yield _segments_table(found)
    splits = _in_order(found)
    if exact := [(name, each) for name, each in splits if each.is_exact]:
        yield _columns_table(found, exact)
    if rest := [(name, each) for name, each in splits if not each.is_exact]:
        yield _slices_table(found, rest)
    reasons = defaultdict(list)
    for name, reason in found.left_out.items():
        reasons[reason].append(name)
    if reasons:
        said = "; ".join(f"{listed(names, 5)} ({reason})" for reason, names in reasons.items())
        yield Paragraph(f"Not searched: {said}. Choose columns with --columns.")
    if found.notes:
        yield Paragraph(" ".join(found.notes))


def _moved(found: Explanation, before: float, after: float, verb: str = "went") -> str:
    metric = str(found.question.metric)
    return _from_to(found, number(before, metric, after), number(after, metric, before), verb)


def _from_to(found: Explanation, before: str, after: str, verb: str = "went") -> str:
    """Of two models in one run, neither came first."""
    if not found.question.is_paired:
        return f"{verb} from {before} to {after}"
    baseline, model = _sides(found)
    return f"is {after} for {model}, and {before} for {baseline}"


def _sides(found: Explanation) -> tuple[str, str]:
    question = found.question
    return (
        (question.before.model, question.after.model) if question.is_paired else ("before", "after")
    )


def _compared(found: Explanation) -> str:
    question = found.question
    before, after = (
        f"version {each.run.version} ({moment(each.run.record['as_of'])})"
        for each in (question.before, question.after)
    )
    whose = question.evaluation.name
    if question.is_paired:
        said = f"{whose}, {after}: {question.after.model} against {question.before.model}."
    else:
        whose += f", {question.after.model}" * (len(question.evaluation.models) > 1)
        said = f"{whose}: {after} against {before}."
    return said + (f' The rule is "{question.rule}".' if question.rule else "")


def _in_order(found: Explanation) -> list[tuple[str, Split]]:
    return sorted(found.columns.items(), key=lambda each: -abs(each[1].mix or 0))


def _rows(found: Explanation) -> str:
    return plural(found.question.evaluation.task.row_noun)


def _summary(found: Explanation) -> Iterator[str]:
    rows, is_paired = _rows(found), found.question.is_paired
    yield {
        "none": "As a whole, it is no worse.",
        "chance": f"A change of this size can come by chance alone, on so many {rows}.",
        "mix": f"The {rows} changed, not the model: it does about as well as before on each kind.",
        "both": f"The {rows} changed, and the model also got worse on the same kinds of {rows}.",
        "model": f"The model is worse on the same {rows}."
        if is_paired
        else f"The model got worse on the same kinds of {rows}.",
        "unknown": "Whether that is more than chance cannot be told here."
        if is_paired
        else f"Whether the {rows} changed or the model did cannot be told here.",
    }[found.cause]
    yield from (suspects := list(_suspects(found)))
    if found.cause in ("mix", "both"):
        yield from _shifts(found)
    for name, before, after, _, part in found.segments.head(1).rows():
        yield f"Look first at {name}: there it {_moved(found, before, after)}."
        if part and part > 0:
            yield f"That is {'all' if part >= 1 else percent(part)} of the change."
    if found.cause == "model" and found.segments.is_empty() and found.columns and not suspects:
        yield (
            f"No part of the data stands out, so look for a cause that touches all {rows}, such as "
            "a new model or input."
        )


def _suspects(found: Explanation) -> Iterator[str]:
    """What else has changed, that no search of the rows could show."""
    before, after = found.question.thresholds
    if before is not None and after is not None and before != after:
        yield f"The threshold {_from_to(found, f'{before:g}', f'{after:g}')}."
    if emptied := [name for name, reason in found.left_out.items() if reason == EMPTIED]:
        yield f"Most cells of {in_prose(emptied)} are empty now, and none were before."


def _shifts(found: Explanation) -> Iterator[str]:
    metric, rows = str(found.question.metric), _rows(found)
    splits = sorted(
        (found.columns[name] for name in found.shifted), key=lambda each: -each.mix_share
    )
    if sizes := found.sizes:
        yield f"The number of {rows} went from {sizes.before:,} to {sizes.after:,}."
    telling = [each for each in splits[:2] if each.mix_share > 0.2 and not sizes]
    for each in telling:
        row = each.shifted().row(0, named=True)
        tense, own = ("is", row["after"]) if row["before"] is None else ("was", row["before"])
        yield (
            f"{row['slice']} went from {percent(row['share_before'])} to "
            f"{percent(row['share_after'])} of the {rows} that count, and its {metric} {tense} "
            f"{number(own, metric)}."
        )
    if found.shifted_class and not telling:
        name, share = found.shifted_class
        yield f"{name} went from {percent(share.before)} to {percent(share.after)} of the {rows}."
    if found.shifted and not (telling or sizes):
        yield f"The mix of {in_prose(found.shifted)} has changed."


def _segments_table(found: Explanation) -> Table:
    metric = str(found.question.metric)
    return Table(
        [
            Column("segment", "text"),
            *map(Column, (*_sides(found), _rows(found), "of the change")),
        ],
        [
            [
                name,
                number(before, metric),
                number(after, metric),
                f"{rows:,}",
                percent(part) if part and part > 0 else "",
            ]
            for name, before, after, rows, part in found.segments.rows()
        ],
        caption=f"Where it {'is' if found.question.is_paired else 'got'} worse"
        + (
            f", confirmed on {_rows(found)} that the search did not see"
            if found.is_from_rows
            else ""
        ),
    ).without_empty_columns()


def _columns_table(found: Explanation, splits: list[tuple[str, Split]]) -> Table:
    # Digits far below the change itself would only be noise.
    size, metric = change_between(found.change.before, found.change.after), found.question.metric
    digits = 2 - math.floor(math.log10(abs(size) or 1))
    if is_count(str(metric)) and float(size).is_integer():
        digits = min(digits, 0)
    rows: list[Sequence[str] | str] = [
        [
            name,
            *(
                f"{round(part or 0, digits) + 0.0:+,.{max(digits, 0)}f}"
                for part in (each.mix, each.within)
            ),
        ]
        for name, each in splits[:_MOST_COLUMNS]
    ]
    if more := len(splits[_MOST_COLUMNS:]):
        rows.append(f"{more:,} more, with less mix")
    return Table(
        [Column("column", "text"), Column("mix"), Column("within")],
        rows,
        caption=f"The change of {signed(size, str(metric))}, by column",
        notes=[_PARTS],
    )


def _slices_table(found: Explanation, splits: list[tuple[str, Split]]) -> Table:
    metric, change = str(found.question.metric), pl.col("after") - pl.col("before")
    slices = pl.concat(
        each.slices.select("slice", "before", "after", "rows", "share_after") for _, each in splits
    )
    columns = [Column("slice", "text"), *map(Column, (*_sides(found), "change"))]
    better = direction(found.question.metric, found.question.evaluation)
    pull = change * pl.col("share_after").sqrt() * (1 if found.change.size < 0 else -1)
    return Table(
        [*columns, Column("", "text"), Column(_rows(found))],
        [
            [
                name,
                number(before, metric),
                number(after, metric),
                signed(change_between(before, after), metric),
                effect(change_between(before, after), better),
                f"{rows:,}",
            ]
            for name, before, after, rows, _ in slices.drop_nulls()
            .sort(pull, "slice")
            .head(_MOST_SLICES)
            .rows()
        ],
        caption="The slices that changed most for their size",
        notes=[
            f"{metric} is no mean of its slices, so its change cannot be split into mix and within."
        ],
    )
