"""What only the container sandbox has: images, and an engine that can fail. See also test_conformance.py."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import memkit
from tests.containers.engine import containers, engine_variables
from tests.containers.images import base_files, extend_image, make_image, podman
from tests.lab import (
    LESSON_ADVICE,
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
from tests.mcp_lab import notes, run_with, use
from tests.real_agents.programs import INSTALLED, PROGRAMS
from tests.test_cluster import OPTIONS, Cluster
from tests.wire import Turn

pytestmark = pytest.mark.container
KEY = "sk-the-real-key-0123456789"


@pytest.fixture
def boxed(image):
    return {"sandbox": "container", "container": {"engine": "podman", "image": image}}


def test_an_agent_in_a_container_reaches_a_memory_server_on_this_machine(lab, boxed, server):
    run = run_with(lab, server, notes(lab), use("find", query="widget"), **boxed)
    assert (run.status, run.retrieved, run.selection.listed) == ("completed", True, ["latch"])


def digest_of(name):
    return "sha256:" + podman("image", "inspect", "--format={{.Id}}", name).strip()


def tool(text):
    return {"/opt/tools/tool": f"#!/bin/sh\n{text}\n"}


def test_a_fixtures_own_image_runs_its_setup_proof_sessions_and_checks(lab, boxed, image, monkeypatch):
    monkeypatch.setenv("npm_config_prefix", "/opt")  # it must not cover the image's /opt
    own = extend_image(image, "own", tool("echo from the image"))
    other = lab.add_fixture("zebra")
    lab.edit(
        "fixture.toml", "[task]", f'image = "{own}"\nsetup = "tool > $MEMKIT_SETUP/made; mkdir deps"\n[task]'
    )
    write(
        lab.fixture,
        {"task/check/check.py": "import sys\nsys.path.append('.')\nimport work\nassert work.OK\n"},
    )
    write(lab.fixture, {"project/work.py": "OK = False\n", "task/solution/work.py": "OK = True\n"})
    lab.set_check('tool && python3 "$MEMKIT_CHECK/check.py"')
    script = (
        'echo "raise SystemExit" > work.py; tool && cat $MEMKIT_SETUP/made; touch deps/x; echo $FROM_IMAGE'
    )
    in_own, in_protocols = lab.run(script, **boxed)

    assert (in_own.task, in_protocols.task) == (lab.fixture.name, other.name)
    assert (lab.read(in_own), lab.read(in_protocols)) == ("from the image\n" * 2 + "yes\n", "yes\n")
    assert "Read-only" in lab.read(in_own, "stderr.txt")
    study = memkit.open_study(lab.out)
    # The work exits 0 before the check's assertion, which only the watcher in the image can tell.
    assert (study.folder(in_own).outcome().check.exit_code, in_own.passed) == (0, False)
    assert study.manifest.images == {image: digest_of(image), own: digest_of(own)}
    assert [proof.tools["image"] for proof in study.proofs()] == [digest_of(own), digest_of(image)]
    proof = memkit.check_fixture(lab.fixture, repeat=1)
    assert (proof.ok, proof.sandbox) == (True, "container")


def test_a_new_tag_changes_no_running_study_and_refuses_a_resume(lab, boxed, image):
    class Retagging(memkit.Progress):
        def proving(self, count):
            extend_image(image, "moving", tool("echo second"))

    first = digest_of(extend_image(image, "moving", tool("echo first")))
    boxed["container"]["image"] = "moving"
    (run,) = memkit.run_study(lab.protocol("tool", **boxed), lab.out, progress=Retagging()).runs()
    assert lab.read(run) == "first\n"

    changed = f"the image moving was {first} and is {digest_of('moving')}"
    with pytest.raises(memkit.MemkitError, match=changed):
        lab.run("tool", repetitions=2, **boxed)
    lab.edit("task/check/check.sh", "looking", "searching")
    with pytest.raises(memkit.MemkitError, match=changed):
        memkit.rescore(lab.out, recheck=True)
    lab.edit("task/check/check.sh", "searching", "looking")
    podman("tag", first, "moving")
    assert [lab.read(run) for run in lab.run("tool", repetitions=2, **boxed)] == ["first\n"] * 2


def test_scripts_and_read_paths_are_mounted_and_no_program_of_this_machine(lab, boxed, tmp_path):
    write(tmp_path, {'real, "odd" name/data.txt': "wanted", 'real, "odd" name/study/runs.db': "older"})
    (tmp_path / "link").symlink_to('real, "odd" name')
    main = f"""import os, pwd, shutil, sys, library
print(library.WORD, open("{tmp_path}/link/data.txt").read(), os.listdir("{tmp_path}/link/study"))
print(sys.executable, os.path.exists({sys.executable!r}), shutil.which("node"))
print(pwd.getpwuid(os.getuid()).pw_dir)
os.system({RECALL!r})
"""
    helper = (REPOSITORY / "tests/other_helper.py").read_text()
    write(lab.root, {"main.py": main, "library.py": "WORD = 'imported'", "tools/helper.py": helper})
    boxed["container"]["args"] = ["--passwd=false"]  # as in Docker
    agent = {"command": ["python3", "main.py"], "read_paths": [str(tmp_path / "link")]}
    memory = {"kind": "helper", "command": ["python3", "tools/helper.py"]}
    run = lab.run_one(condition="with-memory", agent=agent, memory=memory, **boxed)
    assert "imported wanted []\n/usr/bin/python3 False None\n/session/home\n" in lab.read(run)
    assert run.retrieved


def test_no_secret_is_given_to_the_engine(lab, boxed, marker, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(
            lab.run_one, f"echo $KEY; sleep {marker}; {SOLVE}", agent={"pass_env": ["KEY"]}, **boxed
        )
        wait_until(lambda: is_running(marker))
        everything = list(psutil.process_iter(["cmdline"]))
        seen = [repr([one.info for one in everything]), podman("inspect", *containers())]
        next(one for one in everything if marker in (one.info["cmdline"] or [])).kill()
    assert "memkit-" in seen[0] and not any(KEY in text for text in seen)
    assert (result.result().passed, lab.read(result.result())) == (True, "[redacted:KEY]\n")


@pytest.mark.parametrize(
    ("victim", "where"),
    [("container", "session"), ("client", "session"), ("relay", "session"), ("container", "check")],
)
def test_an_engine_that_fails_is_never_graded(lab, boxed, marker, victim, where):
    if where == "check":
        lab.set_check(f"! test -e hang || sleep {marker}; grep -q fixed app.txt")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(
            lab.run_one, "touch hang" if where == "check" else f"{SOLVE}; sleep {marker}", **boxed
        )
        wait_until(lambda: is_running(marker))
        if victim == "container":
            podman("kill", *containers())
        else:
            (relay,) = (one for one in psutil.Process().children() if "relay.pyz" in " ".join(one.cmdline()))
            (relay if victim == "relay" else relay.children()[0]).kill()
    run = result.result()
    assert (run.status, run.passed) == ("infra-error", None) and "ended from outside" in run.reason
    wait_until(lambda: not containers())


def test_killing_the_runner_with_its_relay_and_the_engines_client_leaves_no_container(lab, boxed, marker):
    command = [*MEMKIT, "run", lab.protocol(f"sleep {marker}", **boxed), "--out", lab.out]
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as runner:
        wait_until(lambda: is_running(marker))
        (relay,) = runner.children()
        victims = [runner, relay, *relay.children()]
        for victim in victims:
            victim.suspend()  # so that none can clean up after another
        for victim in victims:
            victim.kill()
    wait_until(lambda: not containers() and not is_running(marker))


def test_a_slow_start_costs_the_agent_no_time_and_a_removed_image_is_an_infra_error(
    lab, boxed, image, monkeypatch
):
    boxed["container"]["image"] = extend_image(image, "doomed", tool("true"))
    engine = f"""#!/bin/sh
case "$*" in *--network=host*)
    test -e {lab.root}/once && {shutil.which("podman")} rmi doomed >&2
    touch {lab.root}/once; sleep 3
esac
exec {shutil.which("podman")} "$@"
"""
    write(lab.root, {"bin/podman": engine})
    monkeypatch.setenv("PATH", f"{lab.root}/bin:{os.environ['PATH']}")
    first, second = memkit.run_study(
        lab.protocol(SOLVE, timeout=2, repetitions=2, **boxed), lab.out, jobs=1
    ).runs()
    assert (first.status, first.passed, second.status) == ("completed", True, "infra-error")
    assert "did not start" in second.reason and "has doomed" in second.reason


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"image": "absent"}, "podman has no image absent"),
        ({"args": ["--no-such-option"]}, "unknown flag: --no-such-option"),
        ({"image": "bare"}, "the image bare has no Python 3.11"),
        ({"args": ["--user=4321"]}, "does not arrive as yours"),
    ],
)
def test_doctor_gives_the_cause_and_the_fix(lab, boxed, image, change, words):
    if change.get("image") == "bare":
        extend_image(image, "bare", {"/usr/bin/python3": "#!/bin/sh\nexit 1\n"})
    boxed["container"] |= change
    result = cli("doctor", lab.protocol(**boxed))
    assert result.exit_code == 1 and words in " ".join(result.output.split())


def test_a_vendors_program_must_be_in_each_image_at_one_version(lab, boxed, image, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    agent = {"kind": "codex", "model": "any"}
    with pytest.raises(
        memkit.MemkitError, match=r"the image localhost/small: codex .*not found.*npm install"
    ):
        lab.run(agent=agent, **boxed)
    for name, version in (("older", "1.0.0"), ("newer", "2.0.0")):
        extend_image(image, name, {"/usr/bin/codex": f"#!/bin/sh\necho {version}\n"})
    boxed["container"]["image"] = "older"
    lab.edit("fixture.toml", "[task]", 'image = "newer"\n[task]')
    with pytest.raises(memkit.MemkitError, match=r"1\.0\.0 in older, 2\.0\.0 in newer"):
        lab.run(agent=agent, **boxed)


def test_a_worker_with_another_image_is_refused(lab, boxed, image, tmp_path_factory):
    other = os.environ | engine_variables(tmp_path_factory.mktemp("w"))
    make_image(image, base_files(), env=other)
    cluster = Cluster(lab.root.parent)
    try:
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.address, *OPTIONS]
        cluster.start(
            [*worker, "--dashboard-address", "127.0.0.1:0", "--nthreads", "1", "--no-nanny"], **other
        )
        cluster.wait_for_workers(1)
        with pytest.raises(
            memkit.MemkitError, match=f"the image {image} is sha256:.* there and {digest_of(image)}"
        ):
            memkit.run_study(lab.protocol(**boxed), lab.out, scheduler=cluster.address)
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
        subprocess.run(["podman", "rmi", "--all", "--force"], env=other, check=True)


def test_claude_code_from_an_image_works_through_the_gateway(lab, boxed, server, monkeypatch):
    program = PROGRAMS["claude-code"]
    files = base_files(claude=(INSTALLED / program.path).resolve())
    boxed["container"]["image"] = make_image("claude", files)
    monkeypatch.setenv(program.key, KEY)
    server.replies = [Turn(calls=(program.shell(f"pkill python; {RECALL}; env; {SOLVE}"),)), Turn("Done.")]
    agent = {"kind": "claude-code", "model": program.model, "base_url": server.url}
    run = lab.run_one(condition="with-memory", agent=agent, network="model", **boxed)

    assert (run.status, run.passed, run.agent_version) == ("completed", True, program.version)
    assert (run.retrieved, run.retrieved_source, run.model_calls) == (True, "gateway", 2)
    assert run.input_tokens == sum(turn.uncached for turn in server.served)
    assert [LESSON_ADVICE in json.dumps(request) for request in server.requests] == [False, True]
    assert set(server.keys) == {KEY} and KEY not in json.dumps(server.requests)
    assert not any(data and KEY.encode() in data for data in contents(lab.out).values())
