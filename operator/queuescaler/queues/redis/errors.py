"""Failures, in our own words. An exception's text may hold an address from a Secret, or whatever a server sent."""

import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from redis import exceptions

from queuescaler.queues.redis.deadline import answered
from queuescaler.queues.redis.replies import malformed
from queuescaler.scaling.sample import Problem, UnmeasurableError

TOO_OLD = "Streams need Redis 7.0 or later, or Valkey: older servers don't count the entries added."
TIMED_OUT = "Redis did not answer in time."

_UNKNOWN_COMMAND = re.compile(r"(?:unknown|unsupported) (?:sub)?command\W*(\w*)", re.IGNORECASE)
_REFUSED_COMMAND = re.compile(r"permissions to run the '(\w*)")
_CLIENT_COMMANDS = ("AUTH", "SELECT", "CLUSTER", "COMMAND", "ASKING")  # which redis-py sends unasked

_EXPLANATIONS: tuple[tuple[type[BaseException], Problem, str], ...] = (
    (exceptions.AuthenticationError, Problem.AUTH_FAILED, "Redis wants another user name or password."),
    (exceptions.MovedError, Problem.REDIS_UNREACHABLE, "This is a Redis Cluster: set redis.cluster to true."),
    (exceptions.BusyLoadingError, Problem.REDIS_UNREACHABLE, "Redis is still loading its data."),
    (ssl.SSLCertVerificationError, Problem.REDIS_UNREACHABLE, "The server's certificate is not trusted for its name."),
    (ssl.SSLError, Problem.REDIS_UNREACHABLE, "TLS failed: check the port, the CA and the client certificate."),
    (socket.gaierror, Problem.REDIS_UNREACHABLE, "The host name does not resolve."),
    (ConnectionRefusedError, Problem.REDIS_UNREACHABLE, "The connection to Redis was refused."),
    (TimeoutError, Problem.REDIS_UNREACHABLE, TIMED_OUT),
    (exceptions.RedisClusterException, Problem.REDIS_UNREACHABLE, "No node of a Redis Cluster could serve the key."),
    (exceptions.ConnectionError, Problem.REDIS_UNREACHABLE, "The connection to Redis failed or was closed."),
)


class ClientError(UnmeasurableError):
    """In our words, since the client's own can quote a credential. `original` is for callers who own the client."""

    def __init__(self, explanation: UnmeasurableError, original: Exception) -> None:
        super().__init__(explanation.problem, str(explanation))
        self.original = original


@contextmanager
def explained(command: str) -> Iterator[None]:
    """For the client's call and nothing else: whatever listens on that port decides what the client raises."""
    try:
        yield
    except Exception as error:
        raise explain(error, command) from None
    answered()


def explain(error: Exception, command: str) -> ClientError:
    return ClientError(_explanation(error, command), error)


def _explanation(error: Exception, command: str) -> UnmeasurableError:
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, exceptions.ResponseError) and (unknown := _UNKNOWN_COMMAND.match(str(cause))):
            message = f"The server, or a proxy before it, does not know the command {_named(unknown[1], command)}."
            return UnmeasurableError(Problem.UNSUPPORTED_SERVER, message)
        if isinstance(cause, exceptions.NoPermissionError):
            refused = _REFUSED_COMMAND.search(str(cause))
            what = _named(refused[1], command) if refused else f"{command} on one of the queue's keys"
            return UnmeasurableError(Problem.AUTH_FAILED, f"The Redis user may not run {what}.")
    for kind, problem, message in _EXPLANATIONS:
        if any(isinstance(cause, kind) for cause in causes):
            return UnmeasurableError(problem, message)
    if "DB index" in str(error):
        return UnmeasurableError(Problem.REDIS_UNREACHABLE, "The server has no database of that number.")
    return malformed(type(error).__name__)


def _named(by_the_server: str, sent: str) -> str:
    return next((name for name in _CLIENT_COMMANDS if name == by_the_server.upper()), sent)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
