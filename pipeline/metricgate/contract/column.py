"""One column of a contract: its dtype, and checks that suit it."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, field_validator, model_validator

from metricgate.contract.checks import NOTHING, Check, Checks, Members, Operand, Range, Text
from metricgate.core.errors import did_you_mean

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


def drop_unset(given: Any, model: type[BaseModel]) -> Any:
    """A mapping without the keys that Pandera writes out although they say nothing."""
    if not isinstance(given, Mapping):
        return {} if given in NOTHING else given
    kept = {}
    for key, value in given.items():
        if key in _ONLY_OFF:
            if value not in NOTHING and (key == "default" or str(value).lower() != "false"):
                raise ValueError(f'"{key}" is not supported: {_ONLY_OFF[key]}')
        elif value not in NOTHING or key not in model.model_fields or key in Checks.model_fields:
            kept[key] = value
    return kept


class ColumnContract(Checks):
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
        return drop_unset(given, cls)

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
