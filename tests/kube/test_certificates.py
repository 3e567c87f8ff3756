from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from queuescaler.kube.install.certificates import renewed

HOST = "queuescaler.queuescaler.svc"
NOW = datetime(2030, 1, 1, tzinfo=UTC)
ISSUED = renewed({}, HOST, NOW)
LEAF, BOTH = {"tls.crt", "tls.key"}, {"tls.crt", "tls.key", "ca.crt", "ca.key"}


@pytest.mark.parametrize(
    ("change", "host", "days", "replaced"),
    [
        ({}, HOST, 59, set()),
        ({}, HOST, 61, LEAF),
        ({}, HOST, 2500, BOTH),
        ({}, "other.queuescaler.svc", 0, LEAF),
        ({"tls.key": ISSUED["ca.key"]}, HOST, 0, LEAF),
        ({"tls.crt": b"damaged"}, HOST, 0, LEAF),
        ({"ca.key": b""}, HOST, 0, BOTH),
    ],
)
def test_only_what_is_near_its_end_or_wrong_is_replaced_and_the_result_verifies(change, host, days, replaced):
    then = NOW + timedelta(days=days)

    changes = renewed(ISSUED | change, host, then)

    assert set(changes) == replaced
    authority, leaf = (x509.load_pem_x509_certificate((ISSUED | changes)[name]) for name in ("ca.crt", "tls.crt"))
    verifier = PolicyBuilder().store(Store([authority])).time(then).build_server_verifier(x509.DNSName(host))
    assert verifier.verify(leaf, []) == [leaf, authority]
