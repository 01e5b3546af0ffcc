"""A session that has ended is never paid for again, and a pause of the machine is not the agent's failure."""

import signal
import subprocess
import sys
import uuid
from contextlib import suppress

import pytest

import memkit
from memkit.errors import MemkitError
from memkit.sandbox import process
from memkit.session import run as session_run
from memkit.session.late_check import CHECKED_LATE
from tests.lab import SOLVE, is_running, wait_until, write
from tests.model_server import say
from tests.test_runner import runner

KILLED_WHILE_SAVING = """
import os, sys, memkit, memkit.session.saving as saving
saving.collect_work = lambda session: os._exit(9)
memkit.run_study(*sys.argv[1:])
"""


def paid_session(lab, server, script=SOLVE, **settings):
    server.replies = [say("", ("shell", {"command": script})), say("Done.")]
    return lab.protocol(agent=server.agent(), **settings)


def assert_checked_late(lab, server):
    (run,) = lab.runs()
    assert (run.status, run.passed, run.attempt, run.modified) == ("completed", True, 1, ["app.txt"])
    assert (len(server.requests), run.output_tokens) == (2, 40)
    assert any(CHECKED_LATE in note for note in run.notes)
    assert not (lab.out / run.folder / "unchecked.json").exists()


def hang_the_check(lab, until):
    """Only for work that has a file named `slow`. Gives a word in the command line of the hanging process."""
    marker = str(uuid.uuid4())
    lab.set_check(f"test ! -e slow -o -e {until} || sh -c 'sleep 60; true' {marker}; grep -q fixed app.txt")
    return marker


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_study_that_is_stopped_during_a_check_repeats_only_the_check(lab, server, tmp_path, how):
    marker = hang_the_check(lab, until=tmp_path / "resumed")
    paid_session(lab, server, f"{SOLVE}; touch slow", sandbox="none")
    with runner(lab) as running:
        wait_until(lambda: is_running(marker))
        running.send_signal(how)
        running.wait()
    (tmp_path / "resumed").touch()
    memkit.run_study(lab.path, lab.out)
    assert_checked_late(lab, server)


def test_work_that_was_still_being_copied_is_taken_from_the_abandoned_workspace(lab, server):
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, paid_session(lab, server), lab.out])
    assert killed.returncode == 9
    memkit.run_study(lab.path, lab.out)
    assert_checked_late(lab, server)


def test_after_a_check_that_could_not_run_a_retry_repeats_only_the_check(lab, server, monkeypatch):
    def fail(*_):
        raise MemkitError("the check's sandbox did not start")

    with monkeypatch.context() as broken:
        broken.setattr(session_run, "check_work", fail)
        broken.setattr("memkit.session.late_check.run_checks", fail)
        for retry in (False, True):
            with suppress(MemkitError):
                memkit.run_study(paid_session(lab, server), lab.out, retry_errors=retry)
            assert [(run.status, run.passed) for run in lab.runs()] == [("infra-error", None)]
    memkit.run_study(lab.path, lab.out, retry_errors=True)
    assert_checked_late(lab, server)


def test_a_session_that_met_an_outage_is_run_again_and_not_just_checked(lab, server):
    server.replies = [(503, {"error": {"message": "overloaded"}})]
    with suppress(MemkitError):
        lab.run(agent=server.agent())
    runs = memkit.run_study(paid_session(lab, server), lab.out, retry_errors=True).runs()
    assert [(run.status, run.passed) for run in runs] == [("infra-error", None), ("completed", True)]


def test_an_error_in_an_agents_class_spoils_one_run_and_names_its_cause(lab, tmp_path, monkeypatch):
    code = """
import memkit

class Fussy(memkit.Agent):
    def version(self, protocol_folder):
        return "1"

    def launch(self, brief):
        launched.append(brief)
        if len(launched) == 2:
            raise RuntimeError("no licence file")
        return memkit.Launch(["sh", "-c", "echo fixed > app.txt"], prompt="")

launched = []
"""
    write(tmp_path, {"code/fussy_agent.py": code})
    monkeypatch.syspath_prepend(tmp_path / "code")
    runs = lab.run(agent={"kind": "fussy_agent:Fussy"}, repetitions=3)
    (spoilt,) = [run for run in runs if not run.passed]
    assert (spoilt.status, spoilt.passed, len(runs)) == ("infra-error", None, 3)
    assert "no licence file" in spoilt.reason and "fussy_agent.py" in spoilt.reason


@pytest.mark.parametrize(
    ("ending", "status", "passed"), [(SOLVE, "completed", True), ("exit 1", "infra-error", None)]
)
def test_time_for_which_the_runner_was_suspended_is_not_the_agents(lab, tmp_path, ending, status, passed):
    marker, go = str(uuid.uuid4()), tmp_path / "go"
    script = f"sh -c 'until test -e {go}; do sleep 0.05; done' {marker}; {ending}"
    lab.protocol(script, sandbox="none", timeout=process.SUSPENDED_S + 1)
    with runner(lab) as running:
        wait_until(lambda: is_running(marker))
        running.send_signal(signal.SIGSTOP)
        with suppress(subprocess.TimeoutExpired):
            running.wait(process.SUSPENDED_S + 1.5)
        running.send_signal(signal.SIGCONT)
        go.touch()
        running.wait()
    (run,) = lab.runs()
    assert (run.status, run.passed, run.elapsed_s) == (status, passed, None)
    assert "suspended" in " ".join(run.notes)
