"""What goes wrong on a machine. Nothing finished may be lost, and nothing counted twice."""

import json
import random
import subprocess
import sys
from collections import Counter

import pytest

import memkit
from memkit.storage import locks
from memkit.study import recovery
from tests.lab import MEMKIT, REPOSITORY, SOLVE, cli, contents, wait_until, write


def assert_each_counts_once(study, repetitions):
    runs = memkit.open_study(study).runs()
    assert sorted(run.repetition for run in runs if run.graded) == list(range(1, repetitions + 1))
    assert all(run.passed for run in runs if run.graded)
    assert {run.run_id for run in runs} == {file.parent.name for file in study.glob("runs/*/run.json")}
    for repetition, count in Counter(run.repetition for run in runs).items():
        assert [run.attempt for run in runs if run.repetition == repetition] == list(range(1, count + 1))
    (cell,) = memkit.build_report(study).tasks
    assert (cell.passed, cell.graded, cell.runs) == (repetitions, repetitions, len(runs))
    return runs


@pytest.fixture
def plain(lab):
    """The lab with a fixture that is quick to prove."""
    write(lab.fixture, {"fixture.toml": 'title = "Plain"\n[task]\ncheck = "grep -q fixed app.txt"\n'})
    for role in ("lesson", "stale"):
        (lab.fixture / role).rename(lab.root / role)
    return lab


def test_fifty_kills_at_random_moments(plain):
    protocol = plain.protocol(f"sleep 0.04; {SOLVE}", repetitions=220)
    command = [sys.executable, REPOSITORY / "tests/killer.py", protocol, plain.out, "50"]
    moments = list(map(json.loads, subprocess.check_output(command).splitlines()))
    assert [code for code, _ in moments] == [-9] * 50
    memkit.run_study(protocol, plain.out, jobs=8)
    statuses = Counter(run.status for run in assert_each_counts_once(plain.out, 220))
    assert statuses.keys() == {"completed", "interrupted"} and statuses["interrupted"] >= 20
    for _, finished in moments:
        assert finished == {
            name: (plain.out / "runs" / name / "outcome.json").read_text() for name in finished
        }


def test_of_two_runners_on_a_new_study_each_runs_or_is_refused(plain):
    command = [*MEMKIT, "run", plain.protocol(f"sleep 0.1; {SOLVE}", repetitions=10), "--out", plain.out]
    runners = [subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for _ in range(2)]
    for runner in runners:
        assert b"Another memkit" in runner.communicate()[1] or runner.returncode == 0
    assert len(assert_each_counts_once(plain.out, 10)) == 10


def test_a_runner_that_is_still_proving_is_not_taken_for_a_dead_one(plain):
    with locks.held_scratch(recovery.scratch_prefix(plain.out)) as space:
        write(space, {"proof.txt": "under way"})
        assert plain.run_one(SOLVE).passed and (space / "proof.txt").exists()


def test_reports_during_a_run_add_up_and_disturb_nothing(plain):
    command, graded = [*MEMKIT, "run", plain.protocol(SOLVE, repetitions=60), "--out", plain.out, "-j2"], []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as runner:
        wait_until((plain.out / "study.json").exists)
        while runner.poll() is None:
            report = memkit.build_report(plain.out)
            assert "<html" in memkit.render_report(report, "html")
            assert report.tasks[0].passed == report.graded >= report.attempts - 2
            graded.append(report.graded)
    assert runner.returncode == 0 and graded == sorted(graded) and {*graded} - {0, 60}
    assert len(assert_each_counts_once(plain.out, 60)) == 60


def on_small_disk(kilobytes, script, *arguments):
    """Runs a shell script that sees a real filesystem of that size at /mnt."""
    disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(kilobytes * 1024), "--tmpfs", "/mnt"]
    return subprocess.run([*disk, "sh", "-c", script, "sh", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("kilobytes", [40, 212, 300, 404])
def test_a_full_disk_under_the_study_stops_it_and_it_resumes(plain, bubblewrap, kilobytes):
    command = [*MEMKIT, "run", plain.protocol(SOLVE, repetitions=20), "--out", "/mnt/study", "-j2"]
    result = on_small_disk(kilobytes, f'"$@"; code=$?; cp -r /mnt/study "{plain.out}"; exit $code', *command)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "free space" in result.stderr or "No space" in result.stderr
    finished = [
        file for file in plain.out.glob("runs/*/outcome.json") if not json.loads(file.read_text())["fault"]
    ]
    memkit.run_study(plain.path, plain.out, retry_errors=True, jobs=2)
    passed = {run.run_id for run in assert_each_counts_once(plain.out, 20) if run.passed}
    assert {file.parent.name for file in finished} <= passed and (finished or kilobytes == 40)


def test_a_full_disk_under_the_workspace_is_not_the_agents_failure(plain, bubblewrap):
    protocol = plain.protocol(f'cat /dev/zero > "$TMPDIR/filler"; {SOLVE}; rm app.txt')
    on_small_disk(8000, 'TMPDIR=/mnt "$@"', *MEMKIT, "run", protocol, "--out", plain.out)
    (run,) = plain.runs()
    assert (run.status, run.passed) == ("infra-error", None) and "is full" in run.reason


@pytest.mark.parametrize("part", ["database", "manifest"])
def test_a_study_of_a_newer_memkit_is_refused_untouched(plain, part):
    (run,) = plain.run()
    if part == "database":
        plain.sql("insert into _sqlite_migrations (migration_set, name) values ('memkit', 'm999_future')")
    else:
        manifest = json.loads((plain.out / "study.json").read_text())
        write(plain.out, {"study.json": json.dumps(manifest | {"memkit_study": 999})})
    write(plain.root, {"rows.csv": "task,condition,passed\na,no-memory,1\n"})
    before = contents(plain.out)
    for command in (
        *([name, plain.out] for name in ("report", "runs", "assess", "rescore")),
        *([name, plain.out, run.run_id] for name in ("show", "finish")),
        *([name, plain.path, "--out", plain.out] for name in ("run", "prepare")),
        ["controls", plain.path, "--out", plain.out, "--only", "no-match"],
        ["import", plain.root / "rows.csv", "--out", plain.out],
    ):
        result = cli(*command)
        assert result.exit_code == 1 and "newer memkit" in result.stderr, command
        assert contents(plain.out) == before, command


DAMAGE = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "overwritten": lambda data: data[:4096] + random.Random(0).randbytes(len(data) - 4096),
    "a spoilt value": lambda data: data.replace(b'["app.txt"]', b'["app\xff"txt]'),
    "a spoilt schema": lambda data: data.replace(b"sequence integer", b"sequenze integer"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_gives_no_report_and_is_rebuilt_without_a_new_session(plain, damage):
    runs, database = plain.run(SOLVE, repetitions=3), plain.out / "runs.db"
    database.write_bytes(DAMAGE[damage](database.read_bytes()))
    refused = cli("report", plain.out)
    assert refused.exit_code == 1 and "`memkit rescore` rebuilds it" in refused.stderr
    assert cli("run", plain.path, "--out", plain.out).exit_code == 0 and plain.runs() == runs
