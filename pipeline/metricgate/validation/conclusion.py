"""The verdict on a dataset once all its batches are checked: accepted, or refused with reasons."""

from dataclasses import dataclass

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.labels import clashes, fold, spell
from metricgate.core.wording import counted, percent, shown
from metricgate.sources import ROW, Source
from metricgate.sources.rows import POSITION_BITS
from metricgate.validation.checker import PARSED, REASON, Checker
from metricgate.validation.findings import Fault, Findings
from metricgate.validation.requirements import FILLED_IN

MOST_FAULTS_TOLD = 50


@dataclass(frozen=True)
class Accepted:
    rows_read: int
    rows_set_aside: int
    warnings: list[str]
    # file, row (counted from 1, without a header), reason, and the cells as text under values
    set_aside: pl.DataFrame
    findings: Findings


def conclude(checker: Checker, source: Source, findings: Findings) -> Accepted:
    """Accept the dataset, or raise a DataError that holds all of its faults."""
    reviews = [r for each in checker.evaluations for r in each.task.checks.review(each, findings)]
    explained = {fault for review in reviews for fault in review.explains}
    barring = [each for each in findings.faults if not each.only_warns and each not in explained]
    bad, read = findings.bad_rows, findings.rows_read
    share = f"{bad:,} of {read:,} rows" + (f" ({percent(bad / read, 2)})" if read else "")

    problems = [
        f"the contract requires the column {name}, which is not there."
        for name in checker.absent_columns
    ]
    problems += [problem for review in reviews for problem in review.problems]
    if not read:
        source.refuse_unmatched()
        problems.append("there are no rows to evaluate.")
    elif (
        problems
        or any(each.is_fatal for each in barring)
        or bad == read
        or bad / read > checker.max_invalid
    ):
        problems += _describe(barring, checker, source, findings)
        if checker.max_invalid and barring and bad / read > checker.max_invalid:
            problems.append(
                f"{share} are bad, and max_invalid allows {100 * checker.max_invalid:g}%."
            )
    if problems:
        raise DataError(*_placed(problems, source))

    set_aside = _set_aside(findings, source)
    warnings = []
    if bad:
        kept = f" The first {set_aside.height:,} are listed." if set_aside.height < bad else ""
        warnings.append(f"{share} {'was' if bad == 1 else 'were'} set aside.{kept}")
    warnings += _describe(list(findings.faults), checker, source, findings)
    warnings += [warning for review in reviews for warning in review.warnings]
    warnings += [
        f"{column} has {shown(clash)}, which differ only in {respect} and are separate slices."
        for column in checker.slice_columns
        for respect, loosen in (("case", fold), ("how they are written", _retyped))
        for clash in clashes(findings.spellings_of(column), loosen)
    ]
    return Accepted(read, bad, _placed(warnings, source), set_aside, findings)


def _retyped(labels: pl.Series) -> pl.Series:
    """Without full-width letters or a closing full stop, and with one spelling for a number."""
    return spell(labels.str.normalize("NFKC").str.strip_suffix("."))


class _InFile(str):
    """A sentence about the file `label`, which may be a paired model's."""

    label: str


def _placed(sentences: list[str], source: Source) -> list[str]:
    placed = (
        f"{getattr(each, 'label', source.label)}: {source.secrets.in_quotation(each)}"
        for each in sentences
    )
    return list(dict.fromkeys(placed))


def _describe(
    faults: list[Fault], checker: Checker, source: Source, findings: Findings
) -> list[str]:
    """A sentence for each fault, in the order in which the rows show them."""
    requirements = list(checker.requirements)
    for side in checker.evaluations:
        if side.side and (of_groups := side.task.checks.of_groups):
            requirements += of_groups.requirements(side)
    hints = {each.fault: each.hint for each in requirements if each.hint}
    faults = sorted(faults, key=lambda fault: (findings.faults[fault].examples[0][0], fault))
    sentences: list[str] = []
    for fault in faults[:MOST_FAULTS_TOLD]:
        rows, examples = findings.faults[fault]
        label, subject, locate = source.about(fault.subject)
        worded = _worded(fault, source).replace(fault.subject, subject, 1)
        places = [
            locate(row) + ("" if fault.must_be == FILLED_IN else f": {value}")
            for row, value in examples
        ]
        sentence = (
            f"{worded}, but {rows:,} of {findings.rows_read:,} rows"
            f" {'is' if rows == 1 else 'are'} not ({', '.join(places)})."
        )
        if fault in hints and 2 * rows > findings.rows_read:
            sentence += f" {hints[fault]}"
        sentences.append(placed := _InFile(sentence))
        placed.label = label
    if untold := len(faults[MOST_FAULTS_TOLD:]):
        sentences.append(f"and {counted(untold, 'more fault')}.")
    return sentences


def _worded(fault: Fault, source: Source) -> str:
    if fault.must_be == PARSED:
        fault = fault._replace(must_be=source.expected(fault.subject))
    return str(fault)


def _set_aside(findings: Findings, source: Source) -> pl.DataFrame:
    if findings.set_aside is None:
        return pl.DataFrame(schema={"file": pl.String, "row": pl.UInt64, "reason": pl.String})
    rows = findings.set_aside.sort(ROW)
    wordings = {str(fault): _worded(fault, source) for fault in findings.faults}
    return pl.DataFrame(
        {
            "file": pl.Series(source.file_names).gather(rows[ROW] // 2**POSITION_BITS),
            "row": rows[ROW] % 2**POSITION_BITS + 1,
            "reason": rows[REASON].str.replace_many(
                {old: new for old, new in wordings.items() if old != new}
            ),
            "values": pl.DataFrame(
                map(source.secrets.in_cells, rows.drop(ROW, REASON))
            ).to_struct(),
        }
    )
