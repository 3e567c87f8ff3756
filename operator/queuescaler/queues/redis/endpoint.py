"""From a manifest and its Secrets to an address and credentials."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from queuescaler.resource.spec import Redis, SecretKey
from queuescaler.scaling.sample import Problem, UnmeasurableError

REDIS_PORT = 6379
SENTINEL_PORT = 26379

ReadSecret = Callable[[SecretKey], Awaitable[bytes]]


class Tls(NamedTuple):
    ca: bytes | None = None
    cert: bytes | None = None
    key: bytes | None = None
    server_name: str | None = None


@dataclass(frozen=True, repr=False)  # a repr could reach a log
class Endpoint:
    """Equal endpoints share their connections."""

    host: str = ""
    port: int = REDIS_PORT
    database: int = 0
    username: str | None = None
    password: str | None = None
    tls: Tls | None = None
    cluster: bool = False
    master_name: str = ""
    sentinels: tuple["Endpoint", ...] = ()


def parse_url(url: str, default_port: int = REDIS_PORT) -> Endpoint:
    """Stricter than redis-py's own, whose query options can name local files or turn verification off."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("redis", "rediss") and parts.hostname and not parts.query and not parts.fragment:
            return Endpoint(
                host=parts.hostname,
                port=parts.port or default_port,
                database=int(parts.path.strip("/") or 0),
                username=unquote(parts.username or "") or None,
                password=unquote(parts.password or "") or None,
                tls=Tls() if parts.scheme == "rediss" else None,
            )
    except ValueError:
        pass  # its text may quote part of a password
    raise UnmeasurableError(
        Problem.REDIS_UNREACHABLE,
        "The URL must be redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE] or rediss://..., with no options. "
        "Percent-encode any @, /, ?, # or % in a password.",
    )


async def resolve(redis: Redis, read_secret: ReadSecret, namespace: str | None) -> Endpoint:
    async def raw(source: SecretKey | None) -> bytes | None:
        return await read_secret(source) if source else None

    async def text(source: SecretKey | None) -> str | None:
        # `echo` and editors end a value with a newline, and no one means it.
        return (await raw(source) or b"").decode("utf-8-sig", "replace").rstrip("\r\n") or None

    tls = None
    if redis.tls:
        ca, cert, key = await raw(redis.tls.ca_from), await raw(redis.tls.cert_from), await raw(redis.tls.key_from)
        tls = Tls(ca, cert, key, redis.tls.server_name)

    def locate(url: str, default_port: int = REDIS_PORT) -> Endpoint:
        found = parse_url(url.strip(), default_port)
        return replace(found, host=_in_namespace(found.host, namespace), tls=tls or found.tls)

    if redis.sentinel:
        password = await text(redis.sentinel.password_from)
        sentinels = tuple(replace(locate(url, SENTINEL_PORT), password=password) for url in redis.sentinel.urls)
        found = Endpoint(master_name=redis.sentinel.master_name, sentinels=sentinels, tls=sentinels[0].tls)
    elif redis.host_from:
        found = locate(_url(await text(redis.host_from), await text(redis.port_from)))
    else:
        found = locate(redis.url or await text(redis.url_from) or "")
    return replace(
        found,
        cluster=redis.cluster,
        database=found.database if redis.database is None else redis.database,
        username=await text(redis.username_from) or found.username,
        password=await text(redis.password_from) or found.password,
    )


def _url(host: str | None, port: str | None) -> str:
    host = (host or "").strip()
    if host.count(":") > 1 and not host.startswith("["):
        host = f"[{host}]"
    return f"redis://{host}:{port.strip()}" if port else f"redis://{host}"


def _in_namespace(host: str, namespace: str | None) -> str:
    """A bare name would otherwise resolve in the operator's namespace, not the user's."""
    return host if namespace is None or "." in host or ":" in host else f"{host}.{namespace}.svc"
