"""Asks the API server whether someone may do something, and remembers the answer for a while."""

import json
import time
from collections.abc import Mapping

from queuescaler.kube.api import Api
from queuescaler.kube.resources import ACCESS_REVIEWS

ALLOWED_FOR = 60.0  # seconds; longer than the HPA's period, or each of its reads would cost a review
DENIED_FOR = 10.0
MOST_REMEMBERED = 10_000


class Access:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._verdicts: dict[str, tuple[bool, float]] = {}

    async def allows(self, user: Mapping[str, object], action: Mapping[str, str]) -> bool:
        """Both are parts of a SubjectAccessReview: its user fields, and its resourceAttributes."""
        question = {**user, "resourceAttributes": action}
        key = json.dumps(question, sort_keys=True)
        allowed, until = self._verdicts.get(key, (False, 0.0))
        if time.monotonic() >= until:
            review = await self._api.create(ACCESS_REVIEWS.path(), {"spec": question})
            allowed = review["status"]["allowed"]
            if len(self._verdicts) >= MOST_REMEMBERED:
                self._verdicts.clear()
            self._verdicts[key] = allowed, time.monotonic() + (ALLOWED_FOR if allowed else DENIED_FOR)
        return allowed
