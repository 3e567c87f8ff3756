"""Manifests as people save them."""

import json

import pytest
import typer
import yaml

from queuescaler.cli.inputs.manifests import LARGEST_FILE, read_manifest, read_objects
from tests.cli.conftest import MINIMAL
from tests.support.bad_specs import BAD_SPECS

TEXT = MINIMAL.read_text()
OBJECT = yaml.safe_load(TEXT)
FROM_THE_CLUSTER = OBJECT | {"metadata": {"name": "emails", "uid": "1", "generation": 3}, "status": {"waiting": 1}}
OTHER_KIND = "apiVersion: v1\nkind: Service\nmetadata: {name: redis}\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name=None):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_manifest(tmp_path / "file", name)

    return read


@pytest.fixture
def refusal(read, capsys):
    def refusal(content):
        with pytest.raises(typer.Exit):
            read(content)
        return capsys.readouterr().err

    return refusal


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(f"---\n{OTHER_KIND}---\n# nothing\n---\n{TEXT}---\n", id="among other documents"),
        pytest.param(yaml.safe_dump({"kind": "List", "items": [FROM_THE_CLUSTER]}), id="kubectl get -o yaml"),
        pytest.param(json.dumps(OBJECT, separators=(",", ":")), id="compact JSON"),
        pytest.param(json.dumps(OBJECT, indent="\t"), id="JSON with tabs"),
        pytest.param(json.dumps([yaml.safe_load(OTHER_KIND), OBJECT]), id="jq .items"),
        pytest.param(yaml.safe_dump([OBJECT]), id="yq .items"),
        pytest.param(json.dumps([{"kind": "List", "items": [OBJECT]}]), id="jq --slurp"),
        pytest.param(f"{json.dumps(yaml.safe_load(OTHER_KIND))}\n{json.dumps(OBJECT, indent=2)}\n", id="jq .items[]"),
        pytest.param(f"{json.dumps(OBJECT)}\n---\n{OTHER_KIND}", id="JSON and then YAML"),
        pytest.param("\t" + json.dumps(OBJECT, separators=("\n,", "\n:")), id="JSON with space anywhere"),
        pytest.param("\ufeff" + TEXT.replace("\n", "\r\n"), id="byte-order mark and CRLF"),
        pytest.param(TEXT.encode("utf-16"), id="PowerShell's UTF-16"),
        pytest.param(TEXT.replace("50", "5e1") + "  scaleDown:\n", id="a float and an empty key"),
    ],
)
def test_it_reads_like_a_clean_file(read, content):
    assert read(content) == read(TEXT)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("escaped", [True, False])
def test_json_keeps_text_that_yaml_would_refuse_or_change(tmp_path, encoding, escaped):
    found = {"kind": "ConfigMap", "data": {"k" * 2000: "\U0001f600 \x7f \x85 \u2028 \x9f \uffff"}}
    (tmp_path / "file").write_text(json.dumps(found, ensure_ascii=escaped), encoding)

    assert read_objects(tmp_path / "file") == [found]


def test_half_a_character_is_an_error_in_its_field(refusal):
    assert "spec.redis.group" in refusal(json.dumps(OBJECT).replace('"workers"', r'"\ud83d"'))


@pytest.mark.parametrize("name", ["2024-01-01", "12:30", "="])
def test_what_kubernetes_takes_for_text_is_text(read, name):
    assert read(TEXT.replace("group: workers", f"group: {name}")).spec.redis.group == name


def test_one_of_several_is_chosen_by_name(read, refusal):
    both = f"{TEXT}---\n{TEXT.replace('emails}', 'other}', 1)}"

    assert read(both, "other").name == "other"
    assert "('emails', 'other'); choose one with --name" in refusal(both)


@pytest.mark.parametrize(("change", "field"), BAD_SPECS.values(), ids=BAD_SPECS)
def test_it_refuses_what_the_api_server_does(refusal, change, field):
    message = refusal(json.dumps(OBJECT | {"spec": OBJECT["spec"] | change}))

    assert field in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no manifest"),
        (OTHER_KIND, "nothing of kind QueueScaler; its kinds are: 'Service'"),
        (TEXT.replace("drainTime", "draintime"), "spec.draintime: unknown field"),
        (TEXT.replace("spec:", "specs:"), "'specs': unknown field"),
        (TEXT.replace("v1alpha1", "v1"), "apiVersion: must be queuescaler.io/v1alpha1"),
        (TEXT.replace("name: emails}", "name: Emails}", 1), "metadata.name"),
        (TEXT.replace("  drainTime", "\tdrainTime"), "at line 10"),
        (("# café\n" + TEXT).encode("latin-1"), "not UTF-8"),
        (TEXT + '  "\\e[31m": 1\n', r"spec.\x1b[31m: unknown field"),
        (TEXT + "  5: 1\n", "spec.5"),
        ("- " * 100_000, "nest"),
        (" " * (LARGEST_FILE + 1), "larger than 8 MiB"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_a_mistake_is_named(refusal, content, cause):
    assert cause in refusal(content)


def chain(first, each, levels):
    """Anchored values, in each of which @ stands for an alias of the one before."""
    rest = (f"a{n}: &a{n} {each.replace('@', f'*a{n - 1}')}\n" for n in range(1, levels))
    return f"a0: &a0 {first}\n{''.join(rest)}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(chain("[]", "[@,@,@,@,@,@,@,@,@]", 10) + "kind: *a9", "aliases expand", id="lists"),
        pytest.param(chain("{a: 1}", "{<<: [@,@,@,@,@,@,@,@,@]}", 10), "aliases expand", id="merge keys"),
        pytest.param(chain("x" * 100_000, f"[{'@,' * 1000}]", 2), "aliases expand", id="a long text"),
        pytest.param(f"{chain('[]', '[@,@,@,@,@,@,@,@,@]', 6)}---\n" * 50, "aliases expand", id="many documents"),
        pytest.param("a: 1\nkind: &a [*a]", "at line 2, an alias refers to a value that contains it", id="a cycle"),
        pytest.param("&a {<<: *a}", "a value that contains it", id="merged into itself"),
        pytest.param(chain("[]", "[@]", 2000) + "kind: *a1999", "nested more than 100 deep", id="deep by aliases"),
        pytest.param("[" * 101 + "]" * 101, "nested more than 100 deep", id="deep lists"),
        pytest.param("[" * 1_000_000, "nest", id="so deep that some builds of libyaml refuse it first"),
        pytest.param("kind: " + "{a: " * 5000 + "}" * 5000, "nested more than 100 deep", id="deep objects"),
        pytest.param("kind: *a", "undefined alias", id="no such anchor"),
    ],
)
def test_a_small_file_that_stands_for_a_huge_one_is_refused(refusal, content, cause):
    assert cause in refusal(content)


def test_anchors_and_merge_keys_work_in_objects_of_any_kind(tmp_path):
    copies = "- {<<: *first, kind: Secret}\n" * 1000
    (tmp_path / "file").write_text(f"items:\n- &first {{kind: Service, metadata: {{name: a}}}}\n{copies}---\n{TEXT}")

    service = {"kind": "Service", "metadata": {"name": "a"}}
    assert read_objects(tmp_path / "file") == [service, *[service | {"kind": "Secret"}] * 1000, OBJECT]
