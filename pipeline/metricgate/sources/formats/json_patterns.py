"""Whether records hold nothing new. Matching them is several times as quick as parsing them."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import count

import polars as pl
from pydantic_core import SchemaValidator, core_schema

from metricgate.sources.formats.json_shapes import Shape

_GAP = r"[ \t\r]*"
_TEXT = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_WHOLE, _SHORT = r"-?(?:0|[1-9][0-9]*)", r"-?(?:0|[1-9][0-9]{0,17})"
_POWER = r"[eE][-+]?[0-9]+"
_FLOAT = rf"{_WHOLE}(?:\.[0-9]+(?:{_POWER})?|{_POWER})|NaN|-?Infinity"
# A longer pattern overflows its engine's cache, and is slow.
_MOST_KEYS, _MOST_CHARACTERS = 200, 8_000
# Compiling a pattern pays for a block of so many bytes, or if so many blocks have called for it.
_WORTH_BYTES, _WORTH_BLOCKS = 1 << 20, 8


def is_known(block: bytes, root: Shape) -> bool:
    """If so, each line is one valid record, with no key twice, that the shape would take unchanged.

    Keys must come in one order, as programs write them.
    """
    if not 0 < len(root.fields) < _MOST_KEYS or any(each.is_opaque for each in root.within()):
        return False
    if len(record := _object(root)) > _MOST_CHARACTERS:
        return False
    if len(block) < _WORTH_BYTES and next(_calls_for(record)) < _WORTH_BLOCKS:
        return False
    return _matcher(record).isinstance_python(block.decode())


@lru_cache(maxsize=8)
def _matcher(record: str) -> SchemaValidator:
    """Pydantic has the same quick engine as Polars, and keeps it warm between calls."""
    lines = rf"\A(?:{_GAP}(?:{record}{_GAP})?(?:\n|\z))*\z"
    return SchemaValidator(core_schema.str_schema(pattern=lines))


@lru_cache
def _calls_for(pattern: str) -> Iterator[int]:
    return count()


def _value(shape: Shape) -> str:
    forms = ["null"]
    if shape.depth == 1 and shape.kinds & {int, float}:  # a column of either is read as text
        forms += [_WHOLE, _FLOAT]
    elif shape.kinds & {int, float}:
        forms += [_SHORT, _FLOAT] if float in shape.kinds else [_SHORT]
    forms += [_TEXT] * (str in shape.kinds) + ["true|false"] * (bool in shape.kinds)
    if shape.item:
        item = _value(shape.item)
        forms.append(rf"\[{_GAP}(?:{item}(?:,{_GAP}{item})*)?\]")
    if dict in shape.kinds:
        forms.append(_object(shape))
    return f"(?:{'|'.join(forms)}){_GAP}"


def _object(shape: Shape) -> str:
    keys = dict.fromkeys([*shape.order, *shape.fields])
    pairs = [f"{_key(key)}{_GAP}:{_GAP}{_value(shape.fields[key])}" for key in keys]
    rest = "".join(f"(?:,{_GAP}{pair})?" for pair in pairs[1:])
    return rf"\{{{_GAP}(?:{''.join(pairs[:1])}{rest})?\}}"


@lru_cache(maxsize=1 << 10)
def _key(key: str) -> str:
    spellings = {json.dumps(key), json.dumps(key, ensure_ascii=not key.isprintable())}
    return f"(?:{'|'.join(map(pl.escape_regex, sorted(spellings)))})"
