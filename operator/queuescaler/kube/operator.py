"""The parts of one replica that talk to the API server, and the order in which they start."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from queuescaler.kube.client import kopf_watch
from queuescaler.kube.client.api import Api
from queuescaler.kube.client.cache import new_cache
from queuescaler.kube.client.watches import Watch, Watches
from queuescaler.kube.install.installation import Installation
from queuescaler.kube.install.leadership import Leadership, LeaseTimes
from queuescaler.kube.install.registration import Install, Registration
from queuescaler.kube.reconcile.controller import Controller
from queuescaler.kube.reconcile.leaderless import announce_while_leaderless
from queuescaler.kube.reconcile.workload import OperatorContext
from queuescaler.runtime.loop import Report


@dataclass(frozen=True)
class Options:
    installation: Installation
    watched_namespaces: Sequence[str] = ()
    issue_certificates: bool = True
    max_queuescalers: int = 1000
    lease_times: LeaseTimes = LeaseTimes()  # noqa: RUF009 (a tuple)


class Operator:
    def __init__(
        self,
        api: Api,
        options: Options,
        install: Install | None,
        on_report: Callable[[Report], None],
        watch: Watch = kopf_watch.watch,
    ) -> None:
        """With no `install`, the external metrics API is turned off."""
        cache = new_cache()
        self.turn_errors = 0
        self.leadership = leadership = Leadership(api, options.installation, options.lease_times)
        self._api = api
        self._watches = Watches(api, cache, options.watched_namespaces, watch)
        self._registration = Registration(
            api, options.installation, install, lambda: leadership.leading, issue=options.issue_certificates
        )
        self.context = OperatorContext(
            api.guarded(leadership.require_leader),
            cache,
            metrics_api=lambda: self._registration.metrics_api,
            uninstalling=lambda: leadership.uninstalling,
            on_report=on_report,
            leaving_policy=options.installation.leaving_policy,
            on_error=self._count_error,
        )
        self._controller = Controller(self.context, options.max_queuescalers)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watches.run())
            tasks.create_task(self._registration.run())
            await self._watches.filled.wait()
            await self._registration.tried.wait()
            tasks.create_task(
                announce_while_leaderless(self._api, self.context.cache, self.leadership.why_nobody_leads)
            )
            await self.leadership.run(self._controller.run)

    def liveness(self) -> str | None:
        """What is wrong that a restart might mend."""
        if stalled := self._controller.stalled():
            return f"{len(stalled)} loops have stalled, such as that of {stalled[0]}"
        return "the watches keep ending, though lists work" if self._watches.dead else None

    def readiness(self) -> str | None:
        return None if self.leadership.has_looked else "starting"

    def _count_error(self) -> None:
        self.turn_errors += 1
