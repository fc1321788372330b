"""Runs as JUnit XML, which CI servers show as tests: a suite for a run, a case for a check."""

from collections.abc import Iterator, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from metricgate.core.tables import Run
from metricgate.core.wording import counted
from metricgate.outputs.blocks import Verdict
from metricgate.outputs.text import contact, printable
from metricgate.outputs.verdict import models_by_evaluation, subject, worst_first

# Of one rule and status. One further case counts the rest.
MOST_CASES = 1_000


def to_junit(results: Sequence[tuple[str, Run | Verdict]], strict: bool = False) -> str:
    """Each result has its config's name. One that is no run is an error."""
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
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _cases(run: Run, strict: bool) -> Iterator[Element]:
    tags = {"fail": "failure", "warn": "failure" if strict else "system-out", "skip": "skipped"}
    record = run.record
    models = models_by_evaluation(run)
    groups = worst_first(run.checks).partition_by("evaluation", "rule", "status")
    for checks in groups:
        evaluation, rule, status = checks.select("evaluation", "rule", "status").row(0)
        group, tag = ".".join(filter(None, (record["name"], evaluation))), tags.get(status)
        for check in checks.head(MOST_CASES).iter_rows(named=True):
            about = subject(check, several_models=len(models.get(evaluation, ())) > 1)
            if check["label"] is not None:
                about = ", ".join(filter(None, (about, f"class {check['label']}")))
            name = f"{rule} [{about}]" if about else rule
            message = ("Warning: " if status == "warn" else "") + (check["message"] or "")
            if status in ("fail", "warn"):
                message = " | ".join([message, *contact(check["owner"], check["runbook"])])
            yield _case(group, name, tag, check["outcome"], message)
        if checks.height > MOST_CASES:
            rest = f"{counted(checks.height - MOST_CASES, 'more check')} with the status {status}."
            yield _case(group, f"{rule} [others that {status}]", tag, status, rest)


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
