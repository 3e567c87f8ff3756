"""A target that we put to sleep must not stay so when nothing is left to wake it."""

import logging

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.cache import Cache
from queuescaler.kube.reconcile.hands_off import rival_of
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.kube.reconcile.target import Target

log = logging.getLogger(__name__)


async def wake(api: Api, cache: Cache, scaler: QueueScaler) -> None:
    """A pause at zero is the user's own choice, and stays."""
    if scaler.spec.mode == "Advise" or scaler.pause is not None or rival_of(scaler, cache):
        return
    target = Target(api, cache, scaler.key.namespace, scaler.spec.scale_target_ref)
    scale = await target.read()
    if scale is None and target.failure:
        raise ApiError(target.failure)
    if scale and scale.replicas == 0:
        await target.write(1)
        log.info("%s: woke %s, which is no longer scaled", scaler.key, target)
