"""Issues the certificate with which we serve the external metrics API, from a CA of our own."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CA_LIFETIME = timedelta(days=3650)
LIFETIME = timedelta(days=90)
CLOCK_SKEW = timedelta(hours=1)
RENEW_WITH = 1 / 3  # of its life left

_KEY_USAGES = (
    "digital_signature content_commitment key_encipherment data_encipherment key_agreement "
    "key_cert_sign crl_sign encipher_only decipher_only"
)

Pair = tuple[x509.Certificate, ec.EllipticCurvePrivateKey]


def renewed(data: Mapping[str, bytes], host: str, now: datetime) -> dict[str, bytes]:
    """The entries of the Secret to replace: none while all is well."""
    changes: dict[str, bytes] = {}
    authority = _usable(data, "ca", now)
    if authority is None:
        authority = _issue("queuescaler-ca", None, now)
        changes |= _entries("ca", authority)
    serving = _usable(data, "tls", now)
    if serving is None or not _is_for(serving[0], host, authority[0]):
        changes |= _entries("tls", _issue(host, authority, now))
    return changes


def _usable(data: Mapping[str, bytes], name: str, now: datetime) -> Pair | None:
    try:
        certificate = x509.load_pem_x509_certificate(data[f"{name}.crt"])
        key = serialization.load_pem_private_key(data[f"{name}.key"], None)
    except (KeyError, ValueError):
        return None
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    fresh = start <= now < end - RENEW_WITH * (end - start)
    if fresh and isinstance(key, ec.EllipticCurvePrivateKey) and key.public_key() == certificate.public_key():
        return certificate, key
    return None


def _is_for(certificate: x509.Certificate, host: str, authority: x509.Certificate) -> bool:
    extensions = [extension.value for extension in certificate.extensions]
    return _names(host) in extensions and _signed_by(authority) in extensions


def _issue(name: str, authority: Pair | None, now: datetime) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "queuescaler" if authority else name)])
    usage = "digital_signature" if authority else "key_cert_sign"
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(authority[0].subject if authority else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + (LIFETIME if authority else CA_LIFETIME))
        .add_extension(x509.BasicConstraints(ca=not authority, path_length=None if authority else 0), critical=True)
        .add_extension(x509.KeyUsage(**{each: each == usage for each in _KEY_USAGES.split()}), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
    if authority:
        for extension in (
            _names(name),
            _signed_by(authority[0]),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        ):
            builder = builder.add_extension(extension, critical=False)
    return builder.sign(authority[1] if authority else key, hashes.SHA256()), key


def _names(host: str) -> x509.SubjectAlternativeName:
    return x509.SubjectAlternativeName([x509.DNSName(host)])


def _signed_by(authority: x509.Certificate) -> x509.AuthorityKeyIdentifier:
    identifier = x509.SubjectKeyIdentifier.from_public_key(authority.public_key())
    return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier)


def _entries(name: str, pair: Pair) -> dict[str, bytes]:
    pem = serialization.Encoding.PEM
    return {
        f"{name}.crt": pair[0].public_bytes(pem),
        f"{name}.key": pair[1].private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    }
