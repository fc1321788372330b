"""Putting the page together, within its size."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from metricgate.core.tables import Run
from metricgate.outputs.details import MOST_MODELS, Evaluated, Row
from metricgate.outputs.html import TEMPLATES, environment
from metricgate.outputs.report import provenance
from metricgate.outputs.report.checks import check_listing, findings
from metricgate.outputs.report.drawing import draw_all, themed
from metricgate.outputs.report.overall import metrics_section
from metricgate.outputs.report.parts import MOST_ROWS, Chart, Section
from metricgate.outputs.report.past import Past, read_past
from metricgate.outputs.report.slices import slice_sections
from metricgate.outputs.report.trends import trend_section
from metricgate.outputs.summary import title
from metricgate.outputs.verdict import headline, tally
from metricgate.store import Store

MOST_BYTES = 3_000_000
_SCRIPTS = ("tables.js", "charts.js", "paper.js")


class _Chapter(NamedTuple):
    name: str
    facts: list[str]
    sections: list[Section]


def write_report(run: Run, store: Store | None, path: Path) -> None:
    """The store supplies the earlier runs. Without one, the page has no charts over time."""
    path.write_bytes(render(run, store))


def render(run: Run, store: Store | None) -> bytes:
    record = run.record
    entries = [] if run.status == "error" else record["evaluations"]
    past = read_past(run, store) if store and entries else None
    chapters = [_chapter(Evaluated.of(run, entry), record, past) for entry in entries]
    figures = (x for each in chapters for section in each.sections for x in section.figures)
    problems, more_problems = findings(run)
    script = "".join((TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS)
    content = {
        "record": record,
        "heading": title(run),
        "verdict": headline(run.status, bool(record["waivers"])),
        "tally": tally(run),
        "findings": problems,
        "more_findings": more_problems,
        "chapters": chapters,
        "drawn": draw_all(figure for figure in figures if isinstance(figure, Chart)),
        "checks": check_listing(run),
        "facts": provenance.facts(record),
        "data": list(provenance.data_listings(record)),
        "configs": list(provenance.configs(record)),
        "themed": themed,
        "script": Markup(script),
        "script_hash": Markup(b64encode(sha256(script.encode()).digest()).decode()),
    }
    template, rows = environment().get_template("page.html"), MOST_ROWS
    while len(page := template.render(content, most_rows=rows).encode()) > MOST_BYTES and rows > 1:
        rows //= 2
    return page


def _chapter(evaluated: Evaluated, record: Row, past: Past | None) -> _Chapter:
    entry = evaluated.entry
    facts = [*evaluated.facts(record), f"dataset {entry['dataset']}"]
    if len(entry["models"]) > MOST_MODELS:
        facts.append(f"charts show the first {MOST_MODELS} of {len(entry['models'])} models")
    sections = [metrics_section(evaluated), *evaluated.details.sections(evaluated)]
    sections += slice_sections(evaluated)
    sections += [trend_section(evaluated, past)] if past else []
    filled = [each for each in sections if each.figures or each.listings or each.remark]
    return _Chapter(entry["evaluation"], facts, filled)
