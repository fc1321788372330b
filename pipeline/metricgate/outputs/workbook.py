"""Runs as a workbook to send on: the verdict, a sheet for each rule, the values and the record."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import polars as pl

from metricgate import __version__
from metricgate.core.tables import OVERALL, Run
from metricgate.core.wording import counted
from metricgate.outputs.differences import UNTESTED
from metricgate.outputs.no_run import NoRun
from metricgate.outputs.ordering import RUN_STATUSES, STATUS
from metricgate.outputs.summary import title
from metricgate.outputs.text import contact
from metricgate.outputs.verdict import HEADLINES, headline, verdict
from metricgate.outputs.workbook_rows import LINK
from metricgate.outputs.workbook_sheets import Sheet, draw

MOST_RULE_SHEETS = 100  # the other rules share one
MOST_VALUES = 200_000  # on a sheet. More would make the file too large to send

_MARK = "Written by metricgate"
_COUNTS = {"fail": "Failed", "warn": "Warned", "waived": "Waived", "skip": "Skipped"}
_RULE = ["Config", "Evaluation", "Rule", "_guard"]
_ALL_CHECKS = '"metricgate show --csv --table checks" prints every check.'
_ALL_VALUES = '"metricgate show --csv" prints every value.'

Result = Run | NoRun


def is_ours(path: Path) -> bool:
    """Whether this is a workbook that `to_workbook` made, even if it has been saved again since."""
    try:
        with ZipFile(path) as book, book.open("docProps/custom.xml") as properties:
            return _MARK.encode() in properties.read(1 << 16)
    except (BadZipFile, KeyError):
        return False


def to_workbook(results: Sequence[tuple[str, Result]], strict: bool = False) -> bytes:
    """Each result has its config's path."""
    wished = [each.record["name"] if isinstance(each, Run) else path for path, each in results]
    uses = Counter(wished)
    named = [
        (name if uses[name] == 1 else path, each)
        for name, (path, each) in zip(wished, results, strict=True)
    ]
    runs = [(name, each) for name, each in named if isinstance(each, Run)]
    findings = [_notes(named, "error")]
    details: list[Sheet] = []
    if runs:
        from metricgate.outputs import workbook_tables as tables

        def stacked(rows_of: Callable[[Run], pl.DataFrame]) -> pl.DataFrame:
            return pl.concat(
                rows_of(run).select(pl.lit(name).alias("Config"), pl.all()) for name, run in runs
            )

        checks = stacked(tables.check_rows)
        rules = _rules(checks, first_sheet=1 + (len(named) > 1))
        findings += [_rule_rows(rules), _notes(runs, "note")]
        details += _check_sheets(checks, rules, len(named) > 1)
        details += _value_sheets(stacked(tables.value_rows))
        details += _record_sheets(stacked(tables.provenance_rows), stacked(tables.input_rows))
    listed = _finding_rows(findings)
    front = _verdict_sheets(named, listed, strict)
    sheets = [_tidied(each, is_of_one=len(named) == 1) for each in (*front, *details)]
    return draw(sheets, {_MARK: __version__})


def _verdict_sheets(
    named: Sequence[tuple[str, Result]], findings: pl.DataFrame, strict: bool
) -> list[Sheet]:
    rows = []
    for name, each in named:
        status, text, detail = "error", each.lines[0] if isinstance(each, NoRun) else "", None
        if isinstance(each, Run):
            status, text = verdict(each, strict)
            text = _capital(text.removeprefix(f"{each.record['name']}: "))
            detail = _capital(title(each).detail)
        rows.append({"Status": status, "Config": name, "Finding": text, "Run": detail})
    configs = pl.DataFrame(rows, dict.fromkeys(rows[0], pl.String))
    configs = configs.sort(pl.col("Status").cast(pl.Enum(RUN_STATUSES)), maintain_order=True)
    status, name, text, detail = configs.row(0)
    said = headline(status, any(isinstance(x, Run) and x.record["waivers"] for _, x in named))
    if len(named) == 1:
        lines = [text, detail] if detail else []
        return [Sheet("Verdict", f"{said}: {name}", lines, findings, status)]
    counts = configs.group_by("Status", maintain_order=True).len().iter_rows()
    tally = ", ".join(f"{HEADLINES[each].lower()}: {count:,}" for each, count in counts)
    heading = f"{counted(len(named), 'config')}, worst first"
    return [
        Sheet(
            "Verdict",
            "Incomplete" if status == "error" else said,
            [f"{heading}. {_capital(tally)}."],
            configs,
            status,
        ),
        Sheet("Rules", "Every config's rules", ["Worst first."], findings),
    ]


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _notes(named: Sequence[tuple[str, Result]], status: str) -> pl.DataFrame:
    """The errors, or else the notes on the data."""

    def lines(each: Result) -> Iterator[str]:
        if isinstance(each, NoRun):
            yield from each.lines
        elif status == "error":
            yield from NoRun("", each.record["errors"] or ()).lines
        else:
            yield from each.record["warnings"] or ()

    rows = [(status, name, line) for name, each in named for line in lines(each)]
    return pl.DataFrame(
        rows, dict.fromkeys(("Status", "Config", "Finding"), pl.String), orient="row"
    )


def _rules(checks: pl.DataFrame, first_sheet: int) -> pl.DataFrame:
    """Each rule with its worst check, worst first, and the position of the sheet that it is on."""
    status, is_guard = pl.col("Status"), pl.col("_guard")
    subject = pl.concat_str(
        "Model", pl.col("Slice").replace(OVERALL, None), separator=", ", ignore_nulls=True
    ).replace("", None)
    rules = (
        # A rule that skips some checks and passes the others has passed.
        checks.sort(status == "skip", maintain_order=True)
        .with_columns(Finding=pl.concat_str(subject, "Finding", separator=": ", ignore_nulls=True))
        .group_by(_RULE, maintain_order=True)
        .agg(
            pl.col("Status", "Finding", "_owner", "_runbook").first(),
            Checks=pl.len(),
            **{header: (status == each).sum() for each, header in _COUNTS.items()},
        )
        .sort(status.cast(STATUS), is_guard, maintain_order=True)
    )
    own = ((~is_guard).cum_sum().cast(pl.Int64) - 1).clip(upper_bound=MOST_RULE_SHEETS)
    sheet = pl.when(is_guard).then(own.max() + 1).otherwise(own)
    return rules.with_columns((first_sheet + sheet).alias(LINK))


def _rule_rows(rules: pl.DataFrame) -> pl.DataFrame:
    """Guards that pass are only counted."""
    is_quiet = pl.col("_guard") & (pl.col("Status") == "pass")
    quiet = rules.filter(is_quiet).group_by("Config", "Status", LINK, maintain_order=True)
    counts = pl.col(_COUNTS.values())
    rows = pl.concat(
        [
            rules.filter(~is_quiet),
            quiet.agg(pl.col("Checks").sum(), counts.sum(), Rule=pl.lit("Built-in guards")),
        ],
        how="diagonal",
    )
    return rows.with_columns(pl.when(counts.sum() > 0).then(counts)).rename(
        {"_owner": "Owner", "_runbook": "Runbook"}
    )


def _finding_rows(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat(parts, how="diagonal")
    order = ["Status", *_RULE, "Checks", *_COUNTS.values(), "Finding", "Owner", "Runbook", LINK]
    return rows.select(name for name in order if name in rows)


def _check_sheets(checks: pl.DataFrame, rules: pl.DataFrame, of_several: bool) -> Iterator[Sheet]:
    placed = checks.join(
        rules.select(*_RULE, LINK), _RULE, nulls_equal=True, maintain_order="left"
    ).sort(pl.col("Status").cast(STATUS), maintain_order=True)
    by_sheet = placed.partition_by(LINK, as_dict=True, include_key=False)
    has_evaluations = rules["Evaluation"].drop_nulls().n_unique() > 1
    for own in rules.sort(LINK, maintain_order=True).partition_by(LINK):
        rule = own.row(0, named=True)
        rows = by_sheet[rule[LINK],]
        counts = rows.group_by("Status", maintain_order=True).len().iter_rows()
        tally = ", ".join(f"{n:,} {_COUNTS.get(each, 'passed').lower()}" for each, n in counts)
        lines = [f"{counted(rows.height, 'check')}, worst first: {tally}."]
        if rule["_guard"] or own.height > 1:
            name = heading = "Built-in guards" if rule["_guard"] else "Other rules"
        else:
            name, rows = rule["Rule"], rows.drop("Config", "Evaluation", "Rule")
            places = rule["Config"] * of_several, rule["Evaluation"] if has_evaluations else ""
            heading = ": ".join(dict.fromkeys(filter(None, [*places, name])))
            lines += filter(None, ["    ".join(contact(rule["_owner"], rule["_runbook"]))])
        yield Sheet(name, heading, lines, rows, rule["Status"], rest=_ALL_CHECKS)


def _value_sheets(values: pl.DataFrame) -> Iterator[Sheet]:
    is_overall = pl.col("Slice") == OVERALL
    for name, heading, rows in (
        ("Metrics", "Metrics over all rows", values.filter(is_overall).drop("Slice")),
        ("Slices", "Metrics by slice", values.filter(~is_overall)),
    ):
        if rows.height:
            yield Sheet(name, heading, [], rows, None, "Note", MOST_VALUES, _ALL_VALUES)


def _record_sheets(facts: pl.DataFrame, inputs: pl.DataFrame) -> Iterator[Sheet]:
    proof = '"metricgate verify" computes a stored run again from this record.'
    yield Sheet("Provenance", "Provenance", [proof], facts, prose="Record", is_table=False)
    if inputs.height:
        yield Sheet("Inputs", "The data that was read", [], inputs, prose="SHA-256")


def _tidied(sheet: Sheet, is_of_one: bool) -> Sheet:
    """Without columns that say nothing, and with the level of any intervals."""
    rows = sheet.rows
    idle = [name for name in rows.columns if rows[name].null_count() == rows.height > 0]
    idle += ["Config"] * is_of_one
    if "Evaluation" in rows and rows["Evaluation"].drop_nulls().n_unique() < 2:
        idle += ["Evaluation"] * is_of_one
    rows = rows.select(pl.col("^Status$"), pl.exclude("Status")).drop(
        (n for n in idle if f"_{n}" not in rows), strict=False
    )
    lines = list(sheet.lines)
    if "Change" in rows:
        lines.append("Change is from the baseline or the earlier run that a check compares with.")
    if "Low" in rows:
        levels = sheet.rows.drop_nulls(["Low", "_level"])["_level"].unique().sort()
        level = " or ".join(f"{each * 100:g}%" for each in levels)
        lines.append(f"Low and High are the ends of each value's {level}".rstrip() + " interval.")
    if "Effect" in rows and rows["Effect"].str.starts_with("looks").any():
        lines.append(UNTESTED)
    return sheet._replace(rows=rows, lines=lines)
