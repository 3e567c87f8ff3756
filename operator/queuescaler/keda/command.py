"""What the workers' command says of their library. It may hold the broker's password, so it is never quoted."""

import re

from queuescaler.keda.values import Context


def runs_celery(context: Context) -> bool:
    workload = context.inventory.workload(context.namespace, context.target)
    for container in workload.spec.template.spec.containers if workload else ():
        # Split again, since `sh -c` has the whole command in one argument.
        words = re.split(r"""[\s;&|"']+""", " ".join(map(str, container.command + container.args)))
        programs = [word.rpartition("/")[2] for word in words]
        if "celery" in programs and "worker" in words[programs.index("celery") :]:
            return True
    return False
