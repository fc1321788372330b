"""A dataset's contract as requirements on its rows."""

from collections.abc import Collection, Iterator
from typing import Any

import polars as pl

from metricgate.contract import (
    Check,
    ColumnContract,
    Contract,
    Length,
    Members,
    Operand,
    Pattern,
    Range,
)
from metricgate.core.labels import as_text, binary_keys, is_text, recode, spell
from metricgate.core.wording import in_prose, show, shown
from metricgate.validation.findings import Fault
from metricgate.validation.requirements import BuiltIn, Requirement, blank_column, filled_in

_KIND_NAMES = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "time": "a date or time",
    "text": "text",
}
# Each check with one operand: what Pandera calls that operand, and the check in words.
_ONE_OPERAND = {
    "equal_to": ("value", "{}"),
    "not_equal_to": ("value", "other than {}"),
    "greater_than": ("min_value", "above {}"),
    "greater_than_or_equal_to": ("min_value", "at least {}"),
    "less_than": ("max_value", "below {}"),
    "less_than_or_equal_to": ("max_value", "at most {}"),
    "str_matches": ("pattern", "text that matches {}"),
    "str_contains": ("pattern", "text that contains a match of {}"),
    "str_startswith": ("string", "text that starts with {}"),
    "str_endswith": ("string", "text that ends with {}"),
}
_ISO_FORMATS = [
    "%Y-%m-%d",
    *(f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in "T " for zone in ("", "%#z")),
]


def typed_column(column: str) -> str:
    return f"__typed:{column}"


def present_columns(
    contract: Contract | None, columns: Collection[str]
) -> dict[str, ColumnContract]:
    described = contract.columns if contract else {}
    return {name: column for name, column in described.items() if name in columns}


def is_typed(column: ColumnContract) -> bool:
    return bool(column.dtype or column.all_checks)


def as_typed(values: pl.Series, column: ColumnContract) -> pl.Series:
    """The values as the contract's kind, whatever the file's type; null where they are not."""
    dtype = values.dtype
    match column.kind:
        case "text":
            return values.cast(pl.String) if is_text(values) else spell(values)
        case "boolean":
            flags = {"1": True, "0": False}
            return recode(
                values,
                lambda old: binary_keys(old).replace_strict(
                    flags, default=None, return_dtype=pl.Boolean
                ),
            )
        case "time":
            return _as_times(values)
        case "number" if dtype.is_float():
            if dtype != pl.Float64 and any(isinstance(c, Members) for _, c in column.all_checks):
                # Pandera widens for a list, and Float32's 0.1 is not Float64's.
                values = values.cast(pl.String).cast(pl.Float64)
            return values.fill_nan(None)
        case "number":
            numbers = values if dtype.is_numeric() else as_text(values)
            return numbers.cast(pl.Float64, strict=False).fill_nan(None)
    return _as_integers(values, *column.integer_range)


def _as_integers(values: pl.Series, least: int, most: int) -> pl.Series:
    if values.dtype.is_float():
        values = values.set((values != values.floor()).fill_null(False), None)
    elif not values.dtype.is_integer():
        values = spell(values)
    integers = values.cast(pl.Int64 if most < 2**63 else pl.UInt64, strict=False)
    if most < 2**63 - 1:
        integers = integers.set(~integers.is_between(least, most).fill_null(True), None)
    return integers


def _as_times(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Date | pl.Datetime):
        # The physical value of a time with a zone is UTC.
        return values.cast(pl.Datetime("us", "UTC")).dt.replace_time_zone(None)
    readings = [
        _as_times(as_text(values).str.to_datetime(form, time_unit="us", strict=False))
        for form in _ISO_FORMATS
    ]
    return pl.select(pl.coalesce(readings)).to_series()


def column_requirements(name: str, column: ColumnContract) -> Iterator[Requirement]:
    if not column.nullable:
        yield filled_in(name)
    if not is_typed(column):
        return
    must_be = _KIND_NAMES[column.kind]
    if column.kind == "integer" and column.integer_range != (-(2**63), 2**63 - 1):
        must_be += " from {:,} to {:,}".format(*column.integer_range)
    typed = typed_column(name)
    yield Requirement(
        Fault(name, must_be), pl.col(typed).is_not_null() | pl.col(blank_column(name)), name
    )
    for check_name, check in column.all_checks:
        arguments, must_be = _explain(check_name, check, column)
        yield Requirement(
            Fault(name, must_be, check.raise_warning),
            BuiltIn(typed, check_name, {**arguments, "ignore_na": check.ignore_na}),
            name,
        )


def _explain(name: str, check: Check, column: ColumnContract) -> tuple[dict[str, Any], str]:
    """A check's arguments for Pandera, and what it asks for in words."""
    match check:
        case Operand() | Pattern():
            argument, words = _ONE_OPERAND[name]
            value = column.convert(check.value)
            # Pandera puts ^ before the pattern, which would anchor only the first of a|b.
            operand = f"^(?:{value})" if name == "str_matches" else value
            return {argument: operand}, words.format(show(value))
        case Members():
            values = [column.convert(text) for text in check.value]
            if name == "isin":
                return {"allowed_values": values}, shown(values, "or")
            return {"forbidden_values": values}, f"other than {shown(values)}"
        case Range():
            low, high = column.convert(check.min_value), column.convert(check.max_value)
            arguments = check.model_dump(include={"include_min", "include_max"})
            words = f"between {show(low)} and {show(high)}"
            if not (check.include_min and check.include_max):
                words = (
                    f"{'at least' if check.include_min else 'above'} {show(low)}"
                    f" and {'at most' if check.include_max else 'below'} {show(high)}"
                )
            return {"min_value": low, "max_value": high, **arguments}, words
    assert isinstance(check, Length)
    prefixes = {"exact_value": "", "min_value": "at least ", "max_value": "at most "}
    lengths = check.model_dump(include=set(prefixes), exclude_none=True)
    return (
        lengths,
        f"{in_prose(f'{prefixes[key]}{n}' for key, n in lengths.items())} characters long",
    )
