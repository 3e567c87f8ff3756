"""Failures, in our own words. An exception's text may hold an address from a Secret, or whatever a server sent."""

import socket
import ssl
from collections.abc import Iterator

from redis import exceptions

from queuescaler.scaling.sample import Problem, UnmeasurableError

TOO_OLD = "Redis 7.0 or later is needed, or Valkey: older servers don't count the entries added."

_EXPLANATIONS: tuple[tuple[type[BaseException], Problem, str], ...] = (
    (exceptions.NoPermissionError, Problem.AUTH_FAILED, "The Redis user may not run a read command on this stream."),
    (exceptions.AuthenticationError, Problem.AUTH_FAILED, "Redis wants another user name or password."),
    (exceptions.MovedError, Problem.REDIS_UNREACHABLE, "This is a Redis Cluster: set redis.cluster to true."),
    (exceptions.BusyLoadingError, Problem.REDIS_UNREACHABLE, "Redis is still loading its data."),
    (ssl.SSLCertVerificationError, Problem.REDIS_UNREACHABLE, "The server's certificate is not trusted for its name."),
    (ssl.SSLError, Problem.REDIS_UNREACHABLE, "TLS failed: check the port, the CA and the client certificate."),
    (socket.gaierror, Problem.REDIS_UNREACHABLE, "The host name does not resolve."),
    (ConnectionRefusedError, Problem.REDIS_UNREACHABLE, "The connection to Redis was refused."),
    (TimeoutError, Problem.REDIS_UNREACHABLE, "Redis did not answer in time."),
    (exceptions.RedisClusterException, Problem.REDIS_UNREACHABLE, "No node of a Redis Cluster could serve the stream."),
    (exceptions.ConnectionError, Problem.REDIS_UNREACHABLE, "The connection to Redis failed or was closed."),
)


def explain(error: Exception) -> UnmeasurableError:
    causes = list(_causes(error))
    for kind, problem, message in _EXPLANATIONS:
        if any(isinstance(cause, kind) for cause in causes):
            return UnmeasurableError(problem, message)
    if "unknown command" in str(error):
        return UnmeasurableError(Problem.UNSUPPORTED_SERVER, TOO_OLD)
    if "DB index" in str(error):
        return UnmeasurableError(Problem.REDIS_UNREACHABLE, "The server has no database of that number.")
    return UnmeasurableError(Problem.REDIS_UNREACHABLE, f"The server did not answer as Redis ({type(error).__name__}).")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
