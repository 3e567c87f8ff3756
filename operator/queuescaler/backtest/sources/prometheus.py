"""Range queries, by Prometheus's HTTP API."""

import re
from base64 import b64encode
from collections.abc import Iterator
from http import HTTPStatus
from http.client import HTTPException
from typing import Literal
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pydantic import BaseModel, ValidationError

from queuescaler.backtest import BacktestError

TOKEN_VARIABLE = "QUEUESCALER_PROMETHEUS_TOKEN"
PAGE_POINTS = 2000  # Prometheus allows 11,000, but an answer for many series must also fit in memory
LARGEST_ANSWER = 64 * 2**20
LONGEST_QUERY = 4000
TIMEOUT_SECONDS = 130  # Prometheus gives up after 120, and says why

Labels = frozenset[tuple[str, str]]


class QueryError(BacktestError):
    """Prometheus was reached, and could not run the query."""


class Series(BaseModel):
    metric: dict[str, str]
    values: list[tuple[float, float]]

    @property
    def labels(self) -> Labels:
        """Without the name, which a function drops."""
        return frozenset(each for each in self.metric.items() if each[0] != "__name__")


class _Matrix(BaseModel):
    result: list[Series]


class _Success(BaseModel):
    status: Literal["success"]
    data: _Matrix
    warnings: list[str] = []


class _Failure(BaseModel):
    error: str


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        """urllib would send the token on to wherever it leads."""


def pages(start: int, end: int, step: int) -> Iterator[range]:
    """The times to ask about. The last is `end`."""
    times = range(start - (start - end) % step, end + 1, step)
    return (times[first : first + PAGE_POINTS] for first in range(0, len(times), PAGE_POINTS))


class Prometheus:
    def __init__(self, url: str, token: str) -> None:
        """`token` is a bearer token, or user:password, or empty."""
        if "@" in url:
            raise BacktestError(f"--prometheus must hold no login. Set {TOKEN_VARIABLE} to user:password instead.")
        if not _is_a_base_url(url):
            raise BacktestError("--prometheus must be a URL with no query, such as http://localhost:9090")
        if not token.isprintable() or not token.isascii():
            raise BacktestError(f"{TOKEN_VARIABLE} must be one line of ASCII text.")
        basic = b64encode(token.encode()).decode()
        self._url, self._secrets = url.rstrip("/"), [each for each in (basic, token, token.partition(":")[2]) if each]
        self._headers = {"Authorization": f"Basic {basic}" if ":" in token else f"Bearer {token}"} if token else {}
        self._opener = build_opener(_NoRedirects)
        self.warnings: dict[str, None] = {}  # such as that the answer is partial

    def query_range(self, query: str, times: range) -> list[Series]:
        fields = {"query": query, "start": times[0], "end": times[-1], "step": times.step}
        url = f"{self._url}/api/v1/query_range?{urlencode(fields, errors='replace')}"
        try:
            answer = _Success.model_validate_json(self._get(url))
        except ValidationError:
            raise BacktestError(f"{self._url} did not answer with series of numbers. Is it Prometheus's URL?") from None
        except (OSError, HTTPException, UnicodeError) as error:
            reason = self.quoted(str(getattr(error, "reason", error)))
            raise BacktestError(f"Prometheus at {self._url} could not be read: {reason}") from None
        self.warnings |= dict.fromkeys(f"Prometheus says: {self.quoted(each)}" for each in answer.warnings)
        return answer.data.result

    def quoted(self, text: str) -> str:
        """A server's words may repeat the token, or hold a terminal's escape codes."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return "".join(each if each.isprintable() else " " for each in text[:300])

    def _get(self, url: str) -> bytes:
        try:
            with self._opener.open(Request(url, headers=self._headers), timeout=TIMEOUT_SECONDS) as response:
                body: bytes = response.read(LARGEST_ANSWER + 1)
        except HTTPError as error:
            with error:
                raise self._refusal(error.code, error.read(LARGEST_ANSWER)) from None
        if len(body) > LARGEST_ANSWER:
            raise BacktestError(f"An answer is over {LARGEST_ANSWER // 2**20} MiB. Make --arrivals match fewer series.")
        return body

    def _refusal(self, status: int, body: bytes) -> BacktestError:
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            advice = f"{'Check' if self._headers else 'Set'} {TOKEN_VARIABLE}: a bearer token, or user:password."
            return BacktestError(f"Prometheus refused the login (HTTP {status}). {advice}")
        if status < HTTPStatus.BAD_REQUEST:
            return BacktestError(f"{self._url} redirects, which is not followed. Give the URL of Prometheus itself.")
        try:
            reason = self.quoted(_Failure.model_validate_json(body).error)
        except ValidationError:
            return BacktestError(f"{self._url} answered HTTP {status}. Is it Prometheus's URL, without /api/v1?")
        return QueryError(f"Prometheus could not run the query: {reason}")


def _is_a_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(re.fullmatch(r"https?://((?![?#])[!-~])+", url) and parts.hostname and parts.port != 0)
    except ValueError:  # a port that is no number, or a broken IPv6 address
        return False
