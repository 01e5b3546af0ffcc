"""Hands runs to a Dask cluster's workers, notices a lost one, and writes what comes back."""

import secrets
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, ClassVar

from memkit import tree
from memkit.errors import MemkitError
from memkit.executors.base import Executor
from memkit.executors.dask import worker
from memkit.executors.dask.package import StudyPackage, pack
from memkit.models.outcome import Fault, Outcome
from memkit.models.progress import Progress
from memkit.models.run_spec import RunSpec
from memkit.session.settings import StudySettings
from memkit.storage.run_folder import RunFolder

CONNECT_S = 15
WORKERLESS_S = 60  # how long it waits when there is no worker
STOPPING_S = 10  # how long it waits for a stopped session's evidence
LOOK_EVERY_S = 0.25
NO_TLS = (
    "The scheduler has no TLS, so an agent could reach it over the network and run code outside its sandbox; "
    "see docs/cluster.md."
)


@dataclass
class Member:
    """A worker, from when it is first seen until it is lost."""

    address: str
    threads: int
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    ready: bool = False
    problem: str | None = None  # why it cannot run this study
    lost: bool = False
    running: int = 0


class DaskExecutor(Executor):
    runs_here: ClassVar[bool] = False
    default_jobs: ClassVar[int] = 1024

    def __init__(self, address: str | None, progress: Progress) -> None:
        super().__init__(address, progress)
        self._client = _connect(address)
        self._members: dict[str, Member] = {}
        self._lock = threading.Lock()
        self._awaited: dict[str, RunFolder] = {}  # by run id
        self._writing = threading.Lock()
        self._cautions: SimpleQueue[str] = SimpleQueue()
        self._closing = threading.Event()
        self._unreachable = False
        self._had_worker_at = time.monotonic()

    @staticmethod
    def serves(address: str | None) -> bool:
        return bool(address)

    def start(self, settings: StudySettings) -> None:
        """Sends the study to each worker, also to one that joins later."""
        super().start(settings)
        if not (settings.protocol.agent.is_scripted or str(self.address).startswith("tls://")):
            self.progress.caution(NO_TLS)
        threading.Thread(target=self._watch, args=[pack(settings)], daemon=True).start()
        while not self.capacity(1):
            time.sleep(0.05)

    def capacity(self, jobs: int) -> int:
        members = self._present()
        usable = [member for member in members if not member.problem]
        if members and not usable:
            raise MemkitError(
                f"No worker of {self.address} can run this study. On {members[0].address}: "
                f"{members[0].problem}"
            )
        while not self._cautions.empty():
            self.progress.caution(self._cautions.get())
        if self._unreachable:
            raise MemkitError(
                f"The scheduler {self.address} is gone; start it, and repeat the command to resume."
            )
        if usable:
            self._had_worker_at = time.monotonic()
        elif time.monotonic() - self._had_worker_at > WORKERLESS_S:
            raise MemkitError(
                f"{self.address} has had no worker for {WORKERLESS_S} s; start one with `dask worker "
                f"{self.address}`, and repeat the command."
            )
        return min(jobs, sum(member.threads for member in usable if member.ready))

    def perform(self, spec: RunSpec, folder: RunFolder) -> None:
        stop, answer = self.settings.sandbox.stop, None
        self._awaited[spec.identity.run_id] = folder
        if member := self._reserve():
            try:
                answer = self._answer(member, spec.model_dump_json(), stop)
            finally:
                with self._lock:
                    member.running -= 1
        with self._writing:
            del self._awaited[spec.identity.run_id]
        address = member.address if member else None
        if isinstance(answer, dict):
            _write_evidence(answer, folder)
            folder.finish(
                Outcome.model_validate_json(answer[folder.OUTCOME]).model_copy(update={"worker": address})
            )
            if folder.UNCHECKED not in answer:
                folder.forget_unchecked()
        elif answer:
            folder.finish_early(Fault(status="infra-error", reason=f"its worker failed: {answer}"), address)
        else:
            cause = "the study was stopped" if stop.is_set() else "its worker was lost"
            folder.finish_early(Fault(status="interrupted", reason=f"{cause} during this run"), address)

    def close(self) -> None:
        self._closing.set()
        for member in self._present():
            with suppress(Exception):  # its lease ends by itself
                self._call(member, worker.leave, member.token, callback_timeout=2)
        with suppress(Exception):
            self._client.close(timeout=5)

    def _present(self) -> list[Member]:
        with self._lock:
            return [member for member in self._members.values() if not member.lost]

    def _reserve(self) -> Member | None:
        """Takes a thread of the least busy worker. It only has to wait if one was lost a moment ago."""
        while not self.settings.sandbox.stop.is_set():
            with self._lock:
                members = self._members.values()
                if free := [
                    one for one in members if one.ready and not one.lost and one.running < one.threads
                ]:
                    member = min(free, key=lambda one: one.running / one.threads)
                    member.running += 1
                    return member
            time.sleep(LOOK_EVERY_S)
        return None

    def _watch(self, package: StudyPackage) -> None:
        while not self._closing.is_set():
            try:
                listed = self._client.nthreads()
            except Exception:  # Dask's errors have no common base
                listed, self._unreachable = {}, True
            with self._lock:
                for member in self._members.values():
                    member.lost |= member.address not in listed
                kept = {address: member for address, member in self._members.items() if not member.lost}
                new = {address: Member(address, listed[address]) for address in listed.keys() - kept.keys()}
                self._members = kept | new
            for member in new.values():
                threading.Thread(target=self._keep_in_touch, args=[member, package], daemon=True).start()
            if self._unreachable:
                return
            self._closing.wait(LOOK_EVERY_S)

    def _keep_in_touch(self, member: Member, package: StudyPackage) -> None:
        """A thread for each worker, so that one which hangs holds up no other."""
        try:
            problem = self._call(member, worker.join, member.token, package, member.threads)
        except Exception as error:
            time.sleep(4 * LOOK_EVERY_S)  # time to learn whether it died
            problem = f"{error!r}; install there the same memkit, and any module that the protocol names."
        if problem and not member.lost:
            member.problem = problem
            self._cautions.put(f"The worker {member.address} is left out: {problem}")
        member.ready = not problem
        while member.ready and not member.lost and not self._closing.wait(1):
            with suppress(Exception):  # the scheduler says whether it is lost
                # A worker that was restarted at the same address no longer knows the token.
                member.lost |= not self._call(member, worker.renew, member.token)
                if member.running:
                    self._keep_saved_work(self._call(member, worker.saved_work, member.token))

    def _keep_saved_work(self, saved: dict[str, dict[str, bytes]]) -> None:
        with self._writing:
            for run_id in saved.keys() & self._awaited.keys():
                _write_evidence(saved[run_id], self._awaited[run_id])

    def _call(self, member: Member, function: Any, *arguments: Any, **options: Any) -> Any:
        return self._client.run(function, *arguments, workers=[member.address], **options)[member.address]

    def _answer(self, member: Member, spec: str, stop: threading.Event) -> dict[str, bytes] | str | None:
        # Tied to its worker, so that Dask cannot start it again elsewhere.
        executor = self._client.get_executor(
            workers=[member.address], allow_other_workers=False, pure=False, retries=0
        )
        with suppress(Exception):
            future: Future[dict[str, bytes] | str | None] = executor.submit(
                worker.run_session, member.token, spec
            )
            try:
                while not (future.done() or member.lost or stop.is_set()):
                    wait([future], LOOK_EVERY_S)
                if stop.is_set() and not member.lost:
                    self._call(member, worker.leave, member.token, callback_timeout=2)
                    wait([future], STOPPING_S)
                if answer := future.result(0):
                    return answer
            finally:
                future.cancel()
        member.lost = True
        return None


def _write_evidence(files: dict[str, bytes], folder: RunFolder) -> None:
    skipped = (folder.SPEC, folder.OUTCOME, folder.UNCHECKED)
    evidence = {name: files[name] for name in files if name not in skipped and ".." not in name.split("/")}
    tree.write_files(evidence, folder.root)
    if folder.UNCHECKED in files:  # last, since it says that the rest is there
        tree.write_atomically(folder.root / folder.UNCHECKED, files[folder.UNCHECKED])


def _connect(address: str | None) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise MemkitError(
            "--scheduler needs Dask; in memkit's checkout, run `pip install '.[cluster]'`."
        ) from None
    try:
        return Client(address, timeout=CONNECT_S, set_as_default=False)
    except Exception as error:
        raise MemkitError(
            f"The scheduler {address} cannot be reached ({error}); start it with `dask scheduler`, "
            "or correct the address."
        ) from None
