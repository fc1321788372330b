"""What the sections of a config are declared with. Each description is an editor's hover help.

A section inside another is a `Later`: it is read on its own, so that its errors hide no others.
"""

from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema, TypeAdapter
from pydantic_core import CoreSchema, core_schema

T = TypeVar("T")


def _as_list(given: object) -> object:
    return given if isinstance(given, list) else [given]


def _type_name(given: object) -> object:
    return _TYPE_ALIASES.get(given.lower(), given.lower()) if isinstance(given, str) else given


def _unchecked(kind: Any, _: object) -> CoreSchema:
    """As pydantic's SkipValidation, but the inner schema is built only for an editor."""
    described = [lambda _, describe: describe(TypeAdapter(kind).core_schema)]
    return core_schema.any_schema(metadata={"pydantic_js_annotation_functions": described})


_TYPE_ALIASES = {
    **dict.fromkeys(("str", "string"), "text"),
    **dict.fromkeys(("float", "float64"), "number"),
    **dict.fromkeys(("int", "int64"), "integer"),
    **dict.fromkeys(("date", "datetime", "timestamp"), "time"),
    "bool": "boolean",
}

Later: TypeAlias = Annotated[T, GetPydanticSchema(_unchecked)]
OneOrMore: TypeAlias = Annotated[
    list[T], BeforeValidator(_as_list), Field(json_schema_extra={"or_one": True})
]
# A lone number is read too, so that its error can say what it would have meant.
Edges = Annotated[list[float], BeforeValidator(_as_list)]
Text = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Confidence = Annotated[float, Field(ge=0.5, lt=1)]
MetricName = Annotated[Any, Field(json_schema_extra={"defined_as": "Metric"})]
Guards = Annotated[Any, Field(json_schema_extra={"defined_as": "Guards"})]
ColumnType = Annotated[
    Literal["text", "number", "integer", "boolean", "time"], BeforeValidator(_type_name)
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


def key(help_text: str, default: Any = None, **constraints: Any) -> Any:
    """An optional key."""
    return Field(default, description=help_text, **constraints)


def required(help_text: str, **constraints: Any) -> Any:
    return Field(description=help_text, **constraints)
