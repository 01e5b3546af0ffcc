"""What runs on a worker: it proves the tasks for itself, then performs runs and sends their folders back."""

import asyncio
import os
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from memkit import tree
from memkit.errors import MemkitError
from memkit.executors.dask.package import StudyPackage, code_hash, facts_of, unpack
from memkit.models.run_spec import RunSpec
from memkit.sandbox.workspace import scratch
from memkit.session import preflight
from memkit.session.run import perform
from memkit.session.settings import StudySettings
from memkit.storage import locks
from memkit.storage.run_folder import RunFolder

LEASE_S = 30  # with no word from the coordinator for this long, sessions are ended and files removed
PREFIX = "memkit-worker-"


@dataclass
class Lease:
    """One study's hold on this worker."""

    settings: StudySettings
    cleanup: ExitStack
    renewed_at: float = field(default_factory=time.monotonic)
    begun: set[str] = field(default_factory=set)  # run ids
    running: int = 0
    unsent: dict[str, RunFolder] = field(default_factory=dict)  # of the running sessions, by run id


_leases: dict[str, Lease] = {}
_lock = threading.Lock()


async def join(token: str, package: StudyPackage, threads: int) -> str | None:
    """Gives the reason for which this worker cannot take part, if there is one."""
    if package.code != code_hash():
        return "its memkit differs from this one; install the same on both."
    return await asyncio.to_thread(_join, token, package, threads)


def renew(token: str) -> bool:
    if lease := _leases.get(token):
        lease.renewed_at = time.monotonic()
    return bool(lease and not lease.settings.sandbox.stop.is_set())


def leave(token: str) -> None:
    if lease := _leases.get(token):
        lease.settings.sandbox.stop.set()


def run_session(token: str, spec_json: str) -> dict[str, bytes] | str | None:
    """The run folder's files, or why there are none. None: this worker no longer knows the study."""
    spec = RunSpec.model_validate_json(spec_json)
    with _lock:
        lease = _leases.get(token)
        # Dask runs a task again when it has lost the result, and a session must never be repeated unseen.
        if not lease or spec.identity.run_id in lease.begun:
            return None
        lease.begun.add(spec.identity.run_id)
        lease.running += 1
    settings = lease.settings
    try:
        with scratch("", settings.scratch) as space:
            folder = RunFolder(space / "run", settings.redactor)
            folder.create(spec)
            lease.unsent[spec.identity.run_id] = folder
            perform(spec, settings, folder)
            return _files_of(folder)
    except Exception as error:  # whatever it is, the coordinator records it
        return settings.redactor.text(f"{type(error).__name__}: {error}")
    finally:
        with _lock:
            lease.running -= 1
            lease.unsent.pop(spec.identity.run_id, None)


async def saved_work(token: str) -> dict[str, dict[str, bytes]]:
    """The folders of sessions that are being checked, each once, so that losing this worker loses no work."""
    return await asyncio.to_thread(_saved_work, token)


def _saved_work(token: str) -> dict[str, dict[str, bytes]]:
    lease, saved = _leases.get(token), {}
    for run_id, folder in dict(lease.unsent).items() if lease else ():
        with suppress(OSError):  # it has just ended, and is sent whole
            if lease and (unchecked := folder.unchecked()) and not unchecked.workspace:
                saved[run_id] = _files_of(folder)
                lease.unsent.pop(run_id, None)
    return saved


def _files_of(folder: RunFolder) -> dict[str, bytes]:
    files = (file for file in folder.root.rglob("*") if file.is_file())
    return {str(file.relative_to(folder.root)): file.read_bytes() for file in files}


def _join(token: str, package: StudyPackage, threads: int) -> str | None:
    with ExitStack() as stack:
        space = stack.enter_context(locks.held_scratch(PREFIX))
        for folder in locks.abandoned_scratch(space.parent, PREFIX):
            tree.remove(folder)
        try:
            settings = _prepare(package, space, threads)
        except MemkitError as error:
            return str(error).replace(str(space / "mirror"), "")
        _leases[token] = Lease(settings, stack.pop_all())
    threading.Thread(target=_end_with_lease, args=[token], daemon=True).start()
    return None


def _prepare(package: StudyPackage, space: Path, threads: int) -> StudySettings:
    with scratch("", space) as contents:
        protocol, sources, hidden = unpack(package, space / "mirror", contents)
    passed_env, logins = preflight.passed_environment(protocol), preflight.login_files(protocol)
    sandbox = preflight.agent_sandbox(protocol, hidden, sources)
    settings = StudySettings(protocol, sources, hidden, sandbox, space, passed_env, logins)
    # A check that cannot run on this machine would fail every session here.
    settings = preflight.prove_tasks(settings, min(threads, os.cpu_count() or 1))
    for what, here in facts_of(settings).items():
        if here != package.facts[what]:
            raise MemkitError(
                f"{what} is {here} there and {package.facts[what]} here; install the same programs on both."
            )
    return settings


def _end_with_lease(token: str) -> None:
    lease = _leases[token]
    stop = lease.settings.sandbox.stop
    while not stop.wait(1) and time.monotonic() - lease.renewed_at < LEASE_S:
        pass
    stop.set()
    with _lock:
        del _leases[token]
    while lease.running:
        time.sleep(0.05)
    lease.cleanup.close()
