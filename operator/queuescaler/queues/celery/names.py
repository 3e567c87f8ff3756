"""Which workers are ours. Every app on a database sends its heartbeats to the same channel."""

import fnmatch
import re

MAX_GENERATED_PREFIX = 58  # Kubernetes cuts the rest off a pod's name
MAX_HASH = 11  # that a Deployment adds, with its dash


def our_nodes(pattern: str | None, pod_prefix: str | None) -> re.Pattern[str]:
    """To be matched against a whole node name."""
    if pattern or not pod_prefix:
        return re.compile(fnmatch.translate(pattern or "*"))
    # An ordinal, or a hash and five characters. So worker- does not take in the pods of worker-slow.
    pod = re.escape(pod_prefix) + "[a-z0-9]+(-[a-z0-9]{5})?"
    if len(pod_prefix) + MAX_HASH > MAX_GENERATED_PREFIX:
        pod = re.escape(pod_prefix[:MAX_GENERATED_PREFIX]) + "[a-z0-9-]+"
    return re.compile(rf"(.*@)?{pod}([.@].*)?")
