"""external.metrics.k8s.io/v1beta1, as the API aggregator and the HPA call it."""

import re
from collections.abc import Callable
from http import HTTPStatus

from aiohttp import web

from queuescaler.resource.spec import NAME_LABEL
from queuescaler.resource.status import DESIRED_REPLICAS_METRIC, METRICS_GROUP, METRICS_VERSION, Status
from queuescaler.runtime.reporting import Key
from queuescaler.serving.front_proxy import FrontProxy
from queuescaler.serving.server import NAME, Allows, RefusalError, StatusOf, as_status, current_status

API_VERSION = f"{METRICS_GROUP}/{METRICS_VERSION}"
LONGEST_LINE = 2 * 1024 * 1024  # what the API server lets through, so that we can refuse it with a Status

METRICS: dict[str, Callable[[Status], float | None]] = {
    DESIRED_REPLICAS_METRIC: lambda status: status.desired_replicas,
    "queuescaler-waiting": lambda status: status.waiting,
    "queuescaler-oldest-age-seconds": lambda status: (
        0 if status.waiting == 0 and not status.prefetched else status.oldest_age_seconds
    ),
}

_SELECTOR = re.compile(rf" ?{re.escape(NAME_LABEL)}(?: ?==? ?({NAME})| in \(({NAME})\)) ?")


def application(proxy: FrontProxy, allows: Allows, status_of: StatusOf) -> web.Application:
    async def discovery(request: web.Request) -> web.Response:
        proxy.user_of(request)  # any will do: the aggregator asks under several names
        resources = [
            {"name": name, "singularName": "", "namespaced": True, "kind": "ExternalMetricValueList", "verbs": ["get"]}
            for name in METRICS
        ]
        body = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": API_VERSION, "resources": resources}
        return web.json_response(body)

    async def metric(request: web.Request) -> web.Response:
        user, namespace, name = proxy.user_of(request), request.match_info["namespace"], request.match_info["metric"]
        if name not in METRICS or not re.fullmatch(NAME, namespace):
            raise RefusalError(HTTPStatus.NOT_FOUND, f"a namespace has these metrics: {', '.join(METRICS)}")
        key = Key(namespace, _selected_name(request.query.get("labelSelector", "")))
        if not await allows(user, {"namespace": namespace, "verb": "list", "group": METRICS_GROUP, "resource": name}):
            raise RefusalError(HTTPStatus.FORBIDDEN, f"{user['user']} may not list {name} in {namespace}")
        status = await current_status(status_of, key)
        return web.json_response(_value_list(name, key, status))

    # The aggregator repeats the path in a header.
    limits = {"max_line_size": LONGEST_LINE, "max_field_size": LONGEST_LINE}
    app = web.Application(middlewares=[as_status], handler_args=limits)
    app.router.add_get(f"/apis/{API_VERSION}", discovery)
    app.router.add_get(f"/apis/{API_VERSION}/namespaces/{{namespace}}/{{metric}}", metric)
    return app


def _selected_name(selector: str) -> str:
    """Exactly one, because an HPA adds up all the items that it is given."""
    match = _SELECTOR.fullmatch(selector)
    if not match:
        raise RefusalError(HTTPStatus.BAD_REQUEST, f"the label selector must be {NAME_LABEL}=NAME")
    return match[1] or match[2]


def _value_list(name: str, key: Key, status: Status) -> dict[str, object]:
    value = METRICS[name](status)
    if value is None:
        raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, f"{name} is not known for {key}; see its conditions")
    item = {
        "metricName": name,
        "metricLabels": {NAME_LABEL: key.name},
        "timestamp": status.last_sample_time,
        "value": str(int(value)) if value == int(value) else f"{round(value * 1000)}m",
    }
    return {"kind": "ExternalMetricValueList", "apiVersion": API_VERSION, "metadata": {}, "items": [item]}
