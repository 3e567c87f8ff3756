"""Which workers are ours. Every app on a database sends its heartbeats to the same channel."""

import fnmatch
import re

MAX_GENERATED_PREFIX = 58  # Kubernetes cuts the rest off a pod's name
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # Kubernetes leaves out vowels, so that what it makes up spells no word


def our_nodes(pattern: str | None, pod_prefix: str | None) -> re.Pattern[str]:
    """To be matched against a whole node name."""
    if pattern or not pod_prefix:
        return re.compile(fnmatch.translate(pattern or "*"))
    # An ordinal, or a hash or revision and five characters. So worker- does not take in the pods of worker-slow.
    generated = rf"{re.escape(pod_prefix[:MAX_GENERATED_PREFIX])}((\d+|{_RANDOM}{{1,10}})-?)?{_RANDOM}{{5}}"
    pod = rf"({re.escape(pod_prefix)}\d+|{generated})"
    return re.compile(rf"(.*@)?{pod}([.@].*)?")
