"""What the user is told about one ScaledObject. No text here may quote a value that could be a credential."""

from typing import Literal, NamedTuple

from pydantic import ValidationError


class NotConvertibleError(Exception):
    """Its text is the reason."""


class Note(NamedTuple):
    kind: Literal["to do", "changed", "dropped"]
    text: str


class Notes:
    def __init__(self) -> None:
        self._notes: dict[Note, None] = {}  # several triggers often give the same one

    def to_do(self, text: str) -> None:
        self._notes[Note("to do", text)] = None

    def changed(self, text: str) -> None:
        self._notes[Note("changed", text)] = None

    def dropped(self, setting: str, why: str = "QueueScaler has no such setting.") -> None:
        self._notes[Note("dropped", f"{setting}. {why}")] = None

    def urgent_first(self) -> list[Note]:
        return sorted(self._notes, key=lambda note: ("to do", "changed", "dropped").index(note.kind))


def causes(error: ValidationError) -> str:
    def cause(kind: str, message: str) -> str:
        return "must be an object" if kind == "model_type" else message.removeprefix("Value error, ")

    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {cause(e['type'], e['msg'])}" for e in error.errors())
