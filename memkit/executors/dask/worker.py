"""What runs on a worker: it proves the material for itself, then performs sessions and hands them back."""

import asyncio
import os
import pickle
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from memkit import tree
from memkit.errors import MemkitError
from memkit.executors.dask.shipment import Shipment, code_hash, facts_of, unpack
from memkit.fixtures.capture import capture_task
from memkit.models.condition import role_of_capture
from memkit.models.run_spec import Identity
from memkit.models.task import Task
from memkit.redact import Redactor
from memkit.sandbox.workspace import scratch
from memkit.session import preflight
from memkit.session.run import perform
from memkit.session.settings import Bench
from memkit.storage import locks
from memkit.storage.run_folder import RunFolder

LEASE_S = 30  # with no word from the coordinator for this long, sessions are ended and files removed
PREFIX = "memkit-worker-"


@dataclass
class Post:
    """One study's place on this worker."""

    bench: Bench
    tasks: dict[str, Task]
    cleanup: ExitStack
    heard_at: float = field(default_factory=time.monotonic)
    begun: set[str] = field(default_factory=set)  # run ids
    running: int = 0


_posts: dict[str, Post] = {}
_lock = threading.Lock()


async def admit(token: str, shipment: Shipment, threads: int) -> str | None:
    """Gives the reason for which this worker cannot take part, if there is one."""
    if shipment.code != code_hash():
        return "its memkit differs from this one; install the same on both."
    return await asyncio.to_thread(_admit, token, shipment, threads)


def renew(token: str) -> bool:
    if post := _posts.get(token):
        post.heard_at = time.monotonic()
    return bool(post and not post.bench.sandbox.stop.is_set())


def dismiss(token: str) -> None:
    if post := _posts.get(token):
        post.bench.sandbox.stop.set()


def run_session(token: str, order: bytes) -> dict[str, bytes] | str | None:
    """The run folder's files, or why there are none. None: this worker no longer knows the study."""
    spec, context = pickle.loads(order)
    with _lock:
        post = _posts.get(token)
        # Dask runs a task again when it has lost the result, and a session must never be repeated unseen.
        if not post or spec.identity.run_id in post.begun:
            return None
        post.begun.add(spec.identity.run_id)
        post.running += 1
    try:
        with scratch("", post.bench.scratch) as space:
            folder = RunFolder(space / "run", Redactor.for_variables(post.bench.passed_env))
            folder.create(spec)
            perform(replace(post.bench, context=context), _task(post, spec.identity, space), spec, folder)
            files = (file for file in folder.root.rglob("*") if file.is_file())
            return {str(file.relative_to(folder.root)): file.read_bytes() for file in files}
    except Exception as error:  # whatever it is, the coordinator records it
        return Redactor.for_variables(post.bench.passed_env).text(f"{type(error).__name__}: {error}")
    finally:
        with _lock:
            post.running -= 1


def _task(post: Post, run: Identity, space: Path) -> Task:
    task = post.tasks[run.task]
    return (
        capture_task(task, role_of_capture(run.condition), space / "repaired")
        if run.kind == "capture"
        else task
    )


def _admit(token: str, shipment: Shipment, threads: int) -> str | None:
    with ExitStack() as stack:
        space = stack.enter_context(locks.held_scratch(PREFIX))
        for folder in locks.abandoned_scratch(space.parent, PREFIX):
            tree.remove(folder)
        try:
            bench, tasks = _prepare(shipment, space, threads)
        except MemkitError as error:
            return str(error).replace(str(space / "mirror"), "")
        _posts[token] = Post(bench, tasks, stack.pop_all())
    threading.Thread(target=_keep, args=[token], daemon=True).start()
    return None


def _prepare(shipment: Shipment, space: Path, threads: int) -> tuple[Bench, dict[str, Task]]:
    with scratch("", space) as contents:
        inputs = unpack(shipment, space / "mirror", contents)
    protocol, hidden = inputs.protocol, inputs.hidden
    passed_env, logins = preflight.passed_environment(protocol), preflight.login_files(protocol)
    sandbox = preflight.agent_sandbox(protocol, hidden, inputs.material)
    # A check that cannot run on this machine would fail every session here.
    tasks = preflight.prove_all(inputs.material, sandbox, hidden, space, min(threads, os.cpu_count() or 1))
    for what, here in facts_of(protocol, sandbox, tasks).items():
        if here != shipment.facts[what]:
            raise MemkitError(
                f"{what} is {here} there and {shipment.facts[what]} here; install the same programs on both."
            )
    return preflight.new_bench(protocol, sandbox, hidden, space, passed_env, logins), tasks


def _keep(token: str) -> None:
    post = _posts[token]
    stop = post.bench.sandbox.stop
    while not stop.wait(1) and time.monotonic() - post.heard_at < LEASE_S:
        pass
    stop.set()
    with _lock:
        del _posts[token]
    while post.running:
        time.sleep(0.05)
    post.cleanup.close()
