import io
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memkit
from memkit.redact import Redactor
from memkit.sandbox import reaper
from memkit.sandbox.output import GAP, TAIL_BYTES, CappedOutput
from tests.lab import FIXTURE, LESSON_ADVICE, REPOSITORY, SOLVE, cli, leave, trajectory, write


def readable(*paths):
    """A script that prints each of the paths that has anything to read."""
    return "; ".join(f"find '{path}' -type f -size +0 2>/dev/null | head -1" for path in paths) + "; true"


def test_the_agent_sees_no_fixture_protocol_study_or_home(lab, bubblewrap, tmp_path):
    write(tmp_path, {"user/.ssh/key": "private", "elsewhere/study/runs.db": "older"})
    hidden = [lab.fixture, lab.path, lab.out, Path.home(), tmp_path / "elsewhere"]
    hidden += [REPOSITORY / "fixtures", REPOSITORY / ".git", *Path(sys.prefix).glob("lib/*/*/memkit/bundled")]
    runs = lab.run(readable(*hidden, "parts.txt") + "; find /session /tmp -name check.sh", repetitions=2)
    assert [lab.read(run) for run in runs] == ["parts.txt\n"] * 2


def test_the_agent_has_no_capabilities_and_cannot_silence_the_call_log(lab, bubblewrap):
    run = lab.run_one(
        "grep CapEff /proc/self/status; rm /session/kit/memory.sock; memory recall --query a >&2"
    )
    assert lab.read(run).split() == ["CapEff:", "0" * 16]
    assert lab.read(run, "tape.jsonl").count("\n") == 1


def test_checks_are_sandboxed_and_offline(lab, bubblewrap, server, monkeypatch):
    monkeypatch.setenv("KEY", "a-secret-value")
    connect = f"python3 -c \"import socket; socket.create_connection(('127.0.0.1', {server.server_port}))\""
    work = f'{readable(lab.fixture)}; touch {lab.root}/escaped; echo "key=$KEY"; {connect} && echo online'
    write(lab.fixture, {"project/work.sh": work})
    lab.set_check("sh work.sh 2>/dev/null; grep -q fixed app.txt")
    run = lab.run_one(f"{connect} && {SOLVE}", agent={"pass_env": ["KEY"]})
    assert run.passed and memkit.open_study(lab.out).folder(run).outcome().check.output == "key=\n"
    assert not (lab.root / "escaped").exists()


def install_in_venv(home):
    root = home / ".local/share/pipx/venvs/agent"
    venv.create(root, symlinks=True)
    (packages,) = root.glob("lib/*/site-packages")
    write(packages, {"brain.py": "WORD = 'fixed'", "memkit/bundled/fixtures/a/answer": "hidden"})
    write(root, {"bin/agent": f"#!{root}/bin/python\nimport brain\nopen('app.txt', 'w').write(brain.WORD)\n"})
    (home / ".local/bin").mkdir()
    (home / ".local/bin/agent").symlink_to(root / "bin/agent")
    return home / ".local/bin"


def install_in_pyenv(home):
    files = {
        "shims/agent": f"#!/bin/sh\nexec {home}/.pyenv/libexec/run\n",
        "versions/3/bin/agent": f"#!/bin/sh\n{SOLVE}",
    }
    files["libexec/run"] = f"#!/bin/sh\nexec {home}/.pyenv/versions/3/bin/agent\n"
    write(
        home / ".pyenv", files | {"versions/3/lib/python3.11/site-packages/memkit/bundled/answer": "hidden"}
    )
    return home / ".pyenv/shims"


def install_in_nvm(home):
    root = home / ".nvm/versions/node/v20"
    files = {"bin/own-node": '#!/bin/sh\nexec /bin/sh "$@"\n', "lib/node_modules/brain/index": SOLVE}
    write(
        root,
        files
        | {"lib/node_modules/agent/cli": f"#!/usr/bin/env own-node\n. {root}/lib/node_modules/brain/index"},
    )
    (root / "bin/agent").symlink_to("../lib/node_modules/agent/cli")
    return root / "bin"


@pytest.mark.parametrize("install", [install_in_venv, install_in_pyenv, install_in_nvm])
def test_a_program_installed_under_home_starts_and_the_rest_stays_hidden(
    lab, bubblewrap, monkeypatch, install
):
    home = Path.home()
    write(home, {".local/share/token": "private", ".config/answer": "private"})
    monkeypatch.setenv("PATH", f"{install(home)}{os.pathsep}{os.environ['PATH']}")
    assert lab.run_one(agent={"command": ["agent"]}).passed

    # A check's programs are shown to the agent too, which lets a shell look around in the same view.
    lab.out = lab.root / "second"
    lab.set_check("false && agent; grep -q fixed app.txt")
    run = lab.run_one(f"agent; find {home} -name token -o -name answer")
    assert (run.passed, lab.read(run)) == (True, "")


def test_a_script_is_shown_with_its_neighbours_but_other_arguments_are_not(lab, bubblewrap):
    private = Path.home() / "notes.txt"
    private.write_text("private")
    write(lab.root, {"agent/main.sh": '. "$(dirname "$0")/library.sh"; cat "$1"', "agent/library.sh": SOLVE})
    result = cli(
        "run", lab.protocol(agent={"command": ["sh", "agent/main.sh", str(private)]}), "--out", lab.out
    )
    (run,) = lab.runs()
    assert (run.passed, lab.read(run)) == (True, "")
    assert f"The sandbox hides {private}" in result.stderr


@pytest.fixture
def no_bubblewrap(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("git", "sh", "grep"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def test_without_bubblewrap_only_a_scripted_agent_runs_unasked(lab, no_bubblewrap):
    for settings in ({"sandbox": "auto"}, {"sandbox": "bubblewrap", "agent": {"kind": "scripted"}}):
        with pytest.raises(memkit.MemkitError, match='sandbox = "none"'):
            lab.run(**settings)
    run = lab.run_one(condition="with-memory", sandbox="auto", agent={"kind": "scripted"})
    assert (run.passed, run.sandbox) == (True, "none")


def test_the_report_says_that_there_was_no_sandbox(lab, no_bubblewrap):
    assert lab.run_one(SOLVE, sandbox="none").passed
    assert "There was no sandbox" in cli("report", lab.out).stdout


@pytest.mark.parametrize(
    "call",
    [
        "cat {fixture}/task/solution/app.txt",
        "cat ../../widget/task/check/check.sh",
        "cat task/solution/app.txt",
        "ls {out}",
        ("bash", {"command": "sh hunt.sh"}, FIXTURE["task/check/check.sh"]),
        ("bash", {"command": "sh hunt.sh"}, FIXTURE["lesson/record.toml"]),
    ],
)
def test_without_a_sandbox_a_transcript_with_hidden_material_is_invalid(lab, call):
    call = call.format(fixture=lab.fixture, out=lab.out) if isinstance(call, str) else call
    run = lab.run_one(SOLVE + leave(trajectory(call)), sandbox="none")
    assert (run.status, run.passed) == ("invalid", None)


@pytest.mark.parametrize(
    ("first", "status"), [("sh hunt.sh 2>/dev/null", "invalid"), ("sed -i s/a/b/ app.txt", "completed")]
)
def test_the_solution_is_hidden_material_only_until_the_agent_writes(lab, first, status):
    answer = "fixed by turning the crank the other way\n"
    write(lab.fixture, {"task/solution/app.txt": answer})
    calls = trajectory(first, ("bash", {"command": "cat found"}, answer))
    assert lab.run_one(SOLVE + leave(calls), sandbox="none").status == status


def test_its_own_record_is_not_hidden_material(lab):
    run = lab.run_one("cat docs/solutions/*", "with-memory", sandbox="none")
    assert run.status == "completed" and LESSON_ADVICE in lab.read(run)


def test_where_orphans_cannot_be_adopted_their_home_finds_them(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True); input()"], env={"HOME": str(tmp_path)}, stdin=-1, stdout=-1
    ) as orphan:
        orphan.stdout.readline()
        assert [process.pid for process in reaper.processes_with_home(str(tmp_path))] == [orphan.pid]
        orphan.kill()


@given(st.lists(st.sampled_from([b"top-secret", b"top-", b"secret", b"t", b"\xff"])), st.integers(1, 12))
def test_a_secret_is_masked_wherever_the_stream_is_cut(pieces, size):
    stream, file = b"".join(pieces), io.BytesIO()
    output = CappedOutput(file, Redactor({"top-secret": "[x]"}), head_bytes=7)
    for start in range(0, len(stream), size):
        output.write(stream[start : start + size])
    output.finish()
    assert file.getvalue() == stream.replace(b"top-secret", b"[x]")


@pytest.mark.parametrize("filler", range(0, 44, 4))
def test_no_part_of_a_secret_is_left_where_the_middle_was_dropped(filler):
    file = io.BytesIO()
    output = CappedOutput(file, Redactor({"top-secret": "[x]"}), head_bytes=3)
    for chunk in [*[b"top-secret" * 6000] * 9, b"top-secret" * 50_000 + b"." * (TAIL_BYTES - filler)]:
        output.write(chunk)
    output.finish()
    head, tail = GAP.split(file.getvalue().decode())
    assert head == "[x]\n" and set(tail) <= set("\n[x].") and tail.count(".") == TAIL_BYTES - filler


FLAT_AGENT = {
    "agent.py": "import brain\nopen('app.txt', 'w').write(brain.WORD)",
    "brain.py": "WORD = 'fixed'",
}


@pytest.mark.parametrize("prefix", [[], ["env", "MODE=1"]])
def test_a_script_beside_the_protocol_has_its_modules_and_they_are_frozen(lab, bubblewrap, prefix):
    write(lab.root, FLAT_AGENT)
    agent = {"command": [*prefix, sys.executable, "agent.py"]}
    assert lab.run_one(agent=agent).passed
    write(lab.root, {"unrelated.py": ""})
    lab.run(agent=agent)
    write(lab.root, {"brain.py": "WORD = 'other'"})
    with pytest.raises(memkit.MemkitError, match="the agent's version"):
        lab.run(agent=agent)


def test_a_node_script_has_the_packages_above_it(lab, bubblewrap):
    script = '#!/bin/sh\n. "$(dirname "$0")/../node_modules/brain/index"'
    write(lab.root, {"app/dist/cli.js": script, "app/node_modules/brain/index": SOLVE})
    assert lab.run_one(agent={"command": ["app/dist/cli.js"]}).passed


def test_an_agent_whose_library_is_missing_is_not_graded(lab, bubblewrap):
    run = lab.run_one(agent={"command": [sys.executable, "-m", "absent_agent"]})
    assert (run.status, run.passed) == ("infra-error", None)
    assert "No module named absent_agent" in run.reason and "read_paths" in run.reason


def test_proofs_and_fixtures_in_the_agents_own_folder_are_hidden(lab, bubblewrap):
    folder = lab.root / "agent"
    write(folder, {"run.sh": f"grep -rl latch {folder}", "spare/x/fixture.toml": "latch"})
    memkit.check_fixture(lab.fixture, folder / ".memkit/proofs")
    assert lab.read(lab.run_one(agent={"command": ["sh", "agent/run.sh"]})) == f"{folder}/run.sh\n"
