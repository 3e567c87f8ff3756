"""What the servers ask of the cluster: a QueueScaler's status, who a caller is, and what they may do."""

import asyncio
import hashlib
import json
import time
from collections.abc import Mapping

from queuescaler.kube.client.api import Api
from queuescaler.kube.client.cache import stored_status
from queuescaler.kube.client.resources import ACCESS_REVIEWS, QUEUESCALERS, TOKEN_REVIEWS, Object, Resource
from queuescaler.kube.install.leadership import Leadership
from queuescaler.kube.reconcile.workload import OperatorContext
from queuescaler.resource.status import Status
from queuescaler.runtime.reporting import STALE_AFTER, Key

AUDIENCE = "queuescaler"
YES_FOR = 60.0  # seconds; longer than the HPA's period, or each of its reads would cost a review
NO_FOR = 10.0
MOST_REMEMBERED = 10_000
TOKENS_AT_ONCE = 4  # anyone can send a token, and must not be able to crowd out our own calls


class Answers:
    """A current status, or none. Both replicas give the same desired count."""

    def __init__(self, context: OperatorContext, leadership: Leadership) -> None:
        self._context, self._leadership = context, leadership

    async def status_of(self, key: Key, *, from_memory: bool = False) -> Status | None:
        """None if there is no such QueueScaler. Raises LookupError sooner than give an old number."""
        watched = self._context.cache[QUEUESCALERS].get(key)
        if not watched:
            return None
        if self._leadership.leading:
            latest = self._context.latest.get(key)
            if latest and latest.is_current():
                return latest.status
            if latest or time.monotonic() - self._leadership.since > STALE_AFTER:
                raise LookupError(f"there is no recent decision for {key}")
        elif not self._leadership.someone_leads:
            raise LookupError("no replica of the operator has led lately")
        if from_memory:
            return stored_status(watched)
        found = await self._context.api.find(QUEUESCALERS.path(*key))
        return Status.model_validate(found.get("status", {})) if found else None


class Access:
    """Remembers the API server's answers for a while."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._answers: dict[bytes, tuple[Object, float]] = {}
        self._at_once = {TOKEN_REVIEWS: asyncio.Semaphore(TOKENS_AT_ONCE), ACCESS_REVIEWS: asyncio.Semaphore(16)}

    async def allows(self, user: Mapping[str, object], action: Mapping[str, str]) -> bool:
        return bool((await self._review(ACCESS_REVIEWS, {**user, "resourceAttributes": action})).get("allowed"))

    async def user_of(self, token: str) -> Mapping[str, object] | None:
        """A token made for us alone, or else an ordinary one."""
        for audiences in ([AUDIENCE], []):
            status = await self._review(TOKEN_REVIEWS, {"token": token, "audiences": audiences})
            if status.get("authenticated"):
                user = dict(status["user"])
                return {"user": user.pop("username"), **user}
        return None

    async def _review(self, kind: Resource, question: Object) -> Object:
        key = hashlib.sha256(json.dumps(question, sort_keys=True).encode()).digest()
        status, until = self._answers.get(key, ({}, 0.0))
        if time.monotonic() >= until:
            async with self._at_once[kind]:
                status = (await self._api.create(kind.path(), {"spec": question}))["status"]
            if len(self._answers) >= MOST_REMEMBERED:
                self._answers.clear()
            is_yes = status.get("allowed") or status.get("authenticated")
            self._answers[key] = status, time.monotonic() + (YES_FOR if is_yes else NO_FOR)
        return status
