"""A real Dask scheduler and workers on loopback. No worker can see the test's files."""

import json
import os
import signal
import subprocess
import sys
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import memkit
from memkit.executors.dask import worker
from memkit.executors.dask.executor import DaskExecutor
from tests.chain_lab import LEAVE_MARK, add_series, assert_unbroken, chain
from tests.gateway_lab import api_agent, shell
from tests.lab import (
    ALL_CONDITIONS,
    MEMKIT,
    RECALL,
    REPOSITORY,
    SOLVE,
    cli,
    contents,
    is_running,
    wait_until,
    write,
)
from tests.mcp_lab import notes, use
from tests.model_server import HANG, say
from tests.test_saved_work import assert_checked_late, hang_the_check, paid_session
from tests.wire import Turn

KEY = "sk-only-the-workers-have-this-0123"
OPTIONS = ["--no-dashboard", "--host", "127.0.0.1"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.start(
            [
                sys.executable,
                "-m",
                "distributed.cli.dask_scheduler",
                *OPTIONS,
                "--port",
                "0",
                "--dashboard-address",
                "127.0.0.1:0",
                "--scheduler-file",
                "scheduler.json",
            ]
        )
        file = folder / "scheduler.json"
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def start(self, command, **env):
        with (self.folder / "cluster.log").open("ab") as log:
            self.processes.append(subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log))
        return self.processes[-1]

    def add_worker(self, **env):
        apart = [
            "bwrap",
            "--dev-bind",
            "/",
            "/",
            "--tmpfs",
            "/tmp",
            "--tmpfs",
            self.folder,
            "--die-with-parent",
        ]
        apart += ["--dev-bind", REPOSITORY, REPOSITORY, "--chdir", "/"]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, *OPTIONS]
        return self.start(
            [*apart, *command, "--dashboard-address", "127.0.0.1:0", "--nthreads", "1", "--no-nanny"], **env
        )

    def wait_for_workers(self, count):
        wait_until(lambda: (self.folder / "cluster.log").read_text().count("Registered to:") >= count)


@pytest.fixture
def cluster(tmp_path, bubblewrap):
    started = Cluster(tmp_path)
    yield started
    for process in started.processes:
        process.kill()
        process.wait()


def table(study):
    cells = [cell.model_dump(exclude={"elapsed_s"}) for cell in memkit.build_report(study).tasks]
    return cells, memkit.build_report(study).controls


def workers_of(study):
    return [study.folder(run).outcome().worker for run in study.runs()]


def test_a_scripted_study_gives_the_same_table_and_each_worker_gets_its_files_once(lab, cluster, monkeypatch):
    cluster.add_worker(), cluster.add_worker()
    lab.add_fixture("gadget")
    write(lab.fixture, {"project/large.bin": os.urandom(500_000)})
    protocol = lab.protocol(
        agent={"kind": "scripted"}, conditions=ALL_CONDITIONS, repetitions=2, records="captured"
    )
    memkit.run_study(protocol, "local", jobs=2)
    memkit.run_controls(protocol, "local", only=["stale-evidence"], repetitions=1)

    calls, orders, call, answer = Counter(), [], DaskExecutor._call, DaskExecutor._answer
    monkeypatch.setattr(
        DaskExecutor,
        "_call",
        lambda *given, **options: calls.update([given[2]]) or call(*given, **options),
    )
    monkeypatch.setattr(DaskExecutor, "_answer", lambda *given: orders.append(given[2]) or answer(*given))
    cluster.wait_for_workers(2)
    study = memkit.run_study(protocol, lab.out, scheduler=cluster.address)
    assert calls[worker.join] == 2 and len(orders) == 16 and max(map(len, orders)) < 50_000
    assert len(set(workers_of(study)) - {None}) == 2
    arguments = ["--only", "stale-evidence", "--repetitions", 1, "--scheduler", cluster.address]
    assert cli("controls", protocol, "--out", lab.out, *arguments).exit_code == 0
    assert table(lab.out) == table("local") and table(lab.out)[1][0].pass_ == 2
    assert memkit.rescore(lab.out).changes == {}


def test_a_worker_is_sent_a_memory_servers_code_and_runs_it(lab, cluster, server):
    cluster.add_worker()
    server.replies = [use("find", query="widget"), Turn("Done.")]
    protocol = lab.protocol(agent=server.agent(), conditions=["with-memory"], memory=notes(lab))
    (run,) = memkit.run_study(protocol, lab.out, scheduler=cluster.address).runs()
    assert (run.status, run.retrieved, run.selection.listed) == ("completed", True, ["latch"])


def test_a_chain_hands_its_store_from_worker_to_worker(lab, cluster, monkeypatch):
    class StopsAtStepTwo(memkit.Progress):
        def finished(self, run):
            if (run.condition, run.step) == ("with-memory", 2):
                raise KeyboardInterrupt

    monkeypatch.setattr("memkit.study.dispatch.TICK_S", 0.001)  # or several steps end before one is reported
    first = cluster.add_worker()
    protocol = lab.protocol(LEAVE_MARK, **add_series(lab, ["kettle"]), repetitions=1)
    with pytest.raises(KeyboardInterrupt):
        memkit.run_study(protocol, lab.out, scheduler=cluster.address, progress=StopsAtStepTwo())
    first.kill()
    cluster.add_worker()
    cluster.wait_for_workers(2)
    study = memkit.run_study(protocol, lab.out, scheduler=cluster.address)
    steps = chain(study.runs())
    assert_unbroken(lab, steps)
    workers = [study.folder(run).outcome().worker for run in steps]
    assert len(workers) == 5 and workers[0] != workers[-1]


def test_a_lost_workers_run_is_interrupted_and_tried_again(lab, cluster, server):
    processes = [cluster.add_worker(MY_KEY=KEY + name) for name in "ab"]
    server.replies = [HANG, say("```\nfixed\n```")]
    protocol = lab.protocol(agent=server.agent(mode="rewrite", pass_env=["MY_KEY"]), repetitions=4)
    cluster.wait_for_workers(2)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            subprocess.run,
            [*MEMKIT, "run", protocol, "--out", lab.out, "--scheduler", cluster.address],
            capture_output=True,
            text=True,
            timeout=120,
        )
        wait_until(lambda: server.keys or running.done())
        (victim,) = psutil.Process(processes["ab".index(server.keys[0][-1])].pid).children()
        victim.kill()
        result = running.result()
    assert result.returncode == 0 and "interrupted: its worker was lost" in result.stderr, result.stderr
    assert "has no TLS" in result.stderr
    (lost,) = [run for run in lab.runs() if not run.passed]
    assert (lost.status, lost.passed) == ("interrupted", None)
    assert sorted((run.repetition, run.attempt) for run in lab.runs() if run.passed) == [
        (repetition, 1 + (repetition == lost.repetition)) for repetition in range(1, 5)
    ]
    assert len(server.requests) == 5  # Dask repeated nothing


def test_work_that_a_lost_worker_was_checking_is_checked_here(lab, cluster, server, tmp_path):
    (tmp_path / "only-here").touch()
    hang_the_check(lab, until=tmp_path / "only-here")
    doomed = cluster.add_worker()
    protocol = paid_session(lab, server, f"{SOLVE}; touch slow", sandbox="none")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(memkit.run_study, protocol, lab.out, scheduler=cluster.address)
        wait_until(lambda: any(lab.out.glob("runs/*/unchecked.json")))
        doomed.kill()
        running.result()
    assert_checked_late(lab, server)


def test_a_script_travels_keys_do_not_and_a_worker_without_one_is_refused(lab, cluster, monkeypatch):
    cluster.add_worker()
    monkeypatch.setenv("MY_KEY", "the-coordinators-own-key")
    marker = str(uuid.uuid4())
    script = (
        '. "$(dirname "$0")/part.sh"; echo "$MY_KEY" | tee /dev/stderr | cut -c1-7; '
        'ls "$(dirname "$0")"/../fixtures'
    )
    write(
        lab.root,
        {"agent/run.sh": script, "agent/part.sh": SOLVE, "agent/slow.sh": f"sh -c 'sleep 60; true' {marker}"},
    )
    agent = {"command": ["sh", "agent/run.sh"], "pass_env": ["MY_KEY"]}
    refused = cli("run", lab.protocol(agent=agent), "--out", lab.out, "--scheduler", cluster.address)
    assert refused.exit_code == 1 and "MY_KEY, which is not set" in refused.stderr and not lab.out.exists()

    cluster.add_worker(MY_KEY=KEY)
    cluster.wait_for_workers(2)
    result = cli("run", lab.path, "--out", lab.out, "--scheduler", cluster.address)
    (run,) = lab.runs()
    assert run.passed and lab.read(run) == "sk-only\n" and "is left out" in result.stderr
    assert not any(KEY.encode() in content for content in contents(lab.out).values() if content)

    lab.protocol(agent={"command": ["sh", "agent/slow.sh"]})
    command = [*MEMKIT, "run", lab.path, "--out", "stopped", "--scheduler", cluster.address]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: is_running(marker))
        process.send_signal(signal.SIGTERM)
    assert not is_running(marker)
    assert [run.status for run in memkit.open_study("stopped").runs()] == ["interrupted"]


def test_a_worker_runs_its_own_gateway_with_its_own_key(lab, cluster, server, monkeypatch):
    agent = api_agent(lab, server, monkeypatch)
    cluster.add_worker(MODEL_KEY=KEY)
    server.replies = [shell(f"env; {RECALL}; {SOLVE}"), Turn()]
    protocol = lab.protocol(agent=agent, network="model", conditions=["with-memory"])
    (run,) = memkit.run_study(protocol, lab.out, scheduler=cluster.address).runs()
    assert (run.passed, run.retrieved, run.retrieved_source, run.total_tokens) == (
        True,
        True,
        "gateway",
        2548,
    )
    assert set(server.keys) == {f"Bearer {KEY}"} and KEY not in str(server.requests)


def test_a_scheduler_that_is_not_there_or_no_dask_is_a_clear_error(lab, monkeypatch):
    command = ["run", lab.protocol(), "--out", lab.out, "--scheduler", "nonsense://nowhere"]
    assert "nonsense://nowhere cannot be reached" in cli(*command).stderr
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[cluster]" in cli(*command).stderr and not Path(lab.out).exists()
