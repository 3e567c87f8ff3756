"""Writes manifests and notes so that a user's text stays text, for Kubernetes and for a terminal."""

import json
import re
from typing import Any

import yaml

from queuescaler.keda.convert import Converted, Refused
from queuescaler.runtime.text import printable

# PyYAML leaves y, n, 1e3 and 0o7 unquoted, and Kubernetes reads them as booleans and numbers.
_PLAIN = re.compile(r"(?![yYnN]$)[A-Za-z][-A-Za-z0-9_./:]*|([0-9]+(ms|s|m|h))+")


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if _PLAIN.fullmatch(text) else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(manifest: dict[str, Any]) -> str:
    is_printable = json.dumps(manifest, ensure_ascii=False).isprintable()
    return yaml.dump(
        manifest, Dumper=_Dumper, sort_keys=False, explicit_start=True, allow_unicode=is_printable, width=4096
    )


def as_notes(result: Converted | Refused) -> str:
    if isinstance(result, Refused):
        lines = [f"  not converted: {result.reason}"]
    else:
        lines = [f"  {note.kind}: {note.text}" for note in result.notes]
    return "\n".join(map(_escaped, [f"{result.source}:", *lines]))


def _escaped(line: str) -> str:
    return printable(line)
