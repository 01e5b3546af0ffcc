import json
from pathlib import Path

import pytest

import memkit
from tests.lab import SOLVE, cli, write

SETUP = """mkdir vendor "$MEMKIT_SETUP/bin"; date +%N > vendor/stamp; echo changed > parts.txt
printf '#!/bin/sh\\ngrep -q fixed app.txt' > "$MEMKIT_SETUP/bin/judge"; chmod +x "$MEMKIT_SETUP/bin/judge" """


def with_setup(lab, command):
    lab.edit("fixture.toml", "[task]", f"setup = {json.dumps(command)}\n[task]")


def test_setup_runs_once_and_sessions_and_checks_get_its_result(lab, either_sandbox):
    with_setup(lab, SETUP)
    lab.set_check("test -s vendor/stamp && judge")
    script = f"cat vendor/stamp parts.txt; git status --short; {SOLVE}; judge"
    runs = lab.run(script, sandbox=either_sandbox, repetitions=2)
    assert {(run.status, run.passed, *run.created, *run.modified) for run in runs} == {
        ("completed", True, "app.txt")
    }
    (printed,) = {lab.read(run) for run in lab.run(script, sandbox=either_sandbox, repetitions=3)}
    assert printed.split()[1:] == ["latch"]
    write(lab.fixture, {"project/requirements.txt": "another"})
    lab.out = lab.root / "second"
    assert lab.read(lab.run_one(script, sandbox=either_sandbox)) != printed


def test_no_session_can_change_the_dependencies(lab, bubblewrap):
    with_setup(lab, SETUP)
    lab.set_check("judge")
    run = lab.run_one('echo "exit 0" > "$MEMKIT_SETUP/bin/judge"; touch vendor/mine; ls vendor')
    assert (run.passed, lab.read(run), lab.read(run, "stderr.txt").count("Read-only")) == (
        False,
        "stamp\n",
        2,
    )


def test_a_session_by_hand_gets_them_too(lab):
    with_setup(lab, SETUP)
    prepared = memkit.prepare_run(lab.protocol(agent={"kind": "manual"}), lab.out)
    assert (prepared.workspace / "vendor/stamp").exists() and (prepared.path[-1] / "judge").exists()
    assert memkit.finish_run(lab.out, prepared.run_id).created == []
    assert len(list(Path("user/.cache").rglob("stamp"))) == 1


@pytest.mark.parametrize(
    ("command", "words", "cached"),
    [
        ("echo no registry; exit 3", "no registry", 0),
        ('cp app.txt "$MEMKIT_SETUP"', "installs a copy of app.txt", 1),
    ],
)
def test_a_setup_that_fails_or_installs_the_project_is_refused(lab, command, words, cached):
    with_setup(lab, command)
    result = cli("run", lab.protocol(), "--out", lab.out)
    assert result.exit_code == 1 and "fixture.toml" in result.stderr and words in result.stderr
    assert len(list(Path("user/.cache").rglob("placed.json"))) == cached and not lab.out.exists()
