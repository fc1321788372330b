"""The text of a first config. What comes from the data stays text, in values and in comments."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import polars as pl
import yaml

from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import Choice, Draft, File, Keys
from metricgate.starter.slices import groups_among, window_among

_MIN_ROWS = 30
_USUAL_READING = {"separator": ",", "decimal": "."}


def config_text(name: str, files: Sequence[File], task: Choice, draft: Draft) -> str:
    taken = {*draft.judged, *draft.beside}
    spare = [column for column in draft.file.columns if column not in taken]
    groups = groups_among(spare, draft.judged)
    slices = [*(column.name for column in groups), *window_among(spare)]
    datasets = {file.name: Choice(_dataset(file, draft)) for file in files}
    own = {"dataset": Choice(draft.file.name)} if len(files) > 1 else {}
    weights = [column for column in spare if column.is_number and column.title.has(names.WEIGHT)]
    sliced = {"slices": Choice(slices, "columns that form a few groups")} if slices else {}
    lines = [
        '# Check each line marked "guess", and set your own limits under rules.',
        *(f"# {_one_line(note)}" for note in draft.notes),
        *_block({"datasets": Choice(datasets)}, ""),
        "",
        "evaluations:",
        f"  {scalar(name, is_key=True)}:",
        *_block(own | {"task": task} | draft.keys, "    "),
        *(f"    # weight: {scalar(column.name)}" for column in weights),
        "    # confidence: 0.95  # puts an interval on every value",
        *_block(sliced, "    "),
        "    rules:",
        *_rules(draft, groups),
    ]
    return "\n".join([*lines, ""])


def _dataset(file: File, draft: Draft) -> Keys:
    unusual = {
        key: value
        for key, value in asdict(file.read).items()
        if key != "format" and value and value != _USUAL_READING.get(key)
    }
    read = {"read": Choice(unusual, "from the file's content")} if unusual else {}
    return {"path": Choice(file.path)} | read | draft.datasets.get(file.name, {})


def _rules(draft: Draft, groups: Sequence[Candidate]) -> Iterator[str]:
    rules, metric = list(draft.rules), draft.metric
    if metric and (large := [column for column in groups if _can_be_judged(column, draft)]):
        expect = f"{metric} >= overall.{metric} - 0.1"
        rule = {"expect": expect, "for_each": large[0].name, "min_rows": _MIN_ROWS}
        rules.append(Choice(rule | {"severity": "warn"}, "no group is far behind"))
    for each in rules:
        if isinstance(each.value, str):
            yield _noted(f"      - {scalar(each.value)}", each.guess)
        else:
            first, *rest = _block({key: Choice(item) for key, item in each.value.items()}, " " * 8)
            yield from (_noted(f"      - {first.lstrip()}", each.guess), *rest)
    if metric:
        yield f"      # - {metric} >= previous.{metric} - 0.02  # once there is an earlier run"


def _can_be_judged(column: Candidate, draft: Draft) -> bool:
    """Some groups are large, and none of those has one truth, for which metrics are undefined."""
    truth = next(iter(draft.judged), column).values
    rows = pl.DataFrame({"group": column.values, "truth": truth})
    groups = rows.group_by("group").agg(pl.len(), pl.col("truth").drop_nulls().n_unique())
    large = groups.filter(pl.col("len") >= _MIN_ROWS)
    return bool(large.height and (large["truth"] > 1).all())


def _block(keys: Keys, indent: str) -> Iterator[str]:
    for key, choice in keys.items():
        start, value = f"{indent}{scalar(key, is_key=True)}:", choice.value
        if isinstance(value, dict) and any(isinstance(item, Choice) for item in value.values()):
            yield _noted(start, choice.guess)
            yield from _block(value, indent + "  ")
        else:
            yield _noted(f"{start} {_inline(value)}", choice.guess)


def _noted(line: str, guess: str | None) -> str:
    return f"{line}  # guess: {_one_line(guess)}" if guess else line


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _inline(value: Any) -> str:
    if isinstance(value, str):
        return scalar(value)
    if isinstance(value, Mapping):
        pairs = (f"{scalar(key, is_key=True)}: {_inline(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return str(value).lower()


def scalar(text: str, *, is_key: bool = False) -> str:
    """Text from the data, spelt so that the config reads it back as the same text."""
    is_plain = re.fullmatch(r"[\w./][\w./-]*( [\w./<>=()-]+)*", text) and text.strip(".")
    if is_plain and text.casefold() != "null":
        return text
    literal = text if is_key else text.replace("${", "$${")
    # SQL is full of double quotes. YAML falls back to those for what cannot be printed.
    style = "'" if '"' in text and text.isprintable() else '"'
    return yaml.safe_dump(literal, default_style=style, allow_unicode=True, width=math.inf).strip()
