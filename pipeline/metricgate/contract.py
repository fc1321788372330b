"""A data contract in Pandera's YAML vocabulary, read strictly.

Pandera's own loader ignores misspelt keys, so a contract could check nothing unnoticed. Here every
key is either honoured or refused. Scalars arrive as text and are converted by the column's dtype.
"""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    field_validator,
    model_validator,
)

from metricgate.errors import did_you_mean

Kind = Literal["integer", "number", "boolean", "time", "text"]
Value = int | float | bool | datetime | str

_INTEGER_BITS = {
    f"{sign}int{bits}": (bits, not sign) for sign in ("", "u") for bits in (8, 16, 32, 64)
} | {"int": (64, True), "integer": (64, True)}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(_INTEGER_BITS, "integer"),
    **dict.fromkeys(("float", "float32", "float64", "double", "decimal"), "number"),
    **dict.fromkeys(("bool", "boolean"), "boolean"),
    **dict.fromkeys(("date", "datetime", "datetime64", "timestamp"), "time"),
    **dict.fromkeys(("str", "string", "utf8", "category", "categorical"), "text"),
}
_NOTHING = (None, "", "null", "~")
# Keys that Pandera writes and that we can honour only when they are off.
_ONLY_OFF = {
    "strict": "only the columns in use are read, so others cannot be forbidden",
    "ordered": "columns are found by name, in any order",
    "add_missing_columns": 'derive a column under the dataset\'s "columns"',
    "default": 'fill empty cells under the dataset\'s "columns", with coalesce',
    "drop_invalid_rows": 'set "max_invalid" on the dataset',
    "regex": "name each column",
    "index": "a file has no index, so list it under columns",
}


def _as_text(value: object) -> object:
    """A config given as a Python mapping may hold numbers and dates where a file has text."""
    return value if value is None or isinstance(value, list | tuple | Mapping) else str(value)


def _compiles(pattern: str) -> str:
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.ComputeError as error:
        cause = str(error).strip().splitlines()[-1].removeprefix("error: ")
        raise ValueError(f'"{pattern}" is not a regular expression: {cause}') from None
    return pattern


Text = Annotated[str, BeforeValidator(_as_text)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Check(_Strict):
    """The options of any check. A bare value is short for `{value: ...}`."""

    raise_warning: bool = False
    ignore_na: bool = True
    n_failure_cases: Text | None = None
    error: Text | None = None
    name: Text | None = None
    title: Text | None = None
    description: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return {"value": given}
        options = given.get("options")
        if not isinstance(options, Mapping):
            return given
        merged = {**given, **options}
        return {key: merged[key] for key in merged if key not in ("options", "check_name")}


class Operand(Check):
    value: Text = Field(validation_alias=AliasChoices("value", "min_value", "max_value", "string"))


class Pattern(Check):
    value: Annotated[Text, AfterValidator(_compiles)] = Field(
        validation_alias=AliasChoices("value", "pattern")
    )


class Members(Check):
    value: tuple[Text, ...] = Field(
        min_length=1, validation_alias=AliasChoices("value", "allowed_values", "forbidden_values")
    )


class Range(Check):
    min_value: Text
    max_value: Text
    include_min: bool = True
    include_max: bool = True


class Length(Check):
    min_value: NonNegativeInt | None = None
    max_value: NonNegativeInt | None = None
    exact_value: NonNegativeInt | None = Field(
        None, validation_alias=AliasChoices("exact_value", "value")
    )

    @field_validator("min_value", "max_value", "exact_value", mode="before")
    @classmethod
    def _unset(cls, given: Any) -> Any:
        return None if given in _NOTHING else given

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min_value is self.max_value is self.exact_value is None:
            raise ValueError("give min_value, max_value or exact_value")
        return self


class Checks(_Strict):
    """Pandera's built-in checks, by their own names."""

    equal_to: Operand | None = None
    not_equal_to: Operand | None = None
    greater_than: Operand | None = None
    greater_than_or_equal_to: Operand | None = None
    less_than: Operand | None = None
    less_than_or_equal_to: Operand | None = None
    in_range: Range | None = None
    isin: Members | None = None
    notin: Members | None = None
    str_matches: Pattern | None = None
    str_contains: Pattern | None = None
    str_startswith: Operand | None = None
    str_endswith: Operand | None = None
    str_length: Length | None = None

    @model_validator(mode="after")
    def _none_is_empty(self) -> Self:
        for name in Checks.model_fields:
            if name in self.model_fields_set and getattr(self, name) is None:
                raise ValueError(f"{name} needs a value")
        return self


def _drop_unset(given: Any, model: type[BaseModel]) -> Any:
    """A mapping without the keys that Pandera writes out although they say nothing."""
    if not isinstance(given, Mapping):
        return {} if given in _NOTHING else given
    kept = {}
    for key, value in given.items():
        if key in _ONLY_OFF:
            if value not in _NOTHING and (key == "default" or str(value).lower() != "false"):
                raise ValueError(f'"{key}" is not supported: {_ONLY_OFF[key]}')
        elif value not in _NOTHING or key not in model.model_fields or key in Checks.model_fields:
            kept[key] = value
    return kept


class Column(Checks):
    """One column. Its checks stand beside its other keys, or under `checks`."""

    dtype: str | None = None
    nullable: bool = False
    unique: bool = False
    required: bool = True
    coerce: bool = False
    checks: Checks | None = None
    name: Text | None = None
    title: Text | None = None
    description: Text | None = None
    report_duplicates: Literal["all"] = "all"

    @model_validator(mode="before")
    @classmethod
    def _without_unset_keys(cls, given: Any) -> Any:
        return _drop_unset(given, cls)

    @field_validator("checks", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        try:
            named = {check["options"]["check_name"]: check for check in given}
        except (KeyError, TypeError):
            raise ValueError("write each check as a key, such as greater_than: 0") from None
        if len(named) < len(given):
            raise ValueError("a check is listed twice")
        return named

    @field_validator("dtype")
    @classmethod
    def _known_dtype(cls, given: str | None) -> str | None:
        if given is None:
            return None
        # Units and zones, as in datetime64[ns, UTC], do not change which values are right.
        name = re.split(r"[\[(]", given)[0].lower()
        if name not in _KINDS:
            hint = did_you_mean(name, _KINDS) or " Use int64, float64, bool, str, date or datetime."
            raise ValueError(f'unknown dtype "{given}".{hint}')
        return name

    @model_validator(mode="after")
    def _checks_suit_the_dtype(self) -> Self:
        for name, check in self.all_checks:
            if name.startswith("str_") and self.kind != "text":
                raise ValueError(f"{name} needs text, but the dtype is {self.dtype}")
            if self.kind in ("text", "boolean") and _orders(name):
                raise ValueError(f"{name} needs numbers or times: give such a dtype")
            values = [self.convert(text) for text in _operands(check)]
            if isinstance(check, Members) and self.kind == "integer":
                least, most = self.integer_range
                if not all(isinstance(each, int) and least <= each <= most for each in values):
                    raise ValueError(f"{name} lists a value that is no {self.dtype}")
            if isinstance(check, Range) and values != sorted(values):
                raise ValueError("in_range has its min_value above its max_value")
        return self

    @property
    def all_checks(self) -> list[tuple[str, Check]]:
        return [
            (name, check)
            for holder in (self, self.checks)
            for name in Checks.model_fields
            if (check := getattr(holder, name, None))
        ]

    @property
    def kind(self) -> Kind:
        """What the values are: by the dtype, else by the bounds that they are compared with."""
        if self.dtype:
            return _KINDS[self.dtype]
        bounds = [
            text for name, check in self.all_checks if _orders(name) for text in _operands(check)
        ]
        if not bounds:
            return "text"
        return "time" if re.match(r"\d{4}-\d\d-\d\d", bounds[0]) else "number"

    @property
    def integer_range(self) -> tuple[int, int]:
        bits, signed = _INTEGER_BITS[str(self.dtype)]
        return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)

    def convert(self, text: str) -> Value:
        """A check's operand as a value of the column's kind. Times are UTC without a zone."""
        try:
            match self.kind:
                case "text":
                    return text
                case "boolean":
                    return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
                case "time":
                    time = datetime.fromisoformat(text)
                    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
                case "integer" if re.fullmatch(r"[-+]?\d{1,20}", text):
                    return int(text)
            if not math.isnan(number := float(text)):
                return number
        except (KeyError, ValueError, OverflowError):
            pass
        wanted = {"boolean": "true or false", "time": "a date such as 2025-03-01"}
        raise ValueError(f'"{text}" is not {wanted.get(self.kind, "a number")}')


def _orders(check_name: str) -> bool:
    return check_name.startswith(("greater_", "less_", "in_range"))


def _operands(check: Check) -> tuple[str, ...]:
    match check:
        case Operand():
            return (check.value,)
        case Members():
            return check.value
        case Range():
            return (check.min_value, check.max_value)
    return ()


class Contract(_Strict):
    """What a dataset's rows must satisfy beyond what its evaluations need."""

    columns: dict[str, Column] = {}
    unique: tuple[tuple[Text, ...], ...] = ()  # sets of columns that are unique together
    coerce: bool = False
    schema_type: Literal["dataframe", "polars_dataframe"] = "dataframe"
    api: Text | None = None
    version: Text | None = None
    name: Text | None = None
    title: Text | None = None
    description: Text | None = None
    report_duplicates: Literal["all"] = "all"
    unique_column_names: bool = False

    @model_validator(mode="before")
    @classmethod
    def _without_unset_keys(cls, given: Any) -> Any:
        if not isinstance(given := _drop_unset(given, cls), Mapping):
            return given
        for key in ("checks", "dtype"):
            if given.pop(key, None) not in (*_NOTHING, []):  # type: ignore[attr-defined]
                raise ValueError(f'"{key}" is not supported for the whole table: give it by column')
        return given

    @field_validator("unique", mode="before")
    @classmethod
    def _as_sets(cls, given: Any) -> Any:
        names = [given] if isinstance(given, str) else given
        if isinstance(names, list | tuple) and names and isinstance(names[0], str):
            return [names]
        return names

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self.columns and not self.unique:
            raise ValueError('the contract checks nothing: give it "columns" or "unique"')
        if not all(self.unique):
            raise ValueError('"unique" holds an empty list')
        return self

    @property
    def unique_keys(self) -> list[tuple[str, ...]]:
        """Each set of columns, single or joint, whose values must not repeat."""
        single = [(name,) for name, column in self.columns.items() if column.unique]
        joint = [tuple(dict.fromkeys(key)) for key in self.unique]
        return list(dict.fromkeys([*single, *joint]))

    @property
    def reads(self) -> dict[str, Literal["number", "time", "key"]]:
        """The columns to read, and as what when no evaluation has a use for them.

        A key keeps a typed file's type and is text otherwise. Whole numbers that must be unique
        are keys, because a float would merge long ids.
        """
        reads: dict[str, Literal["number", "time", "key"]] = {
            name: "key" for key in self.unique_keys for name in key
        }
        for name, column in self.columns.items():
            if column.kind == "time":
                reads[name] = "time"
            elif column.kind == "number" or (column.kind == "integer" and name not in reads):
                reads[name] = "number"
            else:
                reads[name] = "key"
        return reads

    @property
    def optional(self) -> set[str]:
        """The columns that the data may lack."""
        return {name for name, column in self.columns.items() if not column.required}
