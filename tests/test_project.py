"""The package and the published results, as a user meets them."""

import json
import shutil
import subprocess
import sys
import tarfile

import click
import pytest

import memkit
from memkit.cli import main
from memkit.scoring.score import score
from memkit.study.rescoring import differences
from tests.lab import REPOSITORY, cli, contents

STUDIES = sorted(path.parent for path in REPOSITORY.glob("results/*/study.json"))


def test_help_loads_no_heavy_library():
    code = "import sys, memkit.cli; print({'pydantic', 'scipy', 'sqlite_utils', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("protocols/*.toml")), ids=lambda path: path.name)
def test_each_shipped_protocol_loads(path):
    assert len(memkit.load_protocol(path).slots()) >= 6


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.name)
def test_a_published_table_follows_from_its_run_folders(path):
    study, stored = memkit.open_study(path), (path / "runs.db").read_bytes()
    assert (
        [differences(run, score(study.folder(run))) for run in study.runs()] == [{}] * len(study.runs()) != []
    )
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
    # A checkout with one of the small fixtures, since all of them are proved elsewhere.
    for folder in ("scripts", "protocols", "fixtures/small/env-flag"):
        shutil.copytree(REPOSITORY / folder, tmp_path / "checkout" / folder)
    script = [sys.executable, "checkout/scripts/local_study.py", "--out", "local"]
    result = subprocess.run(
        [*script, "--endpoint", server.url, "--model", "mine"], capture_output=True, text=True
    )
    assert result.returncode == 1 and "scripted refusal" in result.stderr
    assert {request["model"] for request in server.requests} == {"mine"}
    assert json.loads((tmp_path / "local/study.json").read_text())["repetitions"] == 3


def test_a_study_of_the_first_format_opens_whole_and_stays_as_it_is(tmp_path):
    with tarfile.open(REPOSITORY / "tests/release/data/m001.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # it came with Python 3.11.4
        archive.extractall(tmp_path)
    study, before = memkit.open_study("study"), contents(tmp_path)
    assert (
        "".join(str(cell.passed) for cell in memkit.build_report(study).tasks) == "110120010030330000001230"
    )
    assert len(study.runs()) == 72 and contents(tmp_path) == before
    assert all("Check" in memkit.render_run(study, run.run_id) for run in study.runs()[:3])
    passed = [run.passed for run in study.runs()]
    assert memkit.rescore(study).scored == 72 and [run.passed for run in study.runs()] == passed


def test_every_command_explains_its_arguments_and_options():
    pending = [main]
    while pending:
        command = pending.pop()
        pending += getattr(command, "commands", {}).values()
        for one in command.params:
            if isinstance(one, click.Option):
                assert one.help, (command.name, one.name)
            else:
                name = (one.metavar or one.name.upper()).strip("[].")
                assert f"{name} is" in " ".join(command.help.split()), (command.name, name)
                assert name != "PROTOCOL" or "memkit:NAME" in command.help
