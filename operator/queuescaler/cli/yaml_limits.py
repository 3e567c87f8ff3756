"""Measures YAML before it is built, since a few lines of aliases can stand for gigabytes."""

from dataclasses import dataclass
from typing import Any

import yaml

MAX_DEPTH = 100
MAX_ALIASED_BYTES = 8 * 2**20
NODE_BYTES = 16  # what a value counts for beside its text, so that empty ones aren't free


class YamlLimitError(Exception):
    def __init__(self, event: yaml.Event | None, cause: str) -> None:
        super().__init__(f"at line {event.start_mark.line + 1}, {cause}" if event and event.start_mark else cause)


@dataclass
class _Extent:
    """Of a value, with its aliases written out."""

    size: int = NODE_BYTES
    depth: int = 0
    complete: bool = True


def check_limits(data: bytes) -> None:
    """Raises YamlLimitError, or the parser's own errors. A merge key's value is an alias like any other."""
    anchors: dict[str | None, _Extent] = {}
    parents: list[_Extent] = []
    aliased = 0
    for event in yaml.parse(data, yaml.CSafeLoader):
        match event:
            case yaml.CollectionStartEvent():
                anchors[event.anchor] = value = _Extent(depth=1, complete=False)
                _check_depth(event, len(parents) + 1)
                parents.append(value)
                continue
            case yaml.CollectionEndEvent():
                value = parents.pop()
                value.complete = True
            case yaml.ScalarEvent():
                anchors[event.anchor] = value = _Extent(NODE_BYTES + len(event.value))
            case yaml.AliasEvent():
                value = anchors.get(event.anchor, _Extent())  # the loader reports an unknown one
                aliased += value.size
                _check_alias(event, value, aliased)
                _check_depth(event, len(parents) + value.depth)
            case _:  # between documents, which don't share anchors
                anchors.clear()
                continue
        if parents:
            parents[-1].size += value.size
            parents[-1].depth = max(parents[-1].depth, value.depth + 1)


def check_json_depth(documents: list[Any]) -> None:
    """JSON has no aliases, so it can be measured once it is built."""
    level, depth = documents, 0
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        _check_depth(None, depth)
        level = [value for each in level for value in (each.values() if isinstance(each, dict) else each)]


def _check_alias(event: yaml.AliasEvent, value: _Extent, aliased: int) -> None:
    if not value.complete:
        raise YamlLimitError(event, "an alias refers to a value that contains it")
    if aliased > MAX_ALIASED_BYTES:
        raise YamlLimitError(event, f"its aliases expand to more than {MAX_ALIASED_BYTES // 2**20} MiB")


def _check_depth(event: yaml.Event | None, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise YamlLimitError(event, f"values are nested more than {MAX_DEPTH} deep")
