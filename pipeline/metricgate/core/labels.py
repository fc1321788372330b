"""When two cells hold the same label, and how a column of labels is rewritten cheaply."""

from collections.abc import Callable
from functools import lru_cache
from typing import cast

import numpy as np
import polars as pl

# 7.0 and 7,0 are 7, but 07 is a code of its own, and 7,000 may be seven thousand.
_ZERO_FRACTION = r"^(-?(?:0|[1-9][0-9]*))(?:\.0+|,00?)$"
_EXPONENT_FORM = r"^-?[0-9](?:\.[0-9]+)?e\+[0-9]{2}$"  # as NumPy and R write whole numbers
_MAY_CHANGE = r"""^\s|\s$|^$|[.,]0|e\+|^-0$|^b['"]"""
_BYTES = r"""^b(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")$"""  # as Python prints them
_FIRST_ROWS = 8_192


def is_text(values: pl.Series | pl.DataType) -> bool:
    dtype = values.dtype if isinstance(values, pl.Series) else values
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype.is_nested():
        as_json = values.to_frame("_").to_struct(values.name).struct.json_encode()
        return as_json.str.strip_prefix('{"_":').str.strip_suffix("}")
    return values.dt.to_string() if values.dtype == pl.Duration else values.cast(pl.String)


def without_point(values: pl.Series) -> pl.Series:
    """As `as_text`, but 7.0 is 7: a float column is often whole numbers with gaps."""
    text = as_text(values)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def spell(values: pl.Series) -> pl.Series:
    """Labels as text, however they are typed: 1, 1.0 and b'1' are "1". A blank is null."""
    if values.dtype.is_float():
        return _spell_numbers(values)
    text = as_text(values)
    if values.dtype.is_integer() or not text.str.contains(_MAY_CHANGE).any():
        return text
    text = text.str.strip_chars()
    if len(printed := text.filter(text.str.contains(_BYTES)).unique()):
        text = text.replace(printed, [_decoded(each) for each in printed]).str.strip_chars()
    text = text.str.replace(_ZERO_FRACTION, "$1")
    if (exponent_form := text.str.contains(_EXPONENT_FORM).fill_null(False)).any():
        text = _spell_numbers(text.cast(pl.Float64, strict=False)).zip_with(exponent_form, text)
    return text.replace({"": None, "-0": "0"})


def meanings(values: pl.Series) -> pl.Series:
    """As `spell`, with one spelling for true and one for false."""
    return spell(values).str.replace("(?i)^true$", "true").str.replace("(?i)^false$", "false")


def _decoded(printed: str) -> str:
    """b'caf\\xc3\\xa9' is café. Bytes that are not UTF-8 stay as they are printed."""
    try:
        return printed[2:-1].encode().decode("unicode_escape").encode("latin-1").decode()
    except UnicodeError:
        return printed


def _spell_numbers(numbers: pl.Series) -> pl.Series:
    whole = whole_numbers(numbers).cast(pl.String)
    return whole.zip_with(whole.is_not_null(), numbers.fill_nan(None).cast(pl.String))


def whole_numbers(floats: pl.Series) -> pl.Series:
    """Floats as Int64, null where they have a fraction or do not fit."""
    return floats.cast(pl.Int64, strict=False).set(floats != floats.floor(), None)


def fold(text: pl.Series) -> pl.Series:
    """Text without what a reader would not count as a difference: case, and how é is encoded."""
    return text.str.normalize("NFC").str.to_lowercase()


def binary_keys(values: pl.Series) -> pl.Series:
    """What identifies a binary label: case does not count, true is 1 and false is 0."""
    return fold(spell(values)).replace({"true": "1", "false": "0"})


@lru_cache(maxsize=1024, typed=True)
def binary_key(value: object) -> str | None:
    key: str | None = binary_keys(pl.Series([value])).item()
    return key


def distinct(values: pl.Series) -> pl.Series:
    """Each value but null once, in no fixed order."""
    values = values.drop_nulls()
    if values.dtype.is_integer() and len(values) > _FIRST_ROWS:
        first = values.head(_FIRST_ROWS).unique()
        if len(first) > cast(int, values.max()) - cast(int, values.min()):  # there is no other
            return first
    if not isinstance(values.dtype, pl.Categorical | pl.Enum):
        return values.unique()
    # Counting the codes is several times quicker than hashing them.
    codes = values.to_physical()
    numbers = codes.to_numpy()
    present = np.flatnonzero(np.bincount(numbers[:_FIRST_ROWS]))
    if len(numbers) > _FIRST_ROWS and len(present) <= np.ptp(numbers):  # else there is no other
        present = np.flatnonzero(np.bincount(numbers))
    return pl.Series(values.name, present, dtype=codes.dtype).cat.to(values.dtype)


def recode(values: pl.Series, rewrite: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`rewrite(values)`, worked out once for each distinct value."""
    old = distinct(values)
    return substitute(values, old, rewrite(old))


def substitute(values: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
    """Replace each of the distinct values `old` by its counterpart in `new`."""
    if old.is_empty():
        return pl.Series(values.name, dtype=new.dtype).extend_constant(None, len(values))
    if isinstance(values.dtype, pl.Categorical | pl.Enum):
        codes = old.to_physical().to_numpy()
        places = np.zeros(int(codes.max()) + 1, dtype=np.uint32)
        places[codes] = np.arange(len(codes))
        return new.gather(pl.Series(places).gather(values.to_physical()))
    places_of_old = pl.int_range(len(old), dtype=pl.UInt32, eager=True)
    return new.gather(values.replace_strict(old, places_of_old, default=None))


def respell(values: pl.Series) -> pl.Series:
    """A text column with each label as `spell` gives it; String stays String."""
    old = distinct(values)
    new = spell(old)
    dtype = pl.Categorical() if isinstance(values.dtype, pl.Enum) else values.dtype
    if new.equals(old.cast(pl.String)):
        return values.cast(dtype)
    return substitute(values, old, new.cast(dtype))


def clashes(spellings: pl.Series, loosen: Callable[[pl.Series], pl.Series]) -> list[list[str]]:
    """Among distinct texts, the groups that `loosen` makes alike, in a fixed order."""
    keyed = pl.DataFrame({"text": spellings, "key": loosen(spellings)}).drop_nulls()
    clashing = keyed.filter(pl.col("key").is_duplicated())
    groups = clashing.sort("key", "text").group_by("key", maintain_order=True).agg("text")
    found: list[list[str]] = groups["text"].head(20).to_list()
    return found
