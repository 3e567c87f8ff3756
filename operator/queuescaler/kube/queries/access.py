"""Asks the API server who someone is and what they may do, and remembers the answers for a while."""

import asyncio
import hashlib
import json
import time
from collections.abc import Mapping

from queuescaler.kube.client.api import Api
from queuescaler.kube.client.resources import ACCESS_REVIEWS, TOKEN_REVIEWS, Object, Resource

AUDIENCE = "queuescaler"
YES_FOR = 60.0  # seconds; longer than the HPA's period, or each of its reads would cost a review
NO_FOR = 10.0
MOST_REMEMBERED = 10_000
TOKENS_AT_ONCE = 4  # anyone can send a token, and must not be able to crowd out our own calls


class Access:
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
