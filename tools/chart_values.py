"""Reads the chart's values.yaml, comments and all, as a JSON schema."""

import json
from itertools import takewhile
from typing import Any

import yaml

_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
_DIRECTIVE = "@schema "


def schema(text: str) -> dict[str, Any]:
    """A value's type is that of its default. The comment above describes it, and may add to it with @schema."""
    root = _mapping(yaml.compose(text), yaml.safe_load(text), text.splitlines())
    root["properties"]["global"] = {"type": "object"}  # Helm passes it to every subchart
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | root


def _mapping(node: Any, defaults: dict[str, Any], lines: list[str]) -> dict[str, Any]:
    properties = {}
    for key, child in node.value:
        above = takewhile(lambda line: line.lstrip().startswith("#"), reversed(lines[: key.start_mark.line]))
        comments = [line.strip("# ") for line in above][::-1]
        given: dict[str, Any] = next(
            (json.loads(c.removeprefix(_DIRECTIVE)) for c in comments if c.startswith(_DIRECTIVE)), {}
        )
        default = defaults[key.value]
        if isinstance(default, dict) and default and not given:
            properties[key.value] = _mapping(child, default, lines)
        else:
            description = " ".join(comment for comment in comments if not comment.startswith(_DIRECTIVE))
            properties[key.value] = {
                "type": _TYPES[type(default)],
                "description": description,
                "default": default,
            } | given
    return {"type": "object", "additionalProperties": False, "properties": properties}
