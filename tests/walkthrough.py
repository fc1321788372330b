"""Follows a page of the manual as its reader would.

A `yaml` block that starts with `# NAME.yaml` is saved under that name, and a `diff` block that
starts so edits the file. Each `$` line of a `console` block is run, and must print what the page
shows below it. There, a line of `...` stands for any lines, and no line at all for any output.
"""

import io
import re
import shlex
from contextlib import redirect_stderr, redirect_stdout
from difflib import SequenceMatcher
from pathlib import Path

from metricgate.cli import main

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
FILE = re.compile(r"# (\S+\.yaml)\n")
GAP = "...\n"


def followed(page):
    """The page's text, with what its commands print today in the working folder."""
    return BLOCK.sub(lambda block: f"```{block[1]}\n{_follow(*block.groups())}```", page)


def _follow(language, text):
    if language == "console":
        return _console(text)
    if named := FILE.match(text):
        file = Path(named[1])
        file.parent.mkdir(exist_ok=True)
        file.write_text(text if language == "yaml" else _edited(file, text[named.end() :]))
    return text


def _edited(file, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    text = file.read_text()
    assert text.count(old) == 1, f"{file} must have these lines once:\n{old}"
    return text.replace(old, new)


def _console(text):
    typed, code = [], 0
    for command, shown in COMMAND.findall(text):
        match shlex.split(command):
            case ["metricgate", *arguments]:
                with redirect_stdout(io.StringIO()) as stream, redirect_stderr(stream):
                    code = main(arguments)
                printed = stream.getvalue()
                # Or a command that broke would go unnoticed, or be written into the page.
                is_meant = "$ echo $?" in text or (shown if code == 1 else "error:" in shown)
                assert code == 0 or is_meant, printed
            case ["head", count, file]:
                printed = "".join(Path(file).read_text().splitlines(True)[: -int(count)])
            case ["cat", file]:
                printed = Path(file).read_text()
            case ["echo", "$?"]:
                printed = f"{code}\n"
            case _:
                raise AssertionError(f"Cannot run: {command}")
        typed.append(f"$ {command}\n{shown and _excerpt(printed, shown)}")
    return "".join(typed)


def _excerpt(printed, shown):
    """The parts of the output that are most like those that the page shows."""
    parts = re.split(rf"(?m)^{re.escape(GAP)}", shown)
    if re.fullmatch(r"(?:.*\n)*".join(map(re.escape, parts)), printed):
        return shown
    lines, found, position = printed.splitlines(keepends=True), [], 0
    for number, part in enumerate(parts):
        if not part:
            found.append("")
            continue
        starts = [0] if number == 0 else range(position, len(lines))
        is_last, words = number == len(parts) - 1, part.split()
        spans = [
            (start, end)
            for start in starts
            for end in ([len(lines)] if is_last else range(start + 1, len(lines) + 1))
            if lines[start].strip() and lines[end - 1].strip()
        ]
        assert spans, f"Nothing is like:\n{part}\nin:\n{printed}"
        start, position = max(spans, key=lambda span: _likeness(words, lines[slice(*span)]))
        found.append("".join(lines[start:position]))
    return GAP.join(found)


def _likeness(words, lines):
    return SequenceMatcher(None, words, "".join(lines).split(), autojunk=False).ratio()
