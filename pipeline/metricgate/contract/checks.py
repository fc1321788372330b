"""Pandera's built-in checks, as a contract writes them."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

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

NOTHING = (None, "", "null", "~")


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


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Check(Strict):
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
        return None if given in NOTHING else given

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min_value is self.max_value is self.exact_value is None:
            raise ValueError("give min_value, max_value or exact_value")
        return self


class Checks(Strict):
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
