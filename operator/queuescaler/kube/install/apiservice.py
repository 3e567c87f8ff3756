"""A cluster has room for one external-metrics server. We take the place only if it is free."""

import base64
import logging

from queuescaler.kube.client.api import Api
from queuescaler.kube.client.resources import APISERVICES, Object
from queuescaler.kube.install.installation import Installation
from queuescaler.resource.status import METRICS_GROUP, METRICS_VERSION

NAME = f"{METRICS_VERSION}.{METRICS_GROUP}"
PATH = APISERVICES.path(name=NAME)
_END = b"-----END CERTIFICATE-----\n"

log = logging.getLogger(__name__)


async def create(api: Api, installation: Installation, authority: bytes) -> Object:
    created = await api.apply(PATH, _manifest(installation, await installation.owner(api), authority))
    log.info("registered the external metrics API")
    return created


def trusts(found: Object, authority: bytes) -> bool:
    return authority in _bundle(found)


async def add_authority(api: Api, found: Object, authority: bytes) -> None:
    """The newest of the earlier CAs stays, for a replica that has not yet seen the new certificate."""
    previous = b"".join(_bundle(found).partition(_END)[:2])
    await _change(api, found, {"spec": {"caBundle": base64.b64encode(authority + previous).decode()}})


def writer_of_the_bundle(found: Object) -> str:
    writers = (
        each
        for each in found["metadata"].get("managedFields", ())
        if "f:caBundle" in each["fieldsV1"].get("f:spec", ())
    )
    return next((repr(each["manager"]) for each in writers), "something else")


def unavailability(found: Object) -> Object | None:
    conditions = found.get("status", {}).get("conditions", ())
    return next((each for each in conditions if (each["type"], each["status"]) == ("Available", "False")), None)


def _bundle(found: Object) -> bytes:
    return base64.b64decode(found["spec"].get("caBundle", ""))


async def withdraw(api: Api, installation: Installation) -> None:
    """Removes ours, if there is one. Left unanswered, it would block namespace deletion."""
    found = await api.find(PATH)
    if found and leads_to(found, installation):
        await api.delete(PATH, found["metadata"]["uid"])
    elif found:
        await disown(api, found, installation)


def _manifest(installation: Installation, owner: Object, authority: bytes) -> Object:
    return {
        "apiVersion": APISERVICES.api_version,
        "kind": "APIService",
        "metadata": {"name": NAME, "ownerReferences": [owner]},
        "spec": {
            "group": METRICS_GROUP,
            "version": METRICS_VERSION,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": {"namespace": installation.namespace, "name": installation.name, "port": 443},
            "caBundle": base64.b64encode(authority).decode(),
        },
    }


def leads_to(found: Object, installation: Installation) -> bool:
    service = found["spec"].get("service") or {}
    return (service.get("namespace"), service.get("name")) == (installation.namespace, installation.name)


async def disown(api: Api, found: Object, installation: Installation) -> None:
    """Someone took ours over. Uninstalling us must not delete what is now theirs."""
    owners = found["metadata"].get("ownerReferences", [])
    others = [owner for owner in owners if owner["name"] != installation.cluster_role]
    if others != owners:
        await _change(api, found, {"metadata": {"ownerReferences": others or None}})
        log.warning("another server has taken over the external metrics API")


async def _change(api: Api, found: Object, patch: Object) -> None:
    """Only if it is still as we saw it."""
    metadata = patch.get("metadata", {}) | {"resourceVersion": found["metadata"]["resourceVersion"]}
    await api.merge(PATH, patch | {"metadata": metadata})
