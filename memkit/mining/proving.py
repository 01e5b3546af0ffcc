"""Proves the best pairs side by side until there are enough, and then divides them into dev and holdout."""

import tomllib
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

import tomli_w

from memkit import tree
from memkit.errors import MemkitError
from memkit.fixtures.authoring.builder import export_revision
from memkit.fixtures.authoring.history import Commit, History
from memkit.fixtures.authoring.pairing import Pairing
from memkit.fixtures.authoring.paths import source_among
from memkit.fixtures.authoring.texts import title_of
from memkit.fixtures.dependencies import Dependencies, install
from memkit.fixtures.environment import refuse_copy
from memkit.fixtures.source_code import is_code
from memkit.mining.attempts import FAILS_WHEN_FIXED, NONE_LEFT, Prover
from memkit.mining.folder import Attempt, MiningFolder, State
from memkit.models.progress import Progress
from memkit.sandbox.base import Sandbox
from memkit.sandbox.workspace import scratch
from memkit.userfiles import read_text
from memkit.words import few

HOPELESS = 10  # if this many tasks fail with their own fix before any passes, the command is probably wrong


@contextmanager
def workers(jobs: int, *sandboxes: Sandbox) -> Iterator[ThreadPoolExecutor]:
    """An error or Ctrl-C ends the commands that are running, and starts no more."""
    with ThreadPoolExecutor(jobs) as pool:
        try:
            yield pool
        except BaseException:
            for sandbox in sandboxes:
                sandbox.stop.set()
            pool.shutdown(cancel_futures=True)
            raise


def install_once(history: History, state: State, sandbox: Sandbox, progress: Progress) -> Dependencies:
    """Before any proof, so that a wrong command is one error and not a rejection of every task."""
    request, head = state.request, state.head
    if not request.setup:
        return Dependencies()
    progress.installing("Installing the dependencies, once for all fixtures.")
    with scratch() as space:
        files = export_revision(history, head, space)
        installed = install(request.setup, files, sandbox, shared=True)
        source = filter(is_code, source_among([*files], request.tests))
        refuse_copy(installed, {name: files[name] for name in source if not name.endswith("__init__.py")})
    if added := [
        place for place in installed.in_project if not place.endswith((".egg-info", "node_modules"))
    ]:
        progress.caution(
            f"--setup added {few(added)} to the project. Every session will see that as it was made from the "
            "latest commit, so it must not hold the project's own code."
        )
    return installed


def prove_pairs(
    prover: Prover, pairings: Sequence[Pairing], count: int, jobs: int, progress: Progress
) -> None:
    """No more are started than are still wanted."""
    folder, tried = prover.folder, list[Attempt]()
    queue = {
        rank: one for rank, one in enumerate(pairings, 1) if one.task.commit.id not in folder.state.attempts
    }
    running: dict[Future[Attempt], Commit] = {}
    with workers(jobs, prover.sandbox) as pool:
        while True:
            while queue and len(running) < min(jobs, count - len(folder.proved())):
                pairing = queue.pop(rank := _next_rank(queue, pairings, folder.state.attempts))
                running[pool.submit(prover.attempt, pairing, rank)] = pairing.task.commit
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                commit = running.pop(future)
                tried.append(attempt := future.result())
                folder.state.attempts[commit.id] = attempt
                folder.save()
                progress.mining(
                    f"Proved {len(folder.proved())} of {count}: {attempt.name}"
                    if attempt.name
                    else f"Left out {commit.short} ({title_of(commit)[:60]}): {attempt.cause}."
                )
            _refuse_hopeless(folder, tried)


def _next_rank(
    queue: Mapping[int, Pairing], pairings: Sequence[Pairing], attempts: Mapping[str, Attempt]
) -> int:
    """Whole years of a history may no longer run. A task that lies among such commits is tried last."""
    known = sorted(
        (one.task.change.order, attempt.cause == FAILS_WHEN_FIXED)
        for one in pairings
        if (attempt := attempts.get(one.task.commit.id)) and attempt.detail != NONE_LEFT
    )

    def may_run(rank: int) -> bool:
        place = bisect(known, (queue[rank].task.change.order, False))
        around = [failed for _, failed in known[max(place - 2, 0) : place + 2]]
        return len(around) < 2 or not all(around)

    return next(filter(may_run, queue), min(queue))


def _refuse_hopeless(folder: MiningFolder, tried: Sequence[Attempt]) -> None:
    failed = [one for one in tried if one.cause == FAILS_WHEN_FIXED]
    others = (one for one in tried if one.cause != FAILS_WHEN_FIXED and one.detail != NONE_LEFT)
    if len(failed) >= HOPELESS and not folder.proved() and not any(others):
        raise MemkitError(
            f"The tests of the first {len(failed)} tasks fail even with their fix. Correct --check or "
            f"--setup, or repeat the command to try further tasks. The last failure:\n{failed[-1].detail}"
        )


def publish(folder: MiningFolder) -> None:
    """The later half is holdout. Fixtures that are added afterwards fall on either side of the same line."""
    state = folder.state
    waiting = {
        place: tomllib.loads(read_text(place / "fixture.toml"))
        for place in folder.proved()
        if place.parent == folder.waiting
    }
    if not waiting:
        return
    if state.holdout_from is None:
        orders = sorted(settings["history"]["task"]["order"] for settings in waiting.values())
        state.holdout_from = orders[(len(orders) - 1) // 2] + 1
        folder.save()
    folder.fixtures.mkdir(exist_ok=True)
    for place, settings in waiting.items():
        split = "holdout" if settings["history"]["task"]["order"] >= state.holdout_from else "dev"
        settings |= {"split": split, "series": f"{state.series}-{split}"}
        tree.write_atomically(place / "fixture.toml", tomli_w.dumps(settings).encode())
        place.rename(folder.fixtures / place.name)
