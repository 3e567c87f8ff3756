"""Every manifest, snippet, command and link in the manual."""

import asyncio
import re
import shlex
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from queuescaler.cli.main import app
from queuescaler.resource.spec import parse_spec
from tests.support.command import queuescaler
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
MANUAL = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
MAX_WORDS = 16_000


def blocks(language):
    found = (
        (page, block)
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    )
    return [pytest.param(block, id=f"{page.name}: {block[:30]}") for page, block in found]


@pytest.mark.parametrize(
    "text", [*blocks("yaml"), *(path.read_text() for path in ROOT.glob("deploy/examples/*"))], ids=len
)
def test_manifests(text):
    for document in yaml.safe_load_all(text):
        assert {"apiVersion", "kind", "metadata"} <= set(document)
        if document["kind"] == "QueueScaler":
            assert parse_spec(document["spec"]).max_replicas


@pytest.mark.parametrize("script", blocks("sh"))
def test_commands_use_only_options_and_targets_that_exist(script):
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["make"]:
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
        if "queuescaler" in words[:2] and words[0] != "helm":
            name, *arguments = words[words.index("queuescaler") + 1 :]
            command = get_command(app).commands[name]
            command = command.commands[arguments[0]] if hasattr(command, "commands") else command
            known = {option for parameter in command.params for option in parameter.opts}
            assert {word.partition("=")[0] for word in arguments if word.startswith("-") and word != "--"} <= known
        for value in re.findall(r"--set[ =]([\w.]+)=", line):
            assert f"`{value}`" in (ROOT / "docs/helm-values.md").read_text()


@pytest.mark.parametrize("session", blocks("console"))
def test_the_output_of_plan_is_as_shown(session):
    command, _, shown = session.partition("\n")
    assert queuescaler(*command.split()[2:]).stdout == shown


@pytest.mark.parametrize("source", blocks("python"))
async def test_python_runs(source, server, monkeypatch):
    monkeypatch.setenv("REDIS_URL", server.url)
    monkeypatch.setattr(asyncio.get_running_loop(), "add_signal_handler", lambda *_: None)
    names = {"__name__": "snippet"}
    exec(source, names)

    task = asyncio.create_task(names["main"]())
    await eventually(lambda: server.client.exists("emails") or task.done(), "it to reach Redis")
    await asyncio.wait([task], timeout=0.5)

    assert server.client.xinfo_groups("emails")[0]["name"] == b"workers"
    assert task.cancel() or task.result() is None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", get_command(app).commands)
def test_each_command_has_an_example(name):
    assert re.search(rf"Example:\n +(kubectl )?queuescaler {name} ", queuescaler(name, "--help").stdout)


def test_the_manual_stays_short_enough_to_read():
    assert sum(len(page.read_text().split()) for page in MANUAL) <= MAX_WORDS


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert {page.name for page in ROOT.glob("docs/*.md")} <= linked


def test_the_pages_that_the_product_cites_exist():
    sources = [*ROOT.glob("operator/**/*.py"), *filter(Path.is_file, ROOT.glob("charts/**/*"))]
    cited = {page for source in sources for page in re.findall(r"docs/[\w-]+\.md", source.read_text())}
    assert cited
    assert [page for page in cited if not (ROOT / page).exists()] == []
