"""What every Sandbox must do. `make test` leaves out the containers, which `make test-containers` runs."""

import io
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import memkit
from memkit.redact import Redactor
from memkit.sandbox import sandbox_class
from memkit.sandbox.base import Port
from memkit.sandbox.container.table import ContainerTable
from memkit.sandbox.output import CappedOutput
from memkit.sandbox.process import Interrupted, run_command, run_for_output
from memkit.sandbox.workspace import new_workspace, scratch
from tests.containers.engine import containers
from tests.lab import MEMKIT, RECALL, REPOSITORY, SOLVE, contents, is_running, wait_until, write
from tests.model_server import say
from tests.test_sandbox import readable

PLUG_IN = "tests.plugins.low_priority:LowPriority"
PODMAN, DOCKER = (pytest.param(name, marks=pytest.mark.container) for name in ("podman", "docker"))
ALL = ["none", "bubblewrap", PLUG_IN, PODMAN, DOCKER]
isolating = pytest.mark.parametrize("settings", ["bubblewrap", PODMAN, DOCKER], indirect=True)
# The plug-in keeps the default `end`, which only reaches the process group, and only while memkit runs.
built_in = pytest.mark.parametrize("settings", [one for one in ALL if one != PLUG_IN], indirect=True)
READY = {}


@pytest.fixture(params=ALL)
def settings(request):
    """The keys of a protocol that choose the sandbox."""
    if request.param == "bubblewrap":
        request.getfixturevalue("bubblewrap")
    if request.param not in ("podman", "docker"):
        return {"sandbox": request.param}
    if request.param == "docker":
        request.getfixturevalue("docker_client")
    table = {"engine": request.param, "image": request.getfixturevalue("image")}
    return {"sandbox": "container", "container": table}


@pytest.fixture
def sandbox(settings):
    if repr(settings) not in READY:
        kind, table = sandbox_class(settings["sandbox"]), ContainerTable(**settings.get("container", {}))
        READY[repr(settings)] = kind(kind.view_of([])).configured(table, [])
    READY[repr(settings)].stop.clear()
    return READY[repr(settings)]


@pytest.fixture
def workspace():
    with scratch() as space, new_workspace(space) as empty:
        yield empty


def run(sandbox, workspace, *arguments, timeout_s=60, env=None, **options):
    """With both of its streams in one."""
    output = io.BytesIO()
    stdout = CappedOutput(output, Redactor({}))
    ending = run_command(
        sandbox, arguments, workspace, env=env or {}, timeout_s=timeout_s, stdout=stdout, **options
    )
    return ending, output.getvalue()


@contextmanager
def port_server(workspace, answer):
    """Takes the port as the gateway does, and gives each connection to `answer`."""

    def serve():
        with door.accept()[0] as sender:
            listeners.append(socket.socket(fileno=socket.recv_fds(sender, 1, 1)[1][0]))
            sender.send(b"\n")
        while True:
            try:
                connection = listeners[0].accept()[0]
            except OSError:
                return
            threading.Thread(target=answer, args=[connection], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as free:
        port, listeners = Port(free.getsockname()[1], workspace.kit / "door.sock"), []
    with socket.create_server(str(port.server), family=socket.AF_UNIX) as door:
        threading.Thread(target=serve, daemon=True).start()
        yield port
    with listeners[0]:
        listeners[0].shutdown(socket.SHUT_RDWR)


def echo(connection):
    with connection, suppress(ConnectionError):
        while chunk := connection.recv(1 << 16):
            connection.sendall(chunk)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["sh", "-c", "exit 125"], 125),  # an engine exits with this when it fails itself
        (["sh", "-c", "kill -9 $$"], 137),
        (["no-such-program"], 127),
        (["./plain.txt"], 126),
    ],
)
def test_the_exit_code_is_the_commands_own(sandbox, workspace, arguments, code):
    write(workspace.project, {"plain.txt": "no program"})
    assert run(sandbox, workspace, *arguments)[0].code == code


def test_every_byte_goes_in_and_comes_out_and_the_streams_stay_in_order(sandbox, workspace, tmp_path):
    data = bytes(range(256)) * 8192
    (tmp_path / "input").write_bytes(data)
    script = "test -f /dev/stdin && cat; for n in 1 2 3; do echo out; echo err >&2; done"
    ending, output = run(sandbox, workspace, "sh", "-c", script, stdin=tmp_path / "input")
    assert (ending.code, output) == (0, data + b"out\nerr\n" * 3)


def test_it_gets_its_arguments_folder_and_variables_and_no_others(sandbox, workspace, monkeypatch):
    monkeypatch.setenv("OPERATORS_OWN", "private")
    awkward = "two\nlines, 'quoted' \"twice\" $HOME \udcff é"
    code = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)])); 1 / 0"
    ending, stdout, stderr = run_for_output(
        sandbox, [sandbox.python, "-c", code, awkward, ""], workspace, 60, {"GIVEN": awkward}
    )
    (arguments, folder, env), inside = json.loads(stdout), sandbox.inside(workspace)
    assert (ending.code, stderr.splitlines()[-1]) == (1, b"ZeroDivisionError: division by zero")
    assert (arguments, folder) == ([awkward, ""], str(inside.project))
    assert (env["GIVEN"], env["HOME"], env["TMPDIR"]) == (awkward, str(inside.home), str(inside.tmp))
    expected = {"GIVEN", "HOME", "TMPDIR", "PATH", "LANG", "TZ", "TERM", *sandbox.variables}
    assert env.keys() - {"PWD", "SHLVL", "_"} == expected


def test_what_it_writes_belongs_to_the_user_and_what_it_leaves_running_ends(sandbox, workspace, marker):
    ending, _ = run(sandbox, workspace, "sh", "-c", f"mkdir a; touch a/b; sleep {marker} >/dev/null 2>&1 &")
    assert ending.code == 0 and {path.stat().st_uid for path in contents(workspace.project)} == {os.getuid()}
    wait_until(lambda: not is_running(marker))


@built_in
def test_at_the_time_limit_even_detached_processes_end_and_the_output_is_kept(sandbox, workspace, marker):
    script = f"trap '' TERM; setsid sleep {marker} & echo begun; sleep {marker}"
    ending, output = run(sandbox, workspace, "sh", "-c", script, timeout_s=1)
    assert (ending.code, ending.timed_out, output) == (None, True, b"begun\n")
    assert not is_running(marker)


def test_a_command_that_never_stops_printing_can_be_interrupted(sandbox, workspace):
    with ThreadPoolExecutor() as pool:
        result = pool.submit(run, sandbox, workspace, "sh", "-c", "touch begun; cat /dev/zero")
        wait_until((workspace.project / "begun").exists)
        sandbox.stop.set()
        assert isinstance(result.exception(), Interrupted)


def test_the_port_carries_many_connections_and_a_stalled_one_holds_up_no_other(sandbox, workspace):
    client = """
import os, socket, sys, threading
from concurrent.futures import ThreadPoolExecutor
address = "127.0.0.1", int(sys.argv[1])
stalled, sent = socket.create_connection(address), 0
stalled.settimeout(0.5)
try:
    while sent < 200e6:  # it never reads the echo
        sent += stalled.send(bytes(1 << 16))
except TimeoutError:
    print("held back")

def echoed(size):
    data, connection = os.urandom(size), socket.create_connection(address)
    threading.Thread(target=lambda: (connection.sendall(data), connection.shutdown(socket.SHUT_WR))).start()
    return connection.makefile("rb").read() == data

print(all(ThreadPoolExecutor(20).map(echoed, [0, 1, 3_000_000, *[70_000] * 17])))
"""

    with port_server(workspace, echo) as port:
        ending, output = run(sandbox, workspace, sandbox.python, "-c", client, str(port.number), port=port)
    assert (ending.code, output) == (0, b"held back\nTrue\n")


def test_a_session_has_its_memory_and_its_model_and_is_checked(lab, settings, server, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "sk-the-real-key-0123")
    server.replies = [say("", ("shell", {"command": f"{RECALL} && {SOLVE}; env"})), say("Done.")]
    agent = server.agent(pass_env=["MODEL_KEY"])
    run = lab.run_one(condition="with-memory", agent=agent, network="model", **settings)
    assert (run.status, run.passed, run.retrieved, run.model_calls) == ("completed", True, True, 2)
    assert lab.read(run, "tape.jsonl").count("\n") == 1
    assert server.keys == ["Bearer sk-the-real-key-0123"] * 2
    assert "sk-the-real-key" not in json.dumps(server.requests)


@built_in
def test_killing_the_runner_leaves_nothing_behind(lab, settings, marker):
    protocol = lab.protocol(f"setsid sleep {marker} & sleep {marker}", **settings)
    with subprocess.Popen([*MEMKIT, "run", protocol, "--out", lab.out], stderr=subprocess.DEVNULL) as runner:
        wait_until(lambda: is_running(marker))
        runner.kill()
    wait_until(lambda: not is_running(marker) and not ("container" in settings and containers()))


@isolating
def test_only_the_workspace_is_writable_and_there_are_no_capabilities(sandbox, workspace):
    places = '. "$HOME" "$TMPDIR" /session/out /tmp / /usr/bin /session /session/kit'
    script = f'for place in {places}; do touch "$place/made" 2>/dev/null && echo "$place"; done'
    _, output = run(sandbox, workspace, "sh", "-c", f"{script}; grep CapEff /proc/self/status")
    writable = [".", "/session/home", "/session/tmp", "/session/out", "/tmp"]
    assert output.decode().split() == [*writable, "CapEff:", "0" * 16]


@isolating
@pytest.mark.parametrize("network", [False, True])
def test_this_machines_ports_are_reached_only_with_the_network(sandbox, workspace, server, network):
    code = f"import socket; socket.create_connection(('127.0.0.1', {server.server_port}))"
    ending, output = run(sandbox, workspace, sandbox.python, "-c", code, network=network)
    assert (ending.code, b"ConnectionRefusedError" in output) == ((0, False) if network else (1, True))


@isolating
def test_ending_every_process_in_the_sandbox_breaks_neither_the_port_nor_the_exit_code(sandbox, workspace):
    ask = """import socket, sys
connection = socket.create_connection(("127.0.0.1", sys.argv[1]))
connection.send(b"!")
print(connection.recv(1))"""
    # A low process number shows that the shell has a namespace of its own.
    script = (
        'test $$ -lt 20 || exit; pkill -9 python; pkill -INT python; kill -9 -1; "$0" -c "$1" "$2"; exit 7'
    )
    with port_server(workspace, echo) as port:
        ending, output = run(
            sandbox, workspace, "sh", "-c", script, sandbox.python, ask, str(port.number), port=port
        )
    assert (ending.code, output.splitlines()[-1]) == (7, b"b'!'")


@isolating
def test_hidden_material_stays_hidden_even_in_a_folder_that_is_shown(lab, settings, tmp_path):
    write(tmp_path, {"user/.ssh/key": "private", "elsewhere/study/runs.db": "older"})
    write(lab.root, {"data.txt": "wanted", "old/study/runs.db": "older", "spare/x/fixture.toml": "unused"})
    subprocess.run(["git", "init", "-q", lab.root], check=True)
    hidden = [lab.root / name for name in ("fixtures", "protocol.toml", "study", "old", "spare", ".git")]
    hidden += [Path.home(), tmp_path / "elsewhere", REPOSITORY / "fixtures", REPOSITORY / ".git"]
    hidden += Path(sys.prefix).glob("lib/*/*/memkit/bundled")
    script = (
        readable(*hidden, lab.root / "data.txt")
        + f"; touch {lab.root}/made; find /session /tmp -name check.sh"
    )
    runs = lab.run(script, agent={"read_paths": ["."]}, repetitions=2, **settings)
    assert [lab.read(run) for run in runs] == [f"{lab.root}/data.txt\n"] * 2
    assert not (lab.root / "made").exists() and memkit.open_study(lab.out).manifest.was_isolated
