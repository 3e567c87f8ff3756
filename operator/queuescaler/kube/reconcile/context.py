"""What all QueueScalers have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field

from queuescaler.kube.client.api import Api
from queuescaler.kube.client.cache import Cache
from queuescaler.kube.reconcile.plan import MetricsApi
from queuescaler.kube.reconcile.status_writer import WriteLimiter
from queuescaler.runtime.loop import Report
from queuescaler.runtime.reporting import Key, Latest


@dataclass(frozen=True)
class OperatorContext:
    api: Api
    cache: Cache
    metrics_api: Callable[[], MetricsApi]
    uninstalling: Callable[[], bool]
    on_report: Callable[[Report], None]
    on_error: Callable[[], None] = lambda: None
    latest: dict[Key, Latest] = field(default_factory=dict)
    limiter: WriteLimiter = field(default_factory=WriteLimiter)
