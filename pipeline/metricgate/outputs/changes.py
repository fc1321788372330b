"""What `diff` and `verify` found."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from metricgate.audit import Diff, Verification
from metricgate.audit.diff import CHECK_KEYS
from metricgate.core.tables import OVERALL, Run
from metricgate.outputs.blocks import Block, Column, Heading, Item, Paragraph, Table, Verdict
from metricgate.outputs.differences import effect
from metricgate.outputs.export import to_json
from metricgate.outputs.ordering import FINDINGS, MEASURE, STATUS, worst_first
from metricgate.outputs.summary import title
from metricgate.outputs.text import moment, number, signed, waiver_text
from metricgate.outputs.verdict import MOST_NAMES, check_name, models_by_evaluation, named, subject

Row = Mapping[str, Any]

_MOST_ROWS = 20
_OUTCOMES = {
    "reproduced": "the same checks, and the same values to within {tolerance:.0e}.",
    "input_changed": "the data is not what the run read.",
    "input_missing": "the data that the run read is gone.",
    "results_differ": "the same data and config now give other results.",
    "edited": "the stored rows are not those that the run wrote.",
}


def diff_json(diff: Diff) -> str:
    parts = ("data_changed", "config_changed", "tool_changed")
    frames = ("values", "checks", "inputs", "config", "versions")
    sides = {"before": _identify(diff.before), "after": _identify(diff.after)}
    return to_json(sides | {name: getattr(diff, name) for name in (*parts, *frames)})


def verification_json(found: Verification) -> str:
    parts = ("outcome", "reproduced", "tolerance", "problems", "notes", "values", "checks")
    return to_json(_identify(found.run) | {name: getattr(found, name) for name in parts})


def _identify(run: Run) -> dict[str, object]:
    record = run.record
    known = {key: record[key] for key in ("run_id", "name", "version", "as_of", "status")}
    return known | {"waivers": record["waivers"] or []}


def diff_page(diff: Diff, everything: bool) -> Iterator[Block]:
    before, after = diff.before, diff.after
    yield Heading(after.record["name"], f"version {before.version} to {after.version}", level=1)
    yield Table(
        [Column("version"), Column("as of", "text"), Column("status", "status")],
        [[str(run.version), moment(run.record["as_of"]), run.status] for run in (before, after)],
    )
    yield Heading("Data", "changed" if diff.data_changed else "the same")
    yield from _before_and_after(diff.inputs, "path", everything, lambda sha256: sha256[:12])
    yield Heading("Config", "changed" if diff.config_changed else "the same")
    yield from _items(diff.config, _setting, everything)
    yield Heading("Tool", "changed" if diff.tool_changed else "the same")
    yield from _before_and_after(diff.versions, "key", everything)
    values = diff.values.lazy().filter(_is_for_people(diff))
    yield _count("Values", values.select(pl.len()).collect().item())
    yield from _values(values, after, everything)
    yield _count("Checks", diff.checks.height)
    yield from _checks(diff.checks, after, everything)
    yield from _waivers(before, after)


def _count(what: str, moved: int) -> Heading:
    return Heading(what, f"{moved:,} moved" if moved else "the same")


def _is_for_people(diff: Diff) -> pl.Expr:
    """Not the values that only guards need."""
    hidden = {
        each["evaluation"]: each["guard_metrics"] or []
        for run in (diff.before, diff.after)
        for each in run.record["evaluations"] or ()
    }
    return pl.all_horizontal(
        True,
        *(
            ~((pl.col("evaluation") == name) & pl.col("metric").is_in(metrics))
            for name, metrics in hidden.items()
        ),
    )


def _waivers(before: Run, after: Run) -> Iterator[Block]:
    """Also those of both runs: a check that stays waived has not moved, but is still violated."""
    old, new = (list(map(waiver_text, run.record["waivers"] or ())) for run in (before, after))
    if old or new:
        yield Heading("Waivers", "the same" if old == new else "changed")
    for text in dict.fromkeys([*new, *old]):
        yield Item("added" if text not in old else "kept" if text in new else "gone", text)


def verification_page(found: Verification) -> Iterator[Block]:
    yield title(found.run)
    yield from _values(found.values.lazy(), found.run, everything=False, sides=("stored", "now"))
    yield from _checks(found.checks, found.run, everything=False)
    yield from (Item("note", note) for note in found.notes)
    yield from (Item("fail", problem) for problem in found.problems[:_MOST_ROWS])
    if len(found.problems) > _MOST_ROWS:
        yield Paragraph(f"... and {len(found.problems) - _MOST_ROWS:,} more; --json lists them")
    said = _OUTCOMES[found.outcome].format(tolerance=found.tolerance)
    if found.reproduced and found.run.status == "error":
        said = "the run ends in an error again, so it has no values or checks to compare."
    yield Verdict(found.outcome.replace("_", " "), f"{found.run.record['name']}: {said}")


def _before_and_after(
    moved: pl.DataFrame, key: str, everything: bool, shorten: Callable[[str], str] = str
) -> Iterator[Table]:
    def cells(row: Row) -> list[str]:
        sides = (row["before"], row["after"])
        return [row[key] or row["dataset"], *("-" if x is None else shorten(x) for x in sides)]

    columns = [Column(header, "text") for header in (key, "before", "after")]
    shown = moved if everything else moved.head(_MOST_ROWS)
    yield from _table(shown, moved.height, columns, cells, keys=3)


def _values(
    moved: pl.LazyFrame, run: Run, everything: bool, sides: Sequence[str] = ("before", "after")
) -> Iterator[Table]:
    """All rows first; then the slices and classes that got worse, by how far for their size."""
    if not (count := moved.select(pl.len()).collect().item()):
        return
    of_parts = (
        moved.select("metric").unique().collect().filter(pl.col("metric") != MEASURE)["metric"]
    )
    sliced = (pl.col("slice") != OVERALL) | pl.col("metric").is_in(of_parts.implode())
    distance = pl.col("difference").abs() / (pl.col("before").abs() + pl.col("after").abs())
    worst = moved.with_row_index().sort(
        sliced,
        sliced & pl.col("effect").ne_missing("worse"),
        pl.when(sliced).then(-distance),
        "index",
        nulls_last=True,
    )
    ordered = worst.head(count if everything else _MOST_ROWS).collect()
    whose = _namer(run)

    def cells(row: Row) -> list[str]:
        metric, change = row["metric"], row["difference"]
        before, after = number(row["before"], metric), number(row["after"], metric)
        return [
            whose(row),
            metric,
            "-" if row["change"] == "added" else before,
            "-" if row["change"] == "removed" else after,
            "" if change is None else signed(change, metric),
            effect(change, row["better"]),
        ]

    columns = [Column("slice", "text"), Column("metric", "text"), *map(Column, sides)]
    columns += [Column("change"), Column("", "text")]
    yield from _table(ordered, count, columns, cells, keys=2)


def _checks(moved: pl.DataFrame, run: Run, everything: bool) -> Iterator[Block]:
    if moved.is_empty():
        return
    ranks = worst_first(run.checks).select(CHECK_KEYS).with_row_index("at")
    ranks = ranks.unique(CHECK_KEYS, keep="first")
    ordered = moved.join(ranks, CHECK_KEYS, "left", nulls_equal=True, maintain_order="left").sort(
        pl.col("after").cast(STATUS), "at", nulls_last=True, maintain_order=True
    )
    whose = _namer(run)

    def item(row: Row) -> Item:
        was = row["before"] if row["before"] != row["after"] else row["outcome_before"]
        change = "new" if row["change"] == "added" else f"was {was}"
        said = f"{whose(row)}: {row['message']}"
        return Item(row["after"] or "gone", f"{row['rule']} ({change})", [said])

    yield from _items(ordered, item, everything)
    if not everything and len(rest := ordered[_MOST_ROWS:].filter(pl.col("after").is_in(FINDINGS))):
        by_model = rest["model"].n_unique() > 1
        rows = rest.head(MOST_NAMES).iter_rows(named=True)
        names = [check_name(row, by_model) or row["rule"] for row in rows]
        yield Paragraph(f"Among them, failed, warned or waived: {named(names, len(rest))}")


def _setting(row: Row) -> Item:
    """In full, as a table would cut the middle out of a rule."""
    sides = (("was", row["before"]), ("now", row["after"]))
    whole = [f"{word} {text}" for word, text in sides if text is not None]
    return Item(row["change"], row["key"], _changed_items(row["before"], row["after"]) or whole)


def _changed_items(before: str | None, after: str | None) -> list[str]:
    """Of two lists with mappings, such as a standard's rules, the items that the other lacks."""
    try:
        old, new = json.loads(before or ""), json.loads(after or "")
    except ValueError:
        return []
    if not (isinstance(old, list) and isinstance(new, list) and dict in map(type, old + new)):
        return []
    return [
        f"{word} {json.dumps(each, ensure_ascii=False)}"
        for word, own, other in (("lost", old, new), ("gained", new, old))
        for each in own
        if each not in other
    ]


def _items(moved: pl.DataFrame, item: Callable[[Row], Item], everything: bool) -> Iterator[Block]:
    shown = moved if everything else moved.head(_MOST_ROWS)
    yield from map(item, shown.iter_rows(named=True))
    if moved.height > shown.height:
        yield Paragraph(f"... and {moved.height - shown.height:,} more")


def _namer(run: Run) -> Callable[[Row], str]:
    """Names a row by its slice, and by its evaluation and model where the run has several."""
    models = models_by_evaluation(run)

    def name(row: Row) -> str:
        name = row["evaluation"]
        evaluation = None if list(models) == [name] else name
        about = subject(row, several_models=models.get(name) != [row["model"]])
        return ", ".join(filter(None, (evaluation, about))) or OVERALL

    return name


def _table(
    shown: pl.DataFrame,
    total: int,
    columns: Sequence[Column],
    cells: Callable[[Row], list[str]],
    keys: int,
) -> Iterator[Table]:
    if rows := list(map(cells, shown.to_dicts())):
        notes = [f"... and {total - len(rows):,} more"] if total > len(rows) else []
        yield Table(columns, rows, keys, notes=notes).without_empty_columns()
