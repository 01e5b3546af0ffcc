"""From a repository to a folder of proved fixtures and a protocol."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import as_completed
from pathlib import Path

from memkit.config.protocol import Protocol, as_protocol
from memkit.config.user_classes import explaining_user_errors
from memkit.errors import MemkitError
from memkit.fixtures.authoring.history import History
from memkit.fixtures.authoring.pairing import Pairing, rank_pairs
from memkit.fixtures.authoring.texts import slug_of
from memkit.fixtures.check import programs_in
from memkit.fixtures.definition import load_fixture
from memkit.fixtures.drafts import is_model_draft
from memkit.fixtures.protection import TESTS
from memkit.mining.attempts import Prover
from memkit.mining.drafting import PROMPT, Drafter, undrafted
from memkit.mining.folder import MiningFolder, Request, State, opened
from memkit.mining.protocol import write_protocol
from memkit.mining.proving import install_once, prove_pairs, publish, workers
from memkit.mining.results import Mined, MinedFixture
from memkit.mining.writer import Writer, writer_settings
from memkit.models.progress import Progress
from memkit.sandbox import sandbox_if_available
from memkit.sandbox.workspace import scratch
from memkit.session import preflight
from memkit.userfiles import read_text
from memkit.words import plural


def mine_fixtures(
    repository: str | Path,
    folder: str | Path,
    *,
    check: str,
    setup: str | None = None,
    count: int = 30,
    tests: Sequence[str] = (),
    draft_with: str | Path | Protocol | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Mined:
    """Proves up to `count` fixtures. The same call resumes one that was interrupted."""
    history, root, progress = History.at(repository), Path(folder), progress or Progress()
    history.refuse_folder_inside(root)
    if not check.strip() or count < 1:
        raise MemkitError("Give --check the command that runs the tests, and --count a number from 1.")
    request = Request(check=check, setup=setup or None, tests=list(tests or TESTS))
    name = slug_of(history.path.resolve().name.removesuffix(".git"), "mined")
    fresh, jobs = State(request=request, head=history.head(), series=name), jobs or os.cpu_count() or 1
    protocol, hidden = as_protocol(draft_with) if draft_with else None, [root.absolute()]
    if not Path(sys.prefix).resolve().is_relative_to(history.path.resolve()):  # sessions need that Python
        hidden.append(history.path.absolute())
    with explaining_user_errors(), scratch() as space:
        settings = writer_settings(protocol, hidden, space) if protocol else None
        for message in preflight.cautions(settings) if settings else ():
            progress.caution(message)
        # With a protocol, the fixtures are proved where its study will run them.
        kind = type(settings.sandbox) if settings else sandbox_if_available()
        sandbox = kind(kind.view_of(hidden, tools=programs_in(filter(None, [check, setup]))))
        sandbox = preflight.configured(sandbox, settings.protocol) if settings else sandbox
        with opened(root, fresh) as out:
            pairings = _pairings(history, out, progress)
            prover = Prover(history, out, sandbox, install_once(history, out.state, sandbox, progress))
            prove_pairs(prover, pairings, count, jobs, progress)
            _refuse_none_proved(out)
            publish(out)
            is_written = write_protocol(out, protocol)
            if settings:
                _draft_all(prover, Writer(settings, out.sessions), pairings, jobs, progress)
            return _summary(out, len(pairings), is_written)


def _pairings(history: History, folder: MiningFolder, progress: Progress) -> list[Pairing]:
    if not history.has(folder.state.head):
        raise MemkitError(
            f"{folder.root} was mined from the commit {folder.state.head[:10]}, which {history.path} does "
            "not have; give the same repository to resume, or name a new folder."
        )
    progress.mining("Reading the history.")
    pairings = rank_pairs(history, folder.state.head, folder.state.request.tests)
    if not pairings:
        raise MemkitError(
            f"{history.path} has no two connected commits that each change both code and tests. If the tests "
            "have unusual names, point to them with --tests. If the clone is shallow, run `git fetch "
            "--unshallow`."
        )
    progress.mining(f"Found {plural(len(pairings), 'task')} with a connected earlier commit.")
    return pairings


def _refuse_none_proved(folder: MiningFolder) -> None:
    if not folder.proved():
        rejected = [one for one in folder.state.attempts.values() if one.cause]
        first = (
            f" The first was left out because {rejected[0].cause}:\n{rejected[0].detail}" if rejected else ""
        )
        raise MemkitError(
            f"No task could be proved; check --check and --setup. {folder.state_file} has the cause for "
            f"each.{first}"
        )


def _draft_all(
    prover: Prover, writer: Writer, pairings: Sequence[Pairing], jobs: int, progress: Progress
) -> None:
    fixes = (fix for one in pairings for fix in (one.task, *(link.earlier for link in one.links)))
    drafter, proved = (
        Drafter(prover, writer, {fix.commit.id: fix.commit for fix in fixes}),
        prover.folder.proved(),
    )
    with workers(jobs, prover.sandbox, writer.settings.sandbox) as pool:
        running = {pool.submit(drafter.draft, one): one for one in proved if undrafted(load_fixture(one))}
        for done, future in enumerate(as_completed(running), 1):
            proved[running[future]].warnings = future.result()
            prover.folder.save()
            progress.mining(f"Drafted {done} of {len(running)}: {running[future].name}")


def _summary(folder: MiningFolder, candidates: int, has_own_protocol: bool) -> Mined:
    ranked = []
    for place, attempt in folder.proved().items():
        fixture = load_fixture(place)
        if history := fixture.settings.history:
            texts = [place / PROMPT, *(problem.record_path for problem in fixture.problems.values())]
            drafted = all(is_model_draft(read_text(file)) for file in texts)
            facts = fixture.settings.split, history.lesson.reason or "", "stale" in fixture.problems
            ranked.append((history.rank, MinedFixture(place, *facts, drafted, attempt.warnings)))
    attempts = folder.state.attempts.values()
    remarks = [] if has_own_protocol else [f"{folder.protocol} has been edited, so it was left as it is."]
    return Mined(
        protocol=folder.protocol,
        fixtures=[one for _, one in sorted(ranked, key=lambda entry: entry[0])],
        candidates=candidates,
        rejected=dict(Counter(one.cause for one in attempts if one.cause).most_common()),
        remarks=remarks
        + list({one.split(":")[0]: one for each in attempts for one in each.remarks}.values()),
    )
