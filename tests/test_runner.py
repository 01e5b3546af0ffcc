import json
import shutil
import signal
import subprocess
import uuid
from collections import Counter
from contextlib import contextmanager

import pytest
from sqlite_utils import Database

import memkit
from memkit.storage.migrations import migrations
from tests.lab import ALL_CONDITIONS, FIXTURE, MEMKIT, SOLVE, cli, contents, is_running, wait_until, write
from tests.model_server import HANG, say

REWRITE = say("```\nfixed\n```")


@contextmanager
def runner(lab, *options):
    command = [*MEMKIT, "run", lab.path, "--out", lab.out, *options]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def test_conditions_run_together_in_an_order_that_alternates(lab):
    lab.add_fixture("gadget")
    runs = memkit.run_study(lab.protocol(conditions=ALL_CONDITIONS, repetitions=3), lab.out, jobs=3).runs()
    blocks = [runs[start : start + 3] for start in range(0, 18, 3)]
    assert all(len({(run.task, run.repetition) for run in block}) == 1 for block in blocks)
    assert all([run.position for run in block] == [1, 2, 3] for block in blocks)
    assert blocks[0][0].condition != blocks[1][0].condition
    assert set(Counter((run.task, run.condition, run.position) for run in runs).values()) == {1}
    assert [run.sequence for run in runs] == list(range(1, 19))


def test_jobs_run_at_the_same_time(lab, server):
    server.replies = [HANG]
    jobs = 3
    lab.protocol(agent=server.agent(), repetitions=jobs + 1)
    with runner(lab, f"--jobs={jobs}") as process:
        wait_until(lambda: len(server.requests) == jobs)
        process.terminate()
        process.communicate()
    assert [run.status for run in lab.runs()] == ["interrupted"] * jobs


def test_a_finished_study_reruns_nothing(lab):
    assert lab.run(SOLVE, repetitions=2) == lab.run(SOLVE, repetitions=2)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_the_same_command_resumes_and_loses_nothing(lab, server, how):
    server.replies = [REWRITE, REWRITE, HANG, REWRITE]
    lab.protocol(agent=server.agent(mode="rewrite"), repetitions=4)
    with runner(lab) as process:
        wait_until(lambda: len(server.requests) == 3)
        # A session may start before the one before it is committed.
        wait_until(lambda: [run.status for run in lab.runs()] == ["completed", "completed", "pending"])
        second = cli("run", lab.path, "--out", lab.out)
        assert second.exit_code == 1 and "Another memkit" in second.stderr
        assert "2/2" in cli("report", lab.out).stdout
        process.send_signal(how)
        message = process.communicate(timeout=60)[1]
    assert how == signal.SIGKILL or (process.returncode == 1 and "repeat the command" in message)
    finished = lab.runs()[:2]

    runs = memkit.run_study(lab.path, lab.out).runs()
    assert runs[:2] == finished and len(server.requests) == 5
    assert [(run.repetition, run.attempt, run.passed) for run in runs[2:]] == [
        (3, 1, None),
        (3, 2, True),
        (4, 1, True),
    ]
    assert runs[2].status == "interrupted"
    (cell,) = memkit.build_report(lab.out).tasks
    assert (cell.runs, cell.graded, cell.passed, cell.tokens.n) == (5, 4, 4, 4)


def test_the_agent_does_not_outlive_a_killed_runner(lab, either_sandbox):
    marker = str(uuid.uuid4())
    lab.protocol(f"sh -c 'sleep 60; true' {marker}", sandbox=either_sandbox)
    with runner(lab):
        wait_until(lambda: is_running(marker))
    wait_until(lambda: not is_running(marker))
    assert [run.status for run in lab.runs()] == ["pending"]


@pytest.mark.parametrize("loss", ["update runs set status = 'pending', passed = null", "delete from runs"])
def test_a_session_that_finished_but_was_not_committed_is_scored_and_not_rerun(lab, loss):
    runs = lab.run(SOLVE)
    lab.sql(loss)
    assert lab.run(SOLVE) == runs


def test_infrastructure_errors_stop_the_study_and_are_retried_only_when_asked(lab, server):
    server.replies = [REWRITE, *[(401, {"error": "bad key"})] * 3, REWRITE]
    command = ["run", lab.protocol(agent=server.agent(mode="rewrite"), repetitions=5), "--out", lab.out]
    stopped = cli(*command)
    assert stopped.exit_code == 1 and "bad key" in stopped.stderr and "--retry-errors" in stopped.stderr
    assert [run.passed for run in lab.runs()] == [True, None, None, None]
    assert cli(*command).exit_code == 0 and len(lab.runs()) == 5
    assert cli(*command, "--retry-errors").exit_code == 0
    assert [(run.repetition, run.attempt) for run in lab.runs()[5:]] == [(2, 2), (3, 2), (4, 2)]
    (cell,) = memkit.build_report(lab.out).tasks
    assert (cell.passed, cell.graded, cell.ungraded) == (5, 5, 3)


def test_scattered_errors_do_not_stop_the_study(lab, server):
    server.replies = [(500, {}), (500, {}), REWRITE, (500, {}), REWRITE]
    assert len(lab.run(agent=server.agent(mode="rewrite"), repetitions=5)) == 5


def test_failures_of_the_agent_are_never_retried(lab):
    lab.run("exit 3")
    assert len(memkit.run_study(lab.path, lab.out, retry_errors=True).runs()) == 1


@pytest.mark.parametrize(
    ("files", "settings", "named"),
    [
        ({"fixtures/widget/task/prompt.md": "Other."}, {}, "widget differs in task/prompt.md"),
        ({"fixtures/widget/project/new.txt": ""}, {}, "project/new.txt"),
        ({"skill.md": "Other."}, {}, "the skill text"),
        ({"agent/run.sh": "false"}, {}, "the agent's version"),
        ({}, {"timeout": 5}, "'timeout' was 60.0 and is 5.0"),
        ({}, {"repetitions": 1}, "lowered from 2 to 1"),
        ({}, {"conditions": ALL_CONDITIONS}, "'conditions'"),
        ({}, {"agent": {"command": ["sh", "agent/run.sh"], "model": "other"}}, "'agent.model'"),
        ({}, {"fixtures": ["fixtures/*"]}, "gadget was added"),
    ],
)
def test_a_study_refuses_runs_once_something_frozen_has_changed(lab, files, settings, named):
    lab.add_fixture("gadget")
    write(lab.root, {"skill.md": "Recall.", "agent/run.sh": SOLVE})
    frozen = {"agent": {"command": ["sh", "agent/run.sh"]}, "memory": {"skill": "skill.md"}, "repetitions": 2}
    frozen["fixtures"] = ["fixtures/widget"]
    lab.run(**frozen)
    before = contents(lab.out)
    write(lab.root, files)
    with pytest.raises(memkit.MemkitError, match=named):
        lab.run(**frozen | {"repetitions": 3} | settings)
    assert contents(lab.out) == before


def test_repetitions_may_be_raised_and_that_is_recorded(lab):
    first = lab.run(SOLVE)
    write(lab.fixture, {"NOTES.md": "Not part of the fixture.", "project/__pycache__/a.pyc": ""})
    runs = lab.run(SOLVE, repetitions=3)
    assert runs[:1] == first and [run.repetition for run in runs] == [1, 2, 3]
    assert (
        "Repetitions were raised from 1 to 3 after 1 run, so the early results may have influenced the "
        "size of the study." in memkit.build_report(lab.out).warnings
    )


def test_an_edit_during_the_study_does_not_reach_its_sessions(lab):
    edits = dict.fromkeys(["project/parts.txt", "task/prompt.md", "task/check/check.sh"], "echo edited\n")

    class Meddler(memkit.Progress):
        def planned(self, to_do, done):  # after the proof, and before any session
            write(lab.fixture, edits)

    study = memkit.run_study(lab.protocol("cat parts.txt -"), lab.out, progress=Meddler())
    assert {name: (lab.fixture / name).read_text() for name in edits} == edits
    (run,) = study.runs()
    project, prompt = lab.read(run).splitlines(keepends=True)[:2]
    assert project == FIXTURE["project/parts.txt"]
    assert prompt == FIXTURE["task/prompt.md"]
    assert (run.passed, study.folder(run).outcome().check.output) == (False, "looking for the mended state\n")


def test_a_moved_study_gives_the_same_report_alone_and_names_no_path(lab, tmp_path, bubblewrap):
    lab.run(agent={"kind": "scripted"}, conditions=ALL_CONDITIONS)
    report = cli("report", lab.out).stdout
    moved = lab.out.rename(tmp_path / "moved study")
    shutil.rmtree(lab.root)
    assert cli("report", moved).stdout == report
    assert not any(bytes(tmp_path) in content for content in contents(moved).values() if content)


def test_the_schema_comes_from_numbered_migrations_and_unknown_is_null(lab):
    lab.run()
    names = [name for (name,) in lab.sql("select name from _sqlite_migrations order by id")]
    assert names[:3] == ["m001_runs", "m002_control_findings", "m003_sources"] and names == sorted(names)
    assert lab.sql("select passed, input_tokens, cost_usd, retrieved from runs") == [(0, None, None, None)]


def test_an_older_database_is_read_as_it_lies_and_migrated_to_resume(lab):
    (run,) = lab.run(SOLVE)
    (lab.out / "runs.db").rename("new.db")
    old = Database(lab.out / "runs.db")
    migrations.apply(old, stop_before="m002_control_findings")
    old.attach("new", "new.db")
    with old.atomic():
        old.execute(f"insert into runs select {', '.join(old['runs'].columns_dict)} from new.runs")
    old.close()
    manifest = json.loads((lab.out / "study.json").read_text())
    del manifest["controls"], manifest["settings"]["records"], manifest["settings"]["agent"]["login_files"]
    write(lab.out, {"study.json": json.dumps(manifest)})
    later_keys = ("split", "protocol_fingerprint", "selection", "duplicates", "memory_system")
    before, run = contents(lab.out), run.model_copy(update=dict.fromkeys(later_keys))
    assert lab.runs() == [run] and contents(lab.out) == before
    assert lab.run(SOLVE, repetitions=2)[0] == run
