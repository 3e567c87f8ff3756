"""Checks a reply's shape, so that a foreign server's nonsense can't pass for a bug of ours further on."""

from typing import Any, TypeVar

from queuescaler.scaling.sample import Problem, UnmeasurableError

T = TypeVar("T")


def malformed(detail: str = "an unexpected reply") -> UnmeasurableError:
    return UnmeasurableError(Problem.REDIS_UNREACHABLE, f"The server did not answer as Redis ({detail}).")


def expect(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise malformed()
    return value


def optional(value: object, kind: type[T]) -> T | None:
    return None if value is None else expect(value, kind)


def pair(value: object) -> tuple[Any, Any]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise malformed()
    return value[0], value[1]
