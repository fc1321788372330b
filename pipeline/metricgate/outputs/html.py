"""What the HTML pages share: their templates, and how text gets into them."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from metricgate.core.wording import counted, percent
from metricgate.outputs.text import is_link, moment, printable

TEMPLATES = Path(__file__).with_name("report") / "templates"
_LONGEST_TEXT = 2_000


def environment() -> Environment:
    made = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_readable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals.update(counted=counted, percent=percent, is_link=is_link, moment=moment, zip=zip)
    return made


def _readable(value: object) -> object:
    """Every text on its way into the page, before it is escaped."""
    if type(value) is not str:
        return value
    return printable(value if len(value) <= _LONGEST_TEXT else f"{value[:_LONGEST_TEXT]}…")
