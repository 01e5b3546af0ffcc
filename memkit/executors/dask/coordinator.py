"""Hands sessions to a Dask cluster's workers, notices a lost one, and writes what comes back."""

import pickle
import secrets
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any

from memkit import tree
from memkit.errors import MemkitError
from memkit.executors.dask import worker
from memkit.executors.dask.shipment import Shipment
from memkit.models.outcome import Fault, Outcome
from memkit.models.progress import Progress
from memkit.models.run_spec import RunSpec
from memkit.models.task import Task
from memkit.session.run import Performer
from memkit.session.settings import Bench
from memkit.storage.run_folder import RunFolder

CONNECT_S = 15
WORKERLESS_S = 60  # how long it waits when there is no worker
WIND_UP_S = 10  # for a stopped session's evidence
LOOK_EVERY_S = 0.25


@dataclass
class Member:
    """A worker, from when it is first seen until it is lost."""

    address: str
    threads: int
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    ready: bool = False
    unfit: str | None = None
    lost: bool = False
    run_count: int = 0  # of those in hand


class Cluster:
    def __init__(self, client: Any, address: str, progress: Progress) -> None:
        self._client, self._address, self._progress = client, address, progress
        self._members: dict[str, Member] = {}
        self._lock = threading.Lock()
        self._cautions: SimpleQueue[str] = SimpleQueue()
        self._closing = threading.Event()
        self._unreachable = False
        self._manned_at = time.monotonic()

    def enlist(self, shipment: Shipment) -> None:
        """Sends the shipment to each worker, also one that joins later. Returns once one is ready."""
        threading.Thread(target=self._watch, args=[shipment], daemon=True).start()
        while not any(member.ready for member in self._look()):
            time.sleep(0.05)

    def seat(self) -> Performer | None:
        """Reserves a thread of the least busy worker."""
        free = [member for member in self._look() if member.ready and member.run_count < member.threads]
        if not free:
            return None
        member = min(free, key=lambda member: member.run_count / member.threads)
        with self._lock:
            member.run_count += 1
        return partial(self._perform, member)

    def close(self) -> None:
        self._closing.set()
        for member in self._present():
            with suppress(Exception):  # its lease ends by itself
                self._call(member, worker.dismiss, member.token, callback_timeout=2)

    def _present(self) -> list[Member]:
        with self._lock:
            return [member for member in self._members.values() if not member.lost]

    def _look(self) -> list[Member]:
        """The workers that are or may become ready. It raises when there is no hope of one."""
        members = self._present()
        hopeful = [member for member in members if not member.unfit]
        if members and not hopeful:
            raise MemkitError(
                f"No worker of {self._address} can run this study. On {members[0].address}: "
                f"{members[0].unfit}"
            )
        while not self._cautions.empty():
            self._progress.caution(self._cautions.get())
        if self._unreachable:
            raise MemkitError(
                f"The scheduler {self._address} is gone; start it, and repeat the command to resume."
            )
        if hopeful:
            self._manned_at = time.monotonic()
        elif time.monotonic() - self._manned_at > WORKERLESS_S:
            raise MemkitError(
                f"{self._address} has had no worker for {WORKERLESS_S} s; start one with `dask worker "
                f"{self._address}`, and repeat the command."
            )
        return hopeful

    def _watch(self, shipment: Shipment) -> None:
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
                threading.Thread(target=self._attend, args=[member, shipment], daemon=True).start()
            if self._unreachable:
                return
            self._closing.wait(LOOK_EVERY_S)

    def _attend(self, member: Member, shipment: Shipment) -> None:
        """A thread for each worker, so that one which hangs holds up no other."""
        try:
            unfit = self._call(member, worker.admit, member.token, shipment, member.threads)
        except Exception as error:
            time.sleep(4 * LOOK_EVERY_S)  # time to learn whether it died
            unfit = f"{error!r}; install there the same memkit, and any module that the protocol names."
        if unfit and not member.lost:
            member.unfit = unfit
            self._cautions.put(f"The worker {member.address} is left out: {unfit}")
        member.ready = not unfit
        while member.ready and not member.lost and not self._closing.wait(1):
            with suppress(Exception):  # the scheduler says whether it is lost
                # A worker that was restarted at the same address no longer knows the token.
                member.lost |= not self._call(member, worker.renew, member.token)

    def _call(self, member: Member, function: Any, *arguments: Any, **options: Any) -> Any:
        return self._client.run(function, *arguments, workers=[member.address], **options)[member.address]

    def _perform(self, member: Member, bench: Bench, _: Task, spec: RunSpec, folder: RunFolder) -> None:
        try:
            answer = self._answer(member, pickle.dumps((spec, bench.context)), bench.sandbox.stop)
        finally:
            with self._lock:
                member.run_count -= 1
        if isinstance(answer, dict):
            outcome = Outcome.model_validate_json(answer.pop(folder.OUTCOME))
            del answer[folder.SETUP]
            tree.write_files(
                {name: answer[name] for name in answer if ".." not in name.split("/")}, folder.root
            )
        elif answer:
            outcome = Outcome(fault=Fault(status="infra-error", reason=f"its worker failed: {answer}"))
        else:
            cause = "the study was stopped" if bench.sandbox.stop.is_set() else "its worker was lost"
            outcome = Outcome(fault=Fault(status="interrupted", reason=f"{cause} during this run"))
        outcome.worker = member.address
        folder.finish(outcome)

    def _answer(self, member: Member, order: bytes, stop: threading.Event) -> dict[str, bytes] | str | None:
        # Tied to its worker, so that Dask cannot start it again elsewhere.
        executor = self._client.get_executor(
            workers=[member.address], allow_other_workers=False, pure=False, retries=0
        )
        with suppress(Exception):
            future: Future[dict[str, bytes] | str | None] = executor.submit(
                worker.run_session, member.token, order
            )
            try:
                while not (future.done() or member.lost or stop.is_set()):
                    wait([future], LOOK_EVERY_S)
                if stop.is_set() and not member.lost:
                    self._call(member, worker.dismiss, member.token, callback_timeout=2)
                    wait([future], WIND_UP_S)
                if answer := future.result(0):
                    return answer
            finally:
                future.cancel()
        member.lost = True
        return None


@contextmanager
def connect(address: str, progress: Progress) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise MemkitError(
            "--scheduler needs Dask; in memkit's checkout, run `pip install '.[cluster]'`."
        ) from None
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except Exception as error:
        raise MemkitError(
            f"The scheduler {address} cannot be reached ({error}); start it with `dask scheduler`, "
            "or correct the address."
        ) from None
    cluster = Cluster(client, address, progress)
    try:
        yield cluster
    finally:
        cluster.close()
        with suppress(Exception):
            client.close(timeout=5)
