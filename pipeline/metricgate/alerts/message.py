"""What a message says. The config's own words go as they are, and all else is made inert."""

import json
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import quote

from metricgate.core.job import Job
from metricgate.core.tables import Run
from metricgate.outputs.blocks import Item
from metricgate.outputs.ordering import FINDINGS
from metricgate.outputs.text import contact, is_link, moment, params_text, printable
from metricgate.outputs.verdict import check_items, verdict

# Further rules are left out past this. Teams and PagerDuty take about 1,000 characters.
_ROOM = 850
_LONGEST_LINE = 400
_ROOM_OF_A_RULE = 350  # for its messages, and again for the names of its other checks

# Services find these in plain text too, and have no escape in common. Each needs its characters
# side by side, so a space without width after the first one leaves mere text.
_ACTIVE = re.compile(
    r"""[@\#](?=\S) | <(?![\s=])          # @here, #general, <!channel>, <at>
    | :(?=\S) | \](?=[(\[:]) | /(?=/) | \\(?=\S)    # https:, :emoji:, [text](target), \\host
    | [.\u3002\uff0e\uff61](?=[^\W\d] | \d+[^\W\d] | \d+\.\d)    # example.com, 10.0.0.1, not 0.5
    | &(?=[\w\#]+;) | ([`|~*_])(?=\1)     # entities, blocks of code, spoilers
    """,
    re.VERBOSE,
)


class Message(NamedTuple):
    event: str
    title: str
    body: str

    @property
    def markdown(self) -> str:
        """The body with its runbooks as links. Teams breaks a line only at an empty one."""
        return "\n\n".join(map(_as_markdown, filter(None, self.body.split("\n"))))


def _as_markdown(line: str) -> str:
    term, _, text = line.partition(": ")  # no line starts with a value
    if term == "Runbook" and is_link(text):
        return f"[Runbook]({quote(text, safe='%/:?#&=+,;@~')})"
    return re.sub(r"[\\`*_\[\]<~|]", r"\\\g<0>", line)


def inert(text: str) -> str:
    """One line that reads as this text, and neither links nor mentions anyone."""
    return _ACTIVE.sub("\\g<0>\N{ZERO WIDTH SPACE}", _line(text))


def message_of_run(run: Run, event: str, strict: bool = False) -> Message:
    record = run.record
    lines = [
        _line(verdict(run, strict).text),
        f"As of {moment(record['as_of'])}, version {run.version}.",
    ]
    items = [each for each in check_items(run, room=_ROOM_OF_A_RULE) if each.status in FINDINGS]
    for count, item in enumerate(items):
        more = _paragraph(item)
        if count and len("\n".join([*lines, *more])) > _ROOM:
            lines += ["", "metricgate show lists the other checks."]
            break
        lines += more
    if not items:
        lines += map(printable, contact(record["owner"], record["runbook"]))
    return Message(event, _title(event, record["name"], record["params"]), "\n".join(lines))


def message_of_error(job: Job, problems: Sequence[str]) -> Message:
    details = [line for problem in problems for line in problem.splitlines()]
    fitting = sum(end <= _LONGEST_LINE for end in accumulate(map(len, details)))
    item = Item("error", "there is no verdict", details[: max(fitting, 1)], job.owner, job.runbook)
    lines = [_line(f"{job.name}, as of {moment(job.as_of)}."), *_paragraph(item)]
    title = _title("error", job.name, json.dumps(dict(job.params)))
    return Message("error", title, "\n".join(lines))


def _title(event: str, name: str, params: str) -> str:
    about = f" ({inert(text)})" if (text := params_text(params)) else ""
    return f"{event.upper()}: {_line(name)}{about}"


def _paragraph(item: Item) -> list[str]:
    return [
        "",
        _line(f"{item.status}: {item.title}"),
        *(f"- {inert(each)}" for each in item.details),
        *map(printable, contact(item.owner, item.runbook)),
    ]


def _line(text: str) -> str:
    """A long one loses its middle, as its figures and its waiver come last."""
    half, text = _LONGEST_LINE // 2, printable(text)
    return text if len(text) <= _LONGEST_LINE else f"{text[:half]} ... {text[-half:]}"
