"""Installs memkit as a user would: in a new environment, outside the checkout, on a path with spaces."""

import json
import os
import subprocess
import sys

import pytest

from memkit.agents import VENDORS
from tests.lab import REPOSITORY

PYTHONS = os.environ.get("MEMKIT_TESTS_PYTHONS", "python3").split()
USERS_ENVIRONMENT = dict(os.environ)  # pip finds its registry through the real HOME


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    # By way of the source archive, which must hold all that a wheel needs.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, REPOSITORY)
    return next(folder.glob("memkit_eval-*.whl"))


def git_url(folder):
    run("git", "clone", "--quiet", REPOSITORY, folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
@pytest.mark.parametrize("python", PYTHONS)
def test_the_demo_and_a_new_project_work(tmp_path, python, source):
    environment, project = tmp_path / "user/new environment", tmp_path / "my project"
    run(python, "-m", "venv", "--without-pip", environment, env=USERS_ENVIRONMENT)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--no-compile"]
    pins = ["--constraint", REPOSITORY / "constraints.txt"]
    package = source(tmp_path / "the source")
    if os.environ.get("WITH_UV"):
        # uv links the declared dependencies from its cache. memkit itself is still installed by pip.
        uv = [sys.executable, "-m", "uv", "pip", "install", "--python", environment / "bin/python"]
        run(*uv, *pins, package, env=USERS_ENVIRONMENT)
        pip += ["--force-reinstall", "--no-deps"]
    run(*pip, *pins, package, env=USERS_ENVIRONMENT)
    memkit = environment / "bin/memkit"

    assert run(memkit, "demo", "--out", "the demo").startswith("CALIBRATION")
    assert "new environment" in json.loads((tmp_path / "the demo/study.json").read_text())["protocol_path"]
    report = json.loads(run(memkit, "report", "the demo", "--format", "json"))
    assert [(entry["pass"], entry["planned"]) for entry in report["controls"]] == [(2, 2)] * 10
    cells = report["tasks"]
    assert [(cell["passed"], cell["graded"]) for cell in cells] == [(0, 2), (2, 2), (0, 2)] * 8
    assert [cell["applicability"]["checked"] for cell in cells[1::3]] == [2] * 8
    assert [cell["applicability"]["misapplied"] for cell in cells[2::3]] == [2] * 8

    # Each protocol that the README or the help names is there, with all that it needs.
    shipped = run(memkit, "protocol").split()
    assert {f"memkit:{kind}" for kind in (*VENDORS, "manual", "local")} <= set(shipped)
    load = "import memkit, sys; assert all(memkit.load_protocol(name).slots() for name in sys.argv[1:])"
    run(environment / "bin/python", "-c", load, *shipped)

    run(memkit, "init", project)
    run(memkit, "run", "protocols/first.toml", "--out", "study", "--jobs", "2", cwd=project)
    assert "3/3" in run(memkit, "report", "study", "--format", "html", cwd=project)
