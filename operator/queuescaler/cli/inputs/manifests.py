"""Finds the QueueScaler in a file, and judges it as the API server would."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
import yaml
from pydantic import ValidationError

from queuescaler.cli.common import fail, problems_in
from queuescaler.resource.crd import LONGEST_NAME
from queuescaler.resource.spec import API_VERSION, KIND, NAME_PATTERN, Spec, parse_spec
from queuescaler.runtime.schedules import problems_with

LARGEST_FILE = 8 * 1024 * 1024
MAX_DEPTH = 100
MAX_ALIASED_BYTES = 8 * 2**20
NODE_BYTES = 16  # what a value counts for beside its text, so that empty ones aren't free
_TOP_LEVEL = {"apiVersion", "kind", "metadata", "spec", "status"}
_NOT_JSON_SPACE = re.compile(r"[^ \t\r\n]")

FileOption = Annotated[Path, typer.Option("--file", "-f", help="A YAML or JSON file that holds a QueueScaler.")]
NameOption = Annotated[str | None, typer.Option(help="Which QueueScaler, if the file holds several.")]


class Manifest(NamedTuple):
    namespace: str
    name: str
    spec: Spec


class _Loader(yaml.CSafeLoader):
    """Reads scalars as Kubernetes does: 1e-3 is a number, and 2024-01-01, 12:30 and = are text."""


_Loader.yaml_implicit_resolvers = {
    first: [
        (tag, re.compile(f"(?!.*:)(?:{pattern.pattern})", pattern.flags))
        for tag, pattern in resolvers
        if not tag.endswith((":timestamp", ":value"))
    ]
    for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]+$"), list("-+0123456789")
)


def read_manifest(path: Path, name: str | None) -> Manifest:
    objects = read_objects(path)
    found = [each for each in objects if each.get("kind") == KIND]
    if not found:
        kinds = ", ".join(sorted({repr(each.get("kind"))[:40] for each in objects})[:10])
        fail(f"{path} has nothing of kind {KIND}; its kinds are: {kinds}" if kinds else f"{path} holds no manifest")
    chosen = [document for document in found if name in (None, _metadata(document).get("name"))]
    names = ", ".join(repr(_metadata(document).get("name")) for document in found)
    if not chosen:
        fail(f"{path} has no {KIND} named {name!r}, only {names}")
    if len(chosen) > 1:
        fail(f"{path} has {len(chosen)} QueueScalers ({names}); choose one with --name")
    return _validate(path, chosen[0])


def read_objects(path: Path) -> list[dict[str, Any]]:
    """Every object in a YAML or JSON file, of any kind and not validated. A bad file ends the command."""
    return list(_objects(_documents(path)))


def _documents(path: Path) -> list[Any]:
    try:
        with nullcontext(typer.get_binary_stream("stdin")) if str(path) == "-" else path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            fail(f"{path} is larger than {LARGEST_FILE // 2**20} MiB")
        return _parse(data)
    except OSError as error:
        fail(f"{path}: {error.strerror}")
    except _LimitError as error:
        fail(f"{path} is refused: {error}")
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}" if error.problem_mark else "its end"
        problem = re.sub("(?<=for the tag) .*", "; put the value in quotes", error.problem or "")  # password: !secret
        fail(f"{path} is not valid YAML or JSON: at {where}, {problem} {error.context or ''}".strip())
    except yaml.reader.ReaderError as error:
        fail(f"{path} is not UTF-8 text: {error.reason}, at byte {error.position}")
    except (ValueError, LookupError, AttributeError):  # their text quotes the value, which may be a secret
        fail(f"{path} is not valid YAML: a value does not fit its type, such as !!int")


def _parse(data: bytes) -> list[Any]:
    """JSON is no subset of what libyaml reads: that refuses an escaped emoji or a long key, for example."""
    try:
        documents = list(_json_values(data.decode(json.detect_encoding(data))))
    except (ValueError, RecursionError):
        _check_limits(data)
        return list(yaml.load_all(data, _Loader))
    _check_json_depth(documents)
    return documents


def _json_values(text: str) -> Iterator[Any]:
    """One after another, as `jq '.items[]'` prints them."""
    decoder, end = json.JSONDecoder(parse_constant=str), 0  # NaN is text in YAML
    while start := _NOT_JSON_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _objects(documents: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for document in documents:
        items = document.get("items") if isinstance(document, dict) else document  # `kubectl get` gives a List
        if isinstance(items, list):
            yield from _objects(items)
        elif isinstance(document, dict):
            yield document


def _metadata(document: dict[str, Any]) -> dict[str, Any]:
    metadata = document.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def _validate(path: Path, document: dict[str, Any]) -> Manifest:
    name, namespace = _metadata(document).get("name"), _metadata(document).get("namespace") or "default"
    problems = [f"{key!r}: unknown field" for key in document if key not in _TOP_LEVEL]
    if document.get("apiVersion") != API_VERSION:
        problems.append(f"apiVersion: must be {API_VERSION}")
    for field, value in (("name", name), ("namespace", namespace)):
        if not isinstance(value, str) or len(value) > LONGEST_NAME or not re.fullmatch(NAME_PATTERN, value):
            problems.append(f"metadata.{field}: must be up to {LONGEST_NAME} lower-case letters, digits and hyphens")
    try:
        spec = parse_spec(document.get("spec"))
    except ValidationError as error:
        problems += problems_in(error)
    if problems:
        fail(f"{path}:\n  " + "\n  ".join(problems))
    for problem in problems_with(spec.schedules):
        typer.echo(f"warning: {problem}", err=True)
    return Manifest(namespace, str(name), spec)


class _LimitError(Exception):
    def __init__(self, event: yaml.Event | None, cause: str) -> None:
        super().__init__(f"at line {event.start_mark.line + 1}, {cause}" if event and event.start_mark else cause)


@dataclass
class _Extent:
    """Of a value, with its aliases written out."""

    size: int = NODE_BYTES
    depth: int = 0
    complete: bool = True


def _check_limits(data: bytes) -> None:
    """Measures YAML before it is built, since a few lines of aliases can stand for gigabytes. Merge keys count too."""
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


def _check_json_depth(documents: list[Any]) -> None:
    """JSON has no aliases, so it can be measured once it is built."""
    level, depth = documents, 0
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        _check_depth(None, depth)
        level = [value for each in level for value in (each.values() if isinstance(each, dict) else each)]


def _check_alias(event: yaml.AliasEvent, value: _Extent, aliased: int) -> None:
    if not value.complete:
        raise _LimitError(event, "an alias refers to a value that contains it")
    if aliased > MAX_ALIASED_BYTES:
        raise _LimitError(event, f"its aliases expand to more than {MAX_ALIASED_BYTES // 2**20} MiB")


def _check_depth(event: yaml.Event | None, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _LimitError(event, f"values are nested more than {MAX_DEPTH} deep")
