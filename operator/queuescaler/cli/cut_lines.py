"""Recognizes what a full disk or a crash leaves in a recording: a line that stops short."""

import re

from pydantic_core import from_json

_SAMPLE_START = re.compile(r'(?=\{"time": )')  # no string holds this, since its quotes would be escaped


def is_cut(text: str) -> bool:
    """Whether it begins a JSON object, and nothing is wrong with it but that it ends."""
    return text.startswith("{") and _syntax_error(text).startswith("EOF while parsing")


def split_joined(line: str) -> list[str]:
    """Parts a line where a recorder appended to a cut one with no newline between. Any other line stays whole."""
    parts = [part for part in _SAMPLE_START.split(line) if part]
    if len(parts) > 1 and _syntax_error(line) and all(is_cut(part) or not _syntax_error(part) for part in parts):
        return parts
    return [line]


def _syntax_error(text: str) -> str:
    try:
        from_json(text.rstrip("\r\n").encode(errors="replace"))
    except ValueError as error:
        return str(error)
    return ""
