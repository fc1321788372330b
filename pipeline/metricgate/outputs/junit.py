"""Runs as JUnit XML, which CI servers show as tests: a suite for a run, a case for a check."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import polars as pl

from metricgate.core.tables import Run
from metricgate.core.wording import counted
from metricgate.outputs.blocks import Verdict
from metricgate.outputs.ordering import worst_first
from metricgate.outputs.text import contact, params_text, printable
from metricgate.outputs.verdict import subject

# Of one rule and status. One further case counts the rest.
MOST_CASES = 1_000


def to_junit(results: Sequence[tuple[str, Run | Verdict]], strict: bool = False) -> str:
    """Each result has its suite's name. One that is no run is an error."""
    root = Element("testsuites", name="metricgate")
    for name, result in results:
        suite = SubElement(root, "testsuite", name=printable(name))
        if isinstance(result, Run):
            properties = SubElement(suite, "properties")
            for key in ("run_id", "version", "as_of", "status", "params"):
                SubElement(
                    properties, "property", name=key, value=printable(str(result.record[key]))
                )
            suite.extend(_cases(result, strict))
        else:
            suite.append(_case(name, "run", "error", "error", result.text))
        _count(suite)
    _count(root)
    del root.attrib["skipped"]  # the schema of Jenkins' xUnit has it on a suite alone
    _tell_apart(root)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def series_name(name: str, params: str) -> str:
    return f"{name} [{params}]" if params else name


def _cases(run: Run, strict: bool) -> Iterator[Element]:
    tags = {"fail": "failure", "warn": "failure" if strict else "system-out"}
    tags |= {"waived": "skipped", "skip": "skipped"}
    record = run.record
    series = series_name(record["name"], params_text(record["params"]))
    if run.status == "error":  # it has no checks, and a suite without cases would be green
        yield _case(series, "run", "error", "error", " ".join(record["errors"] or ()))
    entries = {each["evaluation"]: each for each in record["evaluations"] or ()}
    # Rules without a name may share a condition. Their order tells them apart on every night.
    same = ("evaluation", "rule", "model", "slice", "label", pl.col("outcome") == "undecided")
    numbered = run.checks.with_columns(repeat=pl.int_range(pl.len()).over(same))
    for checks in worst_first(numbered).partition_by("evaluation", "rule", "status"):
        evaluation, rule, status = checks.select("evaluation", "rule", "status").row(0)
        group, tag = ".".join(filter(None, (series, evaluation))), tags.get(status)
        for check in checks.head(MOST_CASES).iter_rows(named=True):
            name = _name(check, entries.get(evaluation, {}))
            message = ("Warning: " if status == "warn" else "") + (check["message"] or "")
            if status in ("fail", "warn", "waived"):
                message = " | ".join([message, *contact(check["owner"], check["runbook"])])
            yield _case(group, name, tag, check["outcome"], message)
        if checks.height > MOST_CASES:
            rest = f"{counted(checks.height - MOST_CASES, 'more check')} with the status {status}."
            others = "are waived" if status == "waived" else status
            yield _case(group, f"{rule} [others that {others}]", tag, status, rest)


def _name(check: Mapping[str, Any], evaluation: Mapping[str, Any]) -> str:
    about = [subject(check, several_models=len(evaluation.get("models", ())) > 1)]
    if check["label"] is not None:
        about.append(f"{'class' if evaluation['classes'] else 'column'} {check['label']}")
    about += ["undecided"] if check["outcome"] == "undecided" else []
    said = ", ".join(filter(None, about))
    name = f"{check['rule']} [{said}]" if said else check["rule"]
    return f"{name} ({check['repeat'] + 1})" if check["repeat"] else str(name)


def _tell_apart(root: Element) -> None:
    """Of cases with one name, GitLab shows only the first, which may be the one that passed."""
    seen: Counter[tuple[str, str]] = Counter()
    for case in root.iter("testcase"):
        group, name = case.attrib["classname"], case.attrib["name"]
        while seen[group, name]:
            seen[group, name] += 1
            name = f"{name} ({seen[group, name]})"
        seen[group, name] = 1
        case.set("name", name)


def _case(group: str, name: str, tag: str | None, kind: str, message: str) -> Element:
    case = Element("testcase", classname=printable(group), name=printable(name))
    if tag is not None:
        result = SubElement(case, tag)
        result.text = printable(message)
        if tag != "system-out":
            result.set("message", result.text)
        if tag in ("failure", "error"):
            result.set("type", kind)
    return case


def _count(element: Element) -> None:
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in totals.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
