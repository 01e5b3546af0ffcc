"""The manual: it names all that exists, its links lead somewhere, and its commands run."""

import json
import re
import shlex
import subprocess
from importlib.metadata import entry_points
from pathlib import Path

import click
import pytest

import memkit
from memkit.agents import KINDS
from memkit.analysis.comparisons import Comparison
from memkit.analysis.decisions import Decision
from memkit.analysis.effort import Effort
from memkit.analysis.findings import TaskFinding
from memkit.analysis.ranking import Pairwise, Ranked
from memkit.cli import main
from memkit.config.protocol import ProtocolTable
from memkit.config.rubric import Question, ReviewTable
from memkit.controls.definition import ControlTable, SeededRecord, Variant
from memkit.controls.observations import OBSERVERS
from memkit.fixtures.definition import FixtureTable, RecordTable, TaskTable
from memkit.memory.systems import SYSTEMS
from memkit.models.condition import ConditionTable
from memkit.models.criteria import Criterion
from memkit.models.run import Selection
from memkit.sandbox.container.table import ContainerTable
from tests.lab import REPOSITORY, cli, trajectory, write

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", *sorted(REPOSITORY.glob("docs/*.md"))]
DOCS = "\n".join(path.read_text() for path in PAGES)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def parse(words):
    """Raises if the command or an option does not exist, or lacks a value."""
    command = main
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    # click keeps the help option of a command's first context, so that needs the root's settings.
    command.make_context("memkit", words, **main.context_settings)


# from-git.md and mining.md need a repository, and are run by test_authoring.py and test_mining.py.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "sh") and page.stem not in ("from-git", "mining")],
    ids=lambda page: page.stem,
)
def test_the_commands_of_a_page_run(lab, page):
    """With a scripted agent and one tiny task in the place of the page's protocol."""
    lab.protocol(agent={"kind": "scripted"}, fixtures=[str(lab.fixture)], controls=["no-match"])
    write(Path(), {"session.jsonl": json.dumps(trajectory("ls"))})
    if page.stem == "review":
        memkit.run_study(lab.path, "STUDY")
    for line in "".join(blocks(page, "sh")).splitlines():
        line = re.sub(r"memkit:([\w-]+)", r"\1.toml", line)  # the real one would start a real agent
        program, *words = shlex.split(re.sub(r"\[--.*?\]", "", line), comments=True)
        write(Path(), {word: lab.path.read_text() for word in words if word.endswith(".toml")})
        if program == "make":
            subprocess.run(["make", "--dry-run", *words], cwd=REPOSITORY, check=True, capture_output=True)
        elif program == "dask":
            entry_points(group="dask_cli")[words[0]].load().make_context("dask", words[1:])
        elif "--scheduler" in words or (words[:3] == ["review", "STUDY", "--reviewer"] and len(words) == 4):
            parse(words)  # these need a cluster or a person
        elif program != ".":
            assert program == "memkit"
            if "RUN_ID" in words:
                words[words.index("RUN_ID")] = memkit.open_study(words[1]).runs()[0].run_id
            result = cli(*words)
            # The gate denies deployment on a scripted agent's runs.
            assert result.exit_code == (words[0] == "assess"), f"{line}\n{result.output}"


def test_the_python_example_runs(lab, capsys):
    write(Path(), {"protocols/demo.toml": lab.protocol(fixtures=[str(lab.fixture)]).read_text()})
    exec(blocks(REPOSITORY / "docs/commands.md", "python")[0], {})
    assert capsys.readouterr().out == "widget no-memory 0 1\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_link_leads_somewhere_and_each_page_is_listed(page):
    assert page.name == "README.md" or f"({page.relative_to(REPOSITORY)})" in PAGES[0].read_text()
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], anchor


def test_every_command_and_option_is_documented():
    pending = [("memkit", main)]
    while pending:
        name, command = pending.pop()
        pending += [(f"{name} {sub}", child) for sub, child in getattr(command, "commands", {}).items()]
        assert name in DOCS
        assert all(option.opts[0] in DOCS for option in command.params if isinstance(option, click.Option))


def test_every_public_name_exists_and_is_documented():
    for name in memkit.__all__:
        assert getattr(memkit, name) and re.search(rf"`(memkit\.)?{name}\b", DOCS), name


@pytest.mark.parametrize(
    "model",
    [
        ProtocolTable,
        *SYSTEMS.values(),
        ConditionTable,
        ContainerTable,
        Criterion,
        Selection,
        ReviewTable,
        Question,
        Comparison,
        Decision,
        Effort,
        Pairwise,
        Ranked,
        TaskFinding,
        memkit.Assessment,
        FixtureTable,
        TaskTable,
        RecordTable,
        ControlTable,
        Variant,
        SeededRecord,
        memkit.Run,
        *KINDS.values(),
    ],
)
def test_every_key_is_documented(model):
    keys = (key for key, field in model.model_fields.items() if not field.exclude)
    assert [key for key in keys if not re.search(rf"[`\[.]{key}[`\]]|\n{key} =", DOCS)] == []


def test_no_doc_points_at_the_unrelated_package():
    assert not re.search(r"pip install memkit(?!-eval)", DOCS)


def test_each_test_that_the_docs_cite_exists():
    source = "".join(path.read_text() for path in REPOSITORY.glob("tests/*.py"))
    cited = re.findall(r"`(test_\w+)`", DOCS)
    assert cited and [name for name in cited if f"def {name}(" not in source] == []


def test_every_observation_is_documented():
    assert [name for name in OBSERVERS if f"`{name}`" not in DOCS] == []
