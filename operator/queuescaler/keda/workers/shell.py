"""Splits a container's command into words, as Kubernetes and a shell would. Nothing is run."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from queuescaler.keda.inputs.objects import Container, PodSpec
from queuescaler.keda.inputs.values import Context, container_variable
from queuescaler.keda.notes import NotConvertibleError, Notes

# These stand in a word for text that the input does not have. No real command holds them.
UNKNOWN, POD_NAME = "\x00", "\x01"
LONGEST_EXPANSION = 2**20

Expand = Callable[[str], str]

_NAME = "[A-Za-z_][A-Za-z0-9_]*"
_SUBSTITUTION = rf"\$(?:{_NAME}|[0-9@*#?$!]|\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}}|\((?:[^()]|\([^()]*\))*\))|`[^`]*`"
_TOKEN = re.compile(
    r"(?P<continuation>\\\n)|(?P<comment>(?<![^\s;&|(])#[^\n]*)"
    r"|(?P<redirection>(?:(?<!\S)[0-9]|&)?[<>]{1,3}&?[ \t]*[^\s;&|()<>]*)|(?P<end>[\n;&|()])|(?P<space>[ \t])"
    r"""|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|\\(?P<escaped>.)"""
    rf"|(?P<substitution>{_SUBSTITUTION})|(?P<plain>\w+|.)",
    re.DOTALL,
)
_IN_DOUBLE_QUOTES = re.compile(rf"""\\\n|\\([$`"\\])|({_SUBSTITUTION})""")


class Shell:
    """Of one container."""

    def __init__(self, context: Context, pod: PodSpec, container: Container) -> None:
        # Most variables in a command mean nothing to us, so looking one up makes no note.
        self._context, self._container = replace(context, notes=Notes()), container
        self.hostname = UNKNOWN if pod.host_network or pod.hostname else POD_NAME
        self._expanded = 0

    def arguments(self) -> list[str]:
        """With each $(NAME) filled in, as by the kubelet."""

        def fill(found: re.Match[str]) -> str:
            return "$" if found[0] == "$$" else found[0] if found[1] == "hostname" else self._or_unknown(found[1])

        words = self._container.command + self._container.args
        return [re.sub(rf"\$\$|\$\(({_NAME})\)", fill, str(word)) for word in words]

    def commands(self, script: str) -> Iterator[list[str]]:
        """The words of each simple command, in every branch."""
        assigned = {"".join(names) for names in re.findall(rf"(?<![-\w])({_NAME})=|\b(?:for|read) +({_NAME})", script)}

        def expand(text: str) -> str:
            if re.fullmatch(r"(\$\(|`)hostname( -[sf])?[)`]", text):
                return self.hostname
            # A default, as in ${NAME:-x}, does not count, since the image may set the variable.
            found = re.fullmatch(rf"\$({_NAME})|\$\{{({_NAME})(?::?[-=?].*)?\}}", text)
            name = found and (found[1] or found[2])
            return self._or_unknown(name) if name and name not in assigned else UNKNOWN

        return _split(script, expand)

    def variable(self, name: str) -> str | None:
        """None if the input does not show that it is set. A Secret's text is never used."""
        declared = next((each for each in reversed(self._container.env) if each.name == name), None)
        if declared and declared.value_from.field_ref:
            return POD_NAME if declared.value_from.field_ref.get("fieldPath") == "metadata.name" else UNKNOWN
        try:
            value = container_variable(self._context, self._container, name)
        except NotConvertibleError:
            value = None
        if value is None or value.text is None:
            return UNKNOWN if declared else self.hostname if name == "HOSTNAME" else None
        self._expanded += len(value.text)
        if self._expanded > LONGEST_EXPANSION:
            raise NotConvertibleError(f"the workers' command expands to more than {LONGEST_EXPANSION} characters.")
        return UNKNOWN if value.confidential else value.text

    def _or_unknown(self, name: str) -> str:
        return self.variable(name) or UNKNOWN


def _split(script: str, expand: Expand) -> Iterator[list[str]]:
    """shlex would lose the quotes, which say whether a variable is filled in, and whether it is split into words."""
    words: list[str] = []
    word: str | None = None
    for token in _TOKEN.finditer(script + "\n"):
        kind = token.lastgroup or ""
        if kind in ("continuation", "comment"):
            continue
        if kind in ("space", "redirection", "end"):
            pieces: list[str | None] = [None, None]
        elif kind == "substitution":
            pieces = [piece or None for piece in re.split(r"\s+", expand(token[0]))]
        elif kind == "double":
            pieces = [_IN_DOUBLE_QUOTES.sub(lambda part: expand(part[2]) if part[2] else part[1] or "", token[kind])]
        else:
            pieces = [token[kind]]
        for position, piece in enumerate(pieces):  # a word ends between each two
            if position and word is not None:
                words.append(word)
                word = None
            if piece is not None:
                word = (word or "") + piece
        if kind == "end" and words:
            yield words
            words = []
