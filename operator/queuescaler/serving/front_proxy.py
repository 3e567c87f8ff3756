"""TLS, and who a request is from. Only the API aggregator, by its client certificate, may name a user in headers."""

import json
import ssl
import tempfile
from collections.abc import Mapping
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import unquote

from aiohttp import web
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.x509.oid import NameOID

from queuescaler.serving.server import RefusalError


class FrontProxy:
    def __init__(self) -> None:
        self._installed: tuple[bytes, bytes, Mapping[str, str]] | None = None
        self._settings: Mapping[str, str] = {}
        # A context can't forget a CA, so each handshake is handed over to the newest one.
        self._current = self.listening_context = _new_context()
        self.listening_context.sni_callback = self._use_current

    def install(self, certificate: bytes, key: bytes, settings: Mapping[str, str]) -> None:
        """`settings` is the data of the ConfigMap extension-apiserver-authentication."""
        if (certificate, key, settings) == self._installed:
            return
        context = _new_context()
        try:
            with tempfile.NamedTemporaryFile() as file:  # ssl reads a key only from a file
                file.write(certificate + b"\n" + key)
                file.flush()
                context.load_cert_chain(file.name)
            # The ordinary client CA passes the handshake only so that its holders can be told 401.
            for name in ("requestheader-client-ca-file", "client-ca-file"):
                if name in settings:
                    context.load_verify_locations(cadata=settings[name])
        except ssl.SSLError as error:
            raise ValueError(f"a certificate or key is not usable: {error}") from None
        self._current, self._settings, self._installed = context, settings, (certificate, key, settings)

    def user_of(self, request: web.Request) -> dict[str, object]:
        """In the fields of a SubjectAccessReview."""
        connection = request.get_extra_info("ssl_object")
        certificate = connection.getpeercert(binary_form=True) if connection else None
        authorities = self._settings.get("requestheader-client-ca-file", "")
        if not certificate or not _is_the_proxy(certificate, authorities, self._names("allowed-names")):
            raise RefusalError(HTTPStatus.UNAUTHORIZED, "call this API through the Kubernetes API server")
        users, uids, groups = (self._values(request, kind) for kind in ("username", "uid", "group"))
        if not users:
            raise RefusalError(HTTPStatus.UNAUTHORIZED, "the request names no user")
        extra: dict[str, list[str]] = {}
        for prefix in self._names("extra-headers-prefix"):
            for header, value in request.headers.items():
                if header.lower().startswith(prefix.lower()):
                    extra.setdefault(unquote(header[len(prefix) :].lower()), []).append(value)
        return {"user": users[0], "uid": uids[0] if uids else "", "groups": groups, "extra": extra}

    def _values(self, request: web.Request, kind: str) -> list[str]:
        return [value for header in self._names(f"{kind}-headers") for value in request.headers.getall(header, ())]

    def _names(self, setting: str) -> tuple[str, ...]:
        return tuple(json.loads(self._settings.get(f"requestheader-{setting}") or "[]"))

    def _use_current(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: object) -> None:
        connection.context = self._current


def _new_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_OPTIONAL
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


@lru_cache(maxsize=16)
def _is_the_proxy(der: bytes, authorities: str, allowed_names: tuple[str, ...]) -> bool:
    """The handshake has checked its dates and its purpose, but not which of the two CAs signed it."""
    certificate = x509.load_der_x509_certificate(der)
    names = [name.value for name in certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)]
    if allowed_names and not (len(names) == 1 and names[0] in allowed_names):
        return False
    for authority in x509.load_pem_x509_certificates(authorities.encode()):
        try:
            certificate.verify_directly_issued_by(authority)
        except (ValueError, TypeError, InvalidSignature):
            continue
        return True
    return False
