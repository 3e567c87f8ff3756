"""Building blocks for models that the API server and the command line must judge alike."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from queuescaler.resource import durations


@dataclass(frozen=True)
class Rule:
    """One constraint in both its forms: CEL for the API server, Python for files. Use it in `Annotated`."""

    cel: str
    holds: Callable[[Any], object]
    message: str
    field: str = ""

    def check(self, value: Any) -> Any:
        if not self.holds(value):
            raise ValueError(self.message)
        return value

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self.check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        found = dict(handler.resolve_ref_schema(handler(schema)))
        rule = {"rule": self.cel, "message": self.message} | ({"fieldPath": f".{self.field}"} if self.field else {})
        return found | {"x-kubernetes-validations": [*found.get("x-kubernetes-validations", []), rule]}


def matching(pattern: str, message: str) -> Rule:
    """Unlike a schema's `pattern`, a rule explains itself and does not quote the value, which may be secret."""
    return Rule(f"self.matches('{pattern}')", re.compile(pattern).fullmatch, message)


def lasting(least: str, most: str) -> Rule:
    return Rule(
        f"self.matches('{durations.PATTERN}') && duration(self) >= duration('{least}')"
        f" && duration(self) <= duration('{most}')",
        lambda seconds: durations.parse(least) <= seconds <= durations.parse(most),
        f"must be a duration such as 90s or 1m30s, from {least} to {most}",
    )


# Written as text, and read as seconds.
Duration = Annotated[
    float,
    BeforeValidator(lambda text: durations.parse(text if isinstance(text, str) else "")),
    WithJsonSchema({"type": "string", "maxLength": 32}),
]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        allow_inf_nan=False,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        strict=True,
        use_attribute_docstrings=True,
        validate_default=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _as_the_api_server_reads_it(cls, fields: Any) -> Any:
        """`key:` with no value takes the default, and 5.0 is a whole number."""
        if not isinstance(fields, dict):
            return fields
        return {
            name: int(value) if isinstance(value, float) and value.is_integer() else value
            for name, value in fields.items()
            if value is not None or name not in map(to_camel, cls.model_fields)
        }
