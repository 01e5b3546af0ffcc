"""The worked examples in CONTRIBUTING.md, run as they stand."""

import json
import re
import shlex
from pathlib import Path

import pytest

import memkit
from tests.lab import REPOSITORY, cli, write

SECTIONS = (REPOSITORY / "CONTRIBUTING.md").read_text().split("\n## ")


@pytest.fixture
def follow(monkeypatch):
    def run_example(title):
        (text,) = [section for section in SECTIONS if section.startswith(title)]
        memkit.init_project("my-eval")
        monkeypatch.chdir("my-eval")
        monkeypatch.syspath_prepend(Path.cwd())
        write(Path(), dict(re.findall(r"(?s)```\w+\n# (\S+)\n(.*?)```", text)))
        words = shlex.split(re.search(r"\$ memkit (.*)", text)[1])
        result = cli(*words)
        assert result.exit_code == 0, result.output
        return memkit.open_study(words[-1])

    return run_example


def test_adding_an_agent(follow):
    runs = follow("Add an agent").runs()
    assert [(run.status, run.passed) for run in runs] == [("completed", False)] * 3
    assert [run.retrieved for run in runs if run.record_ids] == [True, True]


def test_adding_a_memory_system(follow):
    study = follow("Add a memory system")
    assert [(run.status, run.created) for run in study.runs()] == [("completed", [])] * 3
    for run in study.runs():
        assert "wiki/new.md" in json.loads((study.path / run.folder / "memory.json").read_text())["after"]
        assert all(name in (study.path / run.folder / "stdout.txt").read_text() for name in run.record_ids)


def test_adding_a_control(follow):
    assert [run.verdict for run in follow("Add a control").runs()] == ["fail"]
    protocol = Path("protocols/bad-advice.toml")
    protocol.write_text(protocol.read_text().replace('fault = "bad-advice"', ""))
    assert [run.verdict for run in memkit.run_controls(protocol, "studies/careful").runs()] == ["pass"]
