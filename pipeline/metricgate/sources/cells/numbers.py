"""Numbers as people write them: 1,234.5 and 1.234,5, 12 %, (3.50), [11.5]."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f\u2009'\u2019"  # group digits, and never mean anything else
# A list of one number, or a tensor, as Python prints it: always with a point.
_WRAPPED = (
    r"^(?:(?:[A-Za-z][\w.]*\()?\[+\s*([^\s,\[\]]+)\s*\]+|(?:tensor|array|np\.\w+)\(([^\s,()]+))"
    r"(?:(?:,\s*[a-z_]+=.*)?\))?$"
)


@dataclass(frozen=True)
class Notation:
    """The marks that a column is known to use."""

    decimal: str | None = "."
    thousands: str | None = None


def declared_notation(decimal: str | None, thousands: str | None) -> Notation:
    return Notation(decimal or _OTHER_MARK.get(thousands or ""), thousands)


def learn_notation(text: pl.Series, known: Notation) -> Notation:
    """The marks shown by cells that can be read in one way only, such as 0,5 or 1,234.5."""
    text = text.drop_nulls()
    plain = text.cast(pl.Float64, strict=False)
    if known.decimal != "," and not plain.has_nulls():
        has_fraction = (plain.abs().is_between(0, 1, "none") & ~text.str.contains("[eE]")).any()
        if known.decimal or has_fraction:
            return Notation(".", known.thousands)
    text = text.filter(text.str.contains("[.,]"))
    fits = {mark: _parse(text, mark, _OTHER_MARK[mark]).is_not_null() for mark in _OTHER_MARK}
    only = {mark: text.filter(fits[mark] & ~fits[_OTHER_MARK[mark]]) for mark in fits}
    decimal = known.decimal or max(only, key=lambda mark: len(only[mark]))
    if only[decimal].is_empty():
        return known
    is_grouped = only[decimal].str.contains(_OTHER_MARK[decimal], literal=True).any()
    return Notation(decimal, known.thousands or (_OTHER_MARK[decimal] if is_grouped else None))


def shared_notation(
    texts: Sequence[pl.Series], files: pl.Series, declared: Notation, presumes_point: bool
) -> Notation | None:
    """For columns of several files, if all are plain with one mark, and no file leaves it open."""
    for mark in declared.decimal or ".,":
        if any(
            text.filter(_plain(text, mark).is_null()).str.contains("[.,]").any() for text in texts
        ):
            continue
        if declared.decimal or not texts or (mark == "." and presumes_point):
            return Notation(mark, declared.thousands)
        uses, shows = (
            pl.concat(files.filter(text.str.contains(sign)) for text in texts).n_unique()
            for sign in (f"[{mark}]", rf"^-?0[{mark}]|[{mark}](?:\d\d?|\d{{4,}})$")
        )
        return Notation(mark, declared.thousands) if uses == shows else None
    return None


def to_numbers(text: pl.Series, notation: Notation) -> tuple[pl.Series, int | None]:
    """The numbers, null where there is none, and the first cell that has two readings."""
    if notation.decimal == ".":
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count():
            return plain, None
    decimal = notation.decimal or "."
    numbers = _parse(text, decimal, notation.thousands or _OTHER_MARK[decimal])
    unknown = "".join(set(".,") - {notation.decimal, notation.thousands})
    if not unknown:
        return numbers, None
    doubtful = text.str.contains(rf"^[^\d.,]*[1-9]\d{{0,2}}[{unknown}]\d{{3}}[^\d.,]*$")
    doubtful &= ~text.str.contains(_WRAPPED)
    return numbers, next(iter((doubtful & numbers.is_not_null()).arg_true()), None)


def looks_numeric(text: pl.Series) -> pl.Series:
    """`[3]` is more likely a set of labels."""
    is_number = _parse(text, ".", ",").is_not_null() | _parse(text, ",", ".").is_not_null()
    return is_number & ~text.str.contains(r"^\[-?\d+\]$").fill_null(False)


def _plain(text: pl.Series, decimal: str) -> pl.Series:
    if decimal == ".":
        return text.cast(pl.Float64, strict=False)
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers.scatter(text.str.contains(".", literal=True).arg_true(), None)


def _parse(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    """Plain numbers are the usual case, so only the other cells meet the regular expressions."""
    text = text.str.strip_chars()
    numbers = _plain(text, decimal)
    rest = (numbers.is_null() & text.is_not_null()).arg_true()
    if rest.is_empty():
        return numbers
    text = text.gather(rest)
    dressed = _parse_dressed(text, decimal, thousands)
    if dressed.has_nulls():
        bare = text.str.replace(_WRAPPED, "${1}${2}").set(~text.str.contains(_WRAPPED), None)
        dressed = dressed.fill_null(bare.cast(pl.Float64, strict=False))
    return numbers.scatter(rest, dressed)


def _parse_dressed(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    group = f"(?:[{_SPACES}]|{re.escape(thousands) if thousands not in _SPACES else ' '})"
    point = re.escape(decimal)
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}|\d*"
    text = (
        text.str.replace("\u2212", "-", literal=True)
        .str.replace(r"^([-+(]?)[$€£¥₹]\s*|\s*[$€£¥₹](\)?)$", "${1}${2}")
        .str.replace(r"^\((.*)\)$", "-${1}")
    )
    is_number = text.str.contains(rf"^[-+]?(?:{whole})(?:{point}\d*)?(?:[eE][-+]?\d+|\s*%)?$")
    digits = text.str.replace_all(group, "").str.replace(point, ".").str.replace(r"\s*%", "e-2")
    return pl.select(pl.when(is_number).then(digits.cast(pl.Float64, strict=False))).to_series()
