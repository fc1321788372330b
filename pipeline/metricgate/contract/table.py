"""A whole contract: its columns, and the sets of them that are unique."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from metricgate.contract.checks import NOTHING, Strict, Text
from metricgate.contract.column import ColumnContract, drop_unset


class Contract(Strict):
    """What a dataset's rows must satisfy beyond what its evaluations need."""

    columns: dict[str, ColumnContract] = Field(default_factory=dict)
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
        if not isinstance(given := drop_unset(given, cls), Mapping):
            return given
        for key in ("checks", "dtype"):
            if given.pop(key, None) not in (*NOTHING, []):  # type: ignore[attr-defined]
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
