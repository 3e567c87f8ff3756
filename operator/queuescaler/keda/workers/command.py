"""What the workers' command says of Celery or RQ. It may hold the broker's password, so it is never quoted."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from queuescaler.keda.inputs.values import Context
from queuescaler.keda.workers.shell import POD_NAME, UNKNOWN, Shell

DEEPEST_SHELL = 4
_NOT_WRAPPERS = ("echo", "printf", "logger", "grep", "pgrep", "pkill")  # they may be given the words "celery worker"


class Syntax(NamedTuple):
    """The options that take a value, and those that don't. A short one that we use is written as -s=--long."""

    valued: str
    flags: str


CELERY = Syntax("-A --app -b --broker --result-backend --loader --config --workdir", "-C -q")
CELERY_WORKER = Syntax(
    f"{CELERY.valued} -Q=--queues -X=--exclude-queues -c=--concurrency -P=--pool -n=--hostname --autoscale -S "
    "--statedb -l --loglevel -O --optimization --prefetch-multiplier --time-limit --soft-time-limit -I --include "
    "--max-tasks-per-child --max-memory-per-child --heartbeat-interval -s --schedule-filename --schedule --scheduler "
    "-f --logfile --pidfile --uid --gid --umask --executable",
    "-D -E -B --without-heartbeat",
)
_RQ = (
    "-c=--config -u=--url -S --serializer -P --path -j --job-class -w --worker-class --queue-class --connection-class "
    "--exception-handler --log-format --date-format --sentry-dsn --sentry-ca-certs --settings --pythonpath"
)
RQ_WORKER = Syntax(
    f"{_RQ} -n --name -ds --dequeue-strategy --logging_level --results-ttl --worker-ttl --maintenance-interval "
    "--job-monitoring-interval --pid --max-jobs --max-idle-time",
    "-b --burst -v --verbose -q --quiet -s --with-scheduler -d --disable-default-exception-handler "
    "--disable-job-desc-logging",
)
RQ_POOL = Syntax(f"{_RQ} -n=--num-workers -l --logging-level", "-b --burst -v --verbose -q --quiet")


class WorkerCommand(NamedTuple):
    library: str
    queues: list[str]
    doubt: str = ""  # why the worker may read other queues too
    excluded: tuple[str, ...] = ()
    concurrency: int | None = None
    node_name: str = ""  # may hold POD_NAME and UNKNOWN
    without_heartbeat: bool = False
    solo: bool = False
    key_prefix: str | None = None
    broker: str = ""  # its URL, if the input shows all of it


class _Arguments(NamedTuple):
    options: dict[str, str]
    words: list[str]  # the rest


def worker_commands(context: Context) -> list[WorkerCommand]:
    """Of every container in the workload, if that is in the input."""
    workload = context.inventory.workload(context.namespace, context.target)
    if workload is None:
        return []
    pod = workload.spec.template.spec
    shells = [Shell(context, pod, container) for container in pod.containers]
    return [worker for shell in shells for worker in _find(shell, shell.arguments(), DEEPEST_SHELL)]


def _find(shell: Shell, words: list[str], depth: int) -> Iterator[WorkerCommand]:
    """Whatever stands before the program is taken for a wrapper, such as tini, env or python -m."""
    for position, word in enumerate(words):
        program = word.rpartition("/")[2]
        if re.search(r"\s", word) or (position and re.fullmatch("-[a-z]*c", words[position - 1]) and "$" in word):
            scripts = shell.commands(word) if depth else ()
            if found := [worker for command in scripts for worker in _find(shell, command, depth - 1)]:
                yield from found
                return
        elif program in _NOT_WRAPPERS:
            return
        elif program in ("celery", "rq", "rq.cli", "rqworker", "rqworker-pool"):
            rest = words[position + 1 :]
            if worker := _celery(shell, rest) if program == "celery" else _rq(shell, words[:position], program, rest):
                yield worker
                return


def _parse(words: list[str], syntax: Syntax, *, until_word: bool = False) -> _Arguments:
    """As click does: the last of an option wins, and -Ec4 is -E -c 4."""
    valued = {name: each.rpartition("=")[2] for each in syntax.valued.split() for name in each.split("=")}
    flags, found, rest = syntax.flags.split(), _Arguments({}, []), words[::-1]
    while rest:
        word = rest.pop()
        name, equals, value = word.partition("=")
        if word == "--":
            found.words.extend(reversed(rest))
            break
        if not word.startswith("-"):
            if until_word and UNKNOWN not in word:
                return _Arguments(found.options, [word, *reversed(rest)])
            found.words.append(word)
        elif name in valued and (len(name) > 2 or not equals):
            found.options[valued[name]] = value if equals else rest.pop() if rest else UNKNOWN
        elif word in flags:
            found.options[word] = "true"
        elif word[:2] in valued:
            found.options[valued[word[:2]]] = word[2:]
        elif word[:2] in flags:
            rest.append(f"-{word[2:]}")
        elif not equals and not until_word and rest and not rest[-1].startswith("-"):
            # The word after an option that we don't know may be its value.
            found.words.append(UNKNOWN if UNKNOWN in rest.pop() else "")
    return found


def _celery(shell: Shell, words: list[str]) -> WorkerCommand | None:
    general, words = _parse(words, CELERY, until_word=True)
    if words[:1] != ["worker"]:
        return None
    given, others = _parse(words[1:], CELERY_WORKER)

    def option(name: str) -> str:
        variable = f"CELERY_WORKER_{name.upper().replace('-', '_')}"
        return given.get(f"--{name}", shell.variable(variable) or "")

    named, excluded = ([name for name in option(key).split(",") if name] for key in ("queues", "exclude-queues"))
    hidden_options = any(UNKNOWN in word for word in others)
    if hidden_options or not all(map(_is_known, named + excluded)):
        doubt = "has a variable whose text is not in the input, or is in a Secret"
    else:
        doubt = "" if named else "has no -Q, so they read the app's task_queues"
    pool, autoscale = option("pool"), option("autoscale")
    if pool == "solo":
        concurrency: int | None = 1
    elif hidden_options or not _is_known(pool) or (autoscale and pool == "threads"):  # that pool can't grow
        concurrency = None
    else:
        concurrency = _largest(autoscale or option("concurrency"))
    general |= given
    broker = general.get("-b") or general.get("--broker") or shell.variable("CELERY_BROKER_URL")
    broker = shell.variable("CELERY_BROKER_READ_URL") or broker or ""
    return WorkerCommand(
        "celery",
        [name for name in named if _is_known(name) and name not in excluded],
        doubt,
        tuple(excluded),
        concurrency,
        _node_name(option("hostname"), shell.hostname),
        without_heartbeat=option("without-heartbeat").lower() in ("1", "true", "t", "yes", "y", "on"),
        solo=pool == "solo",
        broker=broker if _is_known(broker) else "",
    )


def _node_name(option: str, hostname: str) -> str:
    """As celery.utils.nodenames makes it. %d is the domain, which a pod's hostname lacks."""
    name, host = option.split("@", 1) if "@" in option else ("", option)
    letters = {"h": hostname, "n": hostname, "d": ""}
    node = re.sub(r"%(\w)", lambda found: letters.get(found[1], UNKNOWN), f"{name or 'celery'}@{host or '%h'}")
    return node.replace("$", UNKNOWN)


def _rq(shell: Shell, before: list[str], program: str, words: list[str]) -> WorkerCommand | None:
    if not program.startswith("rqworker"):
        if words[:1] not in (["worker"], ["worker-pool"]):
            return None
        program, words = f"rq{words[0]}", words[1:]
    syntax = RQ_POOL if program == "rqworker-pool" else RQ_WORKER
    framework = any(re.search(r"(manage\.py|django-admin|flask)$", word) for word in before)
    if framework:  # Django's -v takes a level
        syntax = syntax._replace(valued=f"{syntax.valued} -v")
    options, named = _parse(words, syntax)
    queues = [name for name in named if name and _is_known(name) and "://" not in name]
    if len(queues) < len(named):
        doubt = "has an option that is not known, or a variable whose text is not in the input or is in a Secret"
    elif not named and (framework or "--config" in options or shell.variable("RQ_CONFIG")):
        doubt = "names no queue, so they read those in their settings"
    else:
        doubt, queues = "", queues or ["default"]
    prefix = shell.variable("RQ_KEY_PREFIX")
    broker = "" if framework else options.get("--url") or shell.variable("RQ_REDIS_URL") or ""
    return WorkerCommand(
        "rq",
        queues,
        doubt,
        concurrency=_largest(options.get("--num-workers", "")),
        key_prefix=prefix if prefix and _is_known(prefix) else None,
        broker=broker if _is_known(broker) else "",
    )


def _is_known(text: str) -> bool:
    """A $ or {{ that is left is for an entrypoint or a template to fill in."""
    return not any(mark in text for mark in (UNKNOWN, POD_NAME, "$", "{{"))


def _largest(numbers: str) -> int | None:
    """None for 0 too, which to Celery means one for each of the node's CPUs."""
    if not re.fullmatch("[0-9]{1,6}(, ?[0-9]{1,6})?", numbers):
        return None
    return max(map(int, numbers.split(","))) or None
