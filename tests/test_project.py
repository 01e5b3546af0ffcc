"""The package, the docs and the published results, as a user meets them."""

import json
import re
import subprocess
import sys

import click
import pytest

import memkit
from memkit.agents import KINDS
from memkit.analysis.comparisons import Comparison
from memkit.analysis.findings import TaskFinding
from memkit.cli import main
from memkit.context.conditions import SYSTEMS, ConditionTable
from memkit.control.model import ControlTable, SeededRecord, Variant
from memkit.fixture.criteria import Criterion
from memkit.fixture.model import FixtureTable, RecordTable, TaskTable
from memkit.measures.observations import OBSERVERS
from memkit.measures.row import Selection
from memkit.measures.score import score
from memkit.study.protocol import ProtocolTable
from memkit.study.rubric import Question, ReviewTable
from tests.lab import REPOSITORY, cli

DOCS = "\n".join(path.read_text() for path in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")])
STUDIES = sorted(path.parent for path in REPOSITORY.glob("results/*/study.json"))


def test_help_loads_no_heavy_library():
    code = "import sys, memkit.cli; print({'pydantic', 'scipy', 'sqlite_utils', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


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
        Criterion,
        Selection,
        ReviewTable,
        Question,
        Comparison,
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
    assert [key for key in model.model_fields if not re.search(rf"[`\[.]{key}[`\]]|\n{key} =", DOCS)] == []


def test_no_doc_points_at_the_unrelated_package():
    assert not re.search(r"pip install memkit(?!-eval)", DOCS)


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("protocols/*.toml")), ids=lambda path: path.name)
def test_each_shipped_protocol_loads(path):
    assert len(memkit.load_protocol(path).slots()) >= 6


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.name)
def test_a_published_table_follows_from_its_run_folders(path):
    study, stored = memkit.open_study(path), (path / "runs.db").read_bytes()
    assert [score(study.folder(run)) for run in study.runs()] == study.runs() != []
    assert cli("report", path, "--format", "markdown").stdout == (path / "report.md").read_text()
    assert cli("report", path, "--format", "html").stdout == (path / "report.html").read_text()
    assert (path / "runs.db").read_bytes() == stored


def test_the_readme_gives_the_published_table():
    readme, cells = (REPOSITORY / "README.md").read_text(), memkit.build_report(STUDIES[0]).tasks
    for start in range(0, len(cells), 3):
        counts = " | ".join(f"{cell.passed}/{cell.graded}" for cell in cells[start : start + 3])
        assert f"| {cells[start].task} | {counts} |" in readme


def test_the_local_study_can_use_a_named_endpoint(server, tmp_path, bubblewrap):
    server.replies = [(401, {"error": "scripted refusal"})]
    script = [sys.executable, REPOSITORY / "scripts/local_study.py", "--out", "local"]
    result = subprocess.run(
        [*script, "--endpoint", server.url, "--model", "mine"], capture_output=True, text=True
    )
    assert result.returncode == 1 and "scripted refusal" in result.stderr
    assert {request["model"] for request in server.requests} == {"mine"}
    assert json.loads((tmp_path / "local/study.json").read_text())["repetitions"] == 3


def test_each_test_that_the_docs_cite_exists():
    source = "".join(path.read_text() for path in REPOSITORY.glob("tests/*.py"))
    cited = re.findall(r"`(test_\w+)`", DOCS)
    assert cited and [name for name in cited if f"def {name}(" not in source] == []


def test_every_observation_is_documented():
    assert [name for name in OBSERVERS if f"`{name}`" not in DOCS] == []
