"""The workers' command gives their queues, concurrency and node names, as it does to the real Celery, RQ and sh."""

import shlex
import subprocess
from fnmatch import fnmatchcase

import pytest
from celery.bin.celery import celery
from celery.utils import nodenames
from rq.cli import main as rq

from queuescaler.keda.workers import command as syntaxes
from queuescaler.queues.reader import PodNames
from tests.keda.inputs import authentication, convert, named, refusal, run, scaled_object, secret
from tests.keda.test_lists import listed, lists

CHECK = "to do: Check that redis.{}.queues has every queue"
VARIABLES = {"BOTH": "high,low", "OPTIONS": " -Q  high,low ", "SCRIPT": "celery worker -Q high,low"}


def workload(*commands, env_from=(), pod=None, **variables):
    env = [{"name": name, "value" if isinstance(v, str) else "valueFrom": v} for name, v in variables.items()]
    words = [shlex.split(each) if isinstance(each, str) else each for each in commands]
    containers = [{"command": each[:1], "args": each[1:], "env": env, "envFrom": env_from} for each in words]
    return named("Deployment", "worker", spec={"template": {"spec": {"containers": containers} | (pod or {})}})


def read(library, *objects):
    """With a trigger on the queue "high": the queues, the spec and the notes."""
    manifest, notes = convert(lists("high" if library == "celery" else "rq:queue:high"), *objects)
    return [queue["name"] for queue in manifest["spec"]["redis"][library]["queues"]], manifest["spec"], notes


def real_options(command, words):
    return command.make_parser(command.context_class(command)).parse_args(words)[0]


@pytest.mark.parametrize(
    ("real", "syntax"),
    [
        (celery, syntaxes.CELERY),
        (celery.commands["worker"], syntaxes.CELERY_WORKER),
        (rq.commands["worker"], syntaxes.RQ_WORKER),
        (rq.commands["worker-pool"], syntaxes.RQ_POOL),
    ],
)
def test_the_options_that_take_a_value_are_the_real_ones(real, syntax):
    options = {name: each for each in real.params if each.param_type_name == "option" for name in each.opts}
    valued = set(syntax.valued.replace("=", " ").split())

    assert valued & set(options) == {name for name, option in options.items() if not option.is_flag}
    for short, long in (each.split("=") for each in syntax.valued.split() if "=" in each):
        assert options[short] is options[long]


@pytest.mark.parametrize(
    "options",
    [
        "-Q high,low -c 4",
        "--queues=high,low --concurrency=3 -Ofair",
        "-EQhigh,low -Bc2",
        "-Q other -c 9 --queues high,low -c 5",
        "--without-gossip -Q 'high, low' -f -Q -c 1",
    ],
)
def test_celerys_options_read_as_in_celery(options):
    real = real_options(celery.commands["worker"], shlex.split(options))
    queues, spec, notes = read("celery", workload(f"celery -A worker --skip-checks worker {options}"))

    assert queues == real["queues"].split(",")
    assert spec["workers"] == {"concurrency": int(real["concurrency"])}
    assert "no trigger names, and they are added" in notes
    assert "To do: 0." in notes


@pytest.mark.parametrize(
    "line",
    [
        "worker high low",
        "worker -u redis://:hunter2@a.x high --with-scheduler low -n mail",
        "worker -ds random -sv high -wapp.Worker --max-jobs=5 -- low",
        "worker-pool high -n 3 -l INFO low",
    ],
)
def test_rqs_options_read_as_in_rq(line):
    name, *words = line.split()
    real = real_options(rq.commands[name], words)
    queues, spec, notes = read("rq", workload(f"rq {line}"))

    assert tuple(queues) == real["queues"] == ("high", "low")
    assert spec.get("workers") == ({"concurrency": int(real["num_workers"])} if name == "worker-pool" else None)
    assert "To do: 0." in notes
    assert "hunter2" not in notes


@pytest.mark.parametrize(
    "script",
    [
        'true&&celery -A app worker -Q "$BOTH" 2>&1|cat',
        "# it's a celery worker -Q old\ncelery worker \\\n  -Q high,\\\nlow # -Q other\n",
        "celery worker $OPTIONS; true -Q other",
        "echo 'celery worker -Q other' >/dev/null; (celery worker -Q ${BOTH:-other}) & wait",
        """celery worker -Q hi'gh',"l"\\ow,a#b""",
        "$SCRIPT",
    ],
)
def test_a_script_reads_as_in_sh(script):
    stub = 'celery() { printf "%s\\n" "$@"; }\n'
    words = subprocess.check_output(
        ["/bin/sh", "-c", stub + script], env=VARIABLES | {"PATH": "/bin"}, text=True
    ).split()
    queues, _, notes = read("celery", workload(["sh", "-ec", script], **VARIABLES))

    assert queues == words[words.index("-Q") + 1].split(",")
    assert "To do: 0." in notes


@pytest.mark.parametrize(
    ("library", "command"),
    [
        ("celery", "tini -- gosu celery ddtrace-run /venv/bin/celery -A app worker -Q high,low"),
        ("celery", "celery worker -A app -Q $(BOTH)"),
        ("celery", "celery worker -Q high,low,other -X other"),
        ("celery", ["./entrypoint.sh", "python -m celery worker -Q high,low"]),
        ("celery", ["bash", "-c", "su app -c 'exec celery worker -Q $BOTH'", "-Q", "other"]),
        ("rq", "uv run rqworker high low"),
        ("rq", "python manage.py rqworker -v 2 --settings app.prod high low"),
        ("rq", ["sh", "-c", "rq worker high low > log 2>&1"]),
    ],
)
def test_wrappers(library, command):
    queues, _, notes = read(library, workload(command, **VARIABLES))
    assert queues == ["high", "low"]
    assert "To do: 0." in notes


def test_celery_takes_options_from_the_environment():
    config = named("ConfigMap", "env", data={"CELERY_WORKER_QUEUES": "high,low", "CELERY_WORKER_CONCURRENCY": "9"})
    queues, spec, _ = read(
        "celery", workload("celery worker -c 2", env_from=[{"configMapRef": {"name": "env"}}]), config
    )
    assert (queues, spec["workers"]) == (["high", "low"], {"concurrency": 2})


@pytest.mark.parametrize(
    ("library", "script"),
    [
        ("celery", "celery worker"),
        ("celery", "celery worker -Q high,$HIDDEN"),
        ("celery", "celery worker -Q ${UNSET:-other}"),
        ("celery", "celery worker -Q high,$(cat queues | tr ' ' ,)"),
        ("celery", "celery worker -Q high,$HOSTNAME"),
        ("celery", 'celery worker -Q high --without-mingle "$@"'),
        ("celery", "BOTH=other; celery worker -Q $BOTH"),
        ("rq", "rq worker -c settings"),
        ("rq", "rq worker high $HIDDEN"),
        ("rq", "rq worker --token hunter2 high"),
        ("rq", "./start.sh"),
    ],
)
def test_queues_that_cannot_be_told_are_left_to_check(library, script):
    hidden = {"secretKeyRef": {"name": "redis", "key": "queues"}}
    queues, _, notes = read(
        library, workload(["sh", "-c", script], HIDDEN=hidden, **VARIABLES), secret(queues="hunter2")
    )

    assert queues == ["high"]
    assert CHECK.format(library) in notes
    assert "hunter2" not in notes


def test_the_queues_of_several_workers_are_joined():
    queues, spec, notes = read("celery", workload("celery worker -Q high -c 2", "celery worker -Q low -c 3"))

    assert queues == ["high", "low"]
    assert "workers" not in spec
    assert "to do: Check that each pod runs all 2 workers" in notes


@pytest.mark.parametrize(
    ("options", "concurrency", "note"),
    [
        ("-c 2 --autoscale=3,10", 10, "workers.concurrency is 10"),
        ("-c 0", None, "left to be learned"),
        ("-c $(UNSET)", None, "left to be learned"),
        ("-c 8 -P solo", 1, "to do: Replace the workers' --pool solo"),
        ("-c 8 --without-heartbeat", 8, "to do: Remove --without-heartbeat"),
    ],
)
def test_concurrency_and_heartbeats(options, concurrency, note):
    _, spec, notes = read("celery", workload(f"celery worker -Q high {options}"))
    assert spec.get("workers", {}).get("concurrency") == concurrency
    assert note in notes


@pytest.mark.parametrize("name", ["a@%h", "a@%%h", "a.%n", "a@", "%h@a", "%h-a", "a%h", "a", "a[1]@b"])
def test_worker_names_is_set_just_where_the_reader_needs_it(name, monkeypatch):
    pod = "worker-5d9c-x2x4k"
    monkeypatch.setattr(nodenames, "gethostname", lambda: pod)
    node = nodenames.host_format(nodenames.default_nodename(name))
    _, spec, notes = read("celery", workload(f"celery worker -Q high -n {name}"))
    pattern = spec["redis"]["celery"].get("workerNames")

    assert (pattern is None) == bool(PodNames("worker-", [pod]).host(node, 0, [node]))
    assert pattern is None or (fnmatchcase(node, pattern) and not fnmatchcase("celery@other-5d9c-x2x4k-a", pattern))
    assert ("to do: Give each worker its own node name" in notes) == (pod not in node)


@pytest.mark.parametrize(
    ("name", "pod", "doubted"),
    [
        ("a@$(POD)", {"hostNetwork": True}, False),
        ("a@${HOSTNAME}", None, False),
        ("a@$(hostname)", None, False),
        ("a@$RANDOM", None, True),
        ("a@%h", {"hostNetwork": True}, True),
    ],
)
def test_node_names_from_variables(name, pod, doubted):
    script = ["sh", "-c", f"celery worker -Q high -n {name}"]
    _, spec, notes = read("celery", workload(script, pod=pod, POD={"fieldRef": {"fieldPath": "metadata.name"}}))

    assert "workerNames" not in spec["redis"]["celery"]
    assert ("to do: Check that each worker's node name" in notes) == doubted


def test_the_command_settles_what_a_lists_name_means():
    manifest, notes = convert(lists("default"), workload("rq worker", RQ_KEY_PREFIX="shop"))
    assert manifest["spec"]["redis"]["rq"] == {"queues": [{"name": "default"}], "keyPrefix": "shop"}
    assert "RQ has no key default" in notes

    manifest, _ = convert(lists("queue:a"), workload("celery worker -Q queue:a"))
    assert manifest["spec"]["redis"]["celery"] == {"queues": [{"name": "queue:a"}]}


@pytest.mark.parametrize(
    ("name", "source", "reason"),
    [
        ("celery", workload("celery worker -Q a,b"), "the queue celery, but the workers' command takes only a, b."),
        ("shop:a", workload("celery worker -Q a"), "global_keyprefix"),
        ("a", workload("celery worker -X a"), "Correct or remove that trigger"),
        ("rq:queue:a", workload("rq worker"), "takes only default."),
        ("mail", workload("rq worker celery"), "not recognised as a queue of the workload's RQ workers"),
        ("rq:queue:a", workload("rq worker a", RQ_KEY_PREFIX="shop"), "RQ_KEY_PREFIX is shop"),
        ("a", workload("celery worker -Q a", "rq worker b"), "reads one library"),
        ("a", workload(["sh", "-c", "$A"], A='sh -c "$A"; ' * 5000), "expands to more than"),
    ],
)
def test_refusals(name, source, reason):
    assert reason in refusal(lists(name), source)


@pytest.mark.parametrize(
    "script", ["celery worker -Q", "celery worker -Q 'a", 'rq worker "$(', "celery -A", "\\", "$A"]
)
def test_a_broken_script_causes_no_traceback(script):
    assert "Converted" in run(lists("celery"), workload(["sh", "-c", script], A="sh -c $A")).stderr


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("celery", workload("celery worker", CELERY_BROKER_URL="redis://:hunter2@redis:6379/3")),
        ("celery", workload("celery -b rediss://a/3?ssl_cert_reqs=none worker", CELERY_BROKER_URL="redis://a/0")),
        ("celery", workload("celery -b redis://a worker", CELERY_BROKER_READ_URL="redis://a/3")),
        ("rq:queue:a", workload("rq worker -u redis://:hunter2@a/3 a", RQ_REDIS_URL="redis://a")),
        ("rq:queue:a", workload("rq worker a", RQ_REDIS_URL="redis://a/3")),
    ],
)
def test_the_trigger_must_read_the_workers_database(name, source):
    reason = refusal(lists(name), source)
    assert "read database 0, but the workers' URL names database 3" in reason
    assert "hunter2" not in reason

    manifest, _ = convert(scaled_object(listed(name, databaseIndex="3")), source)
    assert manifest["spec"]["redis"]["database"] == 3


def test_workers_on_another_broker_are_refused():
    assert "is not Redis" in refusal(lists("celery"), workload("celery --broker=amqp://rabbit worker"))


@pytest.mark.parametrize("url", ["redis://a/$(UNSET)", "redis://a/3?virtual_host=0", "$(UNSET)"])
def test_a_database_that_cannot_be_told_is_no_reason_to_refuse(url):
    manifest, _ = convert(lists("celery"), workload(f"celery -b {url} worker", CELERY_BROKER_URL="redis://a/3"))
    assert "database" not in manifest["spec"]["redis"]


def test_a_url_in_a_secret_brings_its_own_database():
    source = scaled_object(listed("celery", address=None) | {"authenticationRef": {"name": "auth"}})
    others = authentication("address"), secret(address="redis://a.x:6379/3"), workload("celery -b redis://a/3 worker")

    assert "urlFrom" in convert(source, *others)[0]["spec"]["redis"]
