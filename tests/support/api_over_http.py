"""Lists and watches on loopback, for the real kopf. A real API server can't be made to fail a watch on demand."""

import asyncio
import json
from contextlib import asynccontextmanager

from aiohttp import web

from queuescaler.kube.client.cache import WATCHED

KINDS = {
    "queuescalers": "QueueScaler",
    "horizontalpodautoscalers": "HorizontalPodAutoscaler",
    "deployments": "Deployment",
    "statefulsets": "StatefulSet",
}


class ApiOverHttp:
    def __init__(self, deployment, count):
        """It has `count` Deployments, each made by `deployment(number)`, and nothing else."""
        self.refusal = None  # an HTTP status for every request
        self.watchers = []  # a queue of events for each open watch of Deployments
        self._deployment, self._count = deployment, count

    def tell(self, kind, found):
        for watcher in self.watchers:
            watcher.put_nowait({"type": kind, "object": found})

    def hang_up(self):
        for watcher in self.watchers:
            watcher.put_nowait(None)

    @asynccontextmanager
    async def serving(self, kubeconfig):
        application = web.Application()
        application.router.add_route("*", "/{path:.*}", self._answer)
        runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{runner.addresses[0][1]}"}}],
            "users": [{"name": "a", "user": {"token": "none"}}],
        }
        kubeconfig.write_text(json.dumps(config))
        try:
            yield self
        finally:
            await runner.cleanup()

    async def _answer(self, request):
        if self.refusal:
            return web.json_response({"kind": "Status", "code": self.refusal, "message": "no"}, status=self.refusal)
        if discovery := _discovery(request.path):
            return web.json_response(discovery)
        plural = request.path.rpartition("/")[2]
        if plural not in KINDS:
            return web.json_response({"kind": "Status", "code": 404, "message": "not found"}, status=404)
        if request.query.get("watch"):
            return await self._watch(request, plural)
        total, first = self._count * (plural == "deployments"), int(request.query.get("continue") or 0)
        end = min(total, first + int(request.query.get("limit", total)))
        metadata = {"resourceVersion": "1", "continue": str(end) if end < total else ""}
        return web.json_response({"metadata": metadata, "items": list(map(self._deployment, range(first, end)))})

    async def _watch(self, request, plural):
        response, events = web.StreamResponse(), asyncio.Queue()
        await response.prepare(request)
        watchers = self.watchers if plural == "deployments" else []
        watchers.append(events)
        try:
            while event := await events.get():
                await response.write(json.dumps(event).encode() + b"\n")
        finally:
            watchers.remove(events)
        return response


def _discovery(path):
    if path == "/api":
        return {"versions": ["v1"]}
    if path == "/api/v1":  # kopf starts no watch until it has seen this
        return {"resources": [{"name": "namespaces", "singularName": "", "kind": "Namespace", "namespaced": False}]}
    if path == "/apis":
        versions = {tuple(each.api_version.split("/")) for each in WATCHED}
        return {
            "groups": [
                {"name": group, "preferredVersion": {"version": version}, "versions": [{"version": version}]}
                for group, version in versions
            ]
        }
    found = [each.plural for each in WATCHED if path == f"/apis/{each.api_version}"]
    verbs = ["list", "watch", "patch"]
    resources = [
        {"name": plural, "singularName": "", "kind": KINDS[plural], "namespaced": True, "verbs": verbs}
        for plural in found
    ]
    return {"resources": resources} if found else None
