"""Runs a protocol into a study, or resumes it."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from memkit import tree
from memkit.bundle import BUNDLE
from memkit.errors import MemkitError
from memkit.fixture.proof import Task
from memkit.sandbox.redact import Redactor
from memkit.sandbox.room import scratch
from memkit.session.run import Bench
from memkit.study import preflight, recovery, store
from memkit.study.database import open_runs
from memkit.study.dispatch import Dispatcher
from memkit.study.manifest import Manifest, Raise, differences, freeze, now
from memkit.study.plan import plan, remaining
from memkit.study.progress import Progress
from memkit.study.protocol import Protocol, load_protocol
from memkit.study.store import Study


def run_study(
    protocol: str | Path | Protocol,
    out: str | Path,
    *,
    jobs: int = 1,
    retry_errors: bool = False,
    progress: Progress | None = None,
) -> Study:
    """Does the protocol's runs that the study at `out` still lacks."""
    protocol = protocol if isinstance(protocol, Protocol) else load_protocol(protocol)
    out, progress = Path(out), progress or Progress()
    hidden = preflight.secrets_of(protocol, out)
    sandbox = preflight.agent_sandbox(protocol, hidden)
    passed_env = preflight.passed_environment(protocol)
    redactor = Redactor.for_variables(passed_env)
    current = freeze(protocol, out, sandbox.name, redactor)
    if not plan(current):
        raise MemkitError(
            f"{protocol.path}: no fixture has a record for these 'conditions'; add another condition."
        )

    with ExitStack() as stack:
        if resuming := store.existing_study(out):
            stack.enter_context(recovery.sole_runner(out))
            _refuse_changes(store.open_study(out), current)
        for message in preflight.cautions(protocol, sandbox, passed_env):
            progress.caution(message)
        space = stack.enter_context(scratch(recovery.scratch_prefix(out)))
        # Also when resuming: a check that this machine can no longer run would fail every session.
        progress.proving(len(protocol.fixtures))
        tasks = preflight.prove_all(protocol.fixtures, sandbox, hidden, space, jobs)
        for name, task in tasks.items():
            for warning in task.proof.warnings:
                progress.caution(f"{name}: {warning}")

        if not resuming:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(recovery.sole_runner(out))
            if not store.existing_study(out):
                store.write_manifest(out, current)
        study = store.open_study(out)
        _refuse_changes(study, current)
        _keep_inputs(study, protocol, tasks, redactor)
        table = stack.enter_context(open_runs(out / store.DATABASE))
        recovery.remove_old_scratch(out, space)
        recovery.recover_runs(out, table)
        runs = table.all()
        study = _raise_repetitions(study, current.repetitions, len(runs))

        slots = plan(study.manifest)
        to_do = remaining(slots, runs, retry_errors)
        progress.planned(len(to_do), len(slots) - len(to_do))
        timeout_s = protocol.settings.timeout
        bench = Bench(
            protocol.agent, protocol.skill, sandbox, timeout_s, protocol.folder, passed_env, hidden, space
        )
        last = max((run.sequence for run in runs), default=0)
        Dispatcher(study, table, bench, tasks, redactor, progress).run(to_do, last, jobs)
    return study


def run_demo(out: str | Path, *, jobs: int = 2, progress: Progress | None = None) -> Study:
    """Calibrates the kit: the small fixtures under a scripted agent."""
    return run_study(BUNDLE / "protocols/demo.toml", out, jobs=jobs, progress=progress)


def _refuse_changes(study: Study, current: Manifest) -> None:
    if found := differences(study.manifest, current):
        raise MemkitError(
            f"The study {study.path} takes no more runs, because what it froze has changed: "
            f"{'; '.join(found)}. Undo that, or give --out a new folder."
        )


def _keep_inputs(study: Study, protocol: Protocol, tasks: Mapping[str, Task], redactor: Redactor) -> None:
    files = {store.PROTOCOL: redactor.text(protocol.text), store.SKILL: redactor.text(protocol.skill)}
    for name, task in tasks.items():
        files[f"{store.PROOFS}/{name}.json"] = task.proof.model_dump_json(indent=1) + "\n"
    (study.path / store.PROOFS).mkdir(exist_ok=True)
    for name, text in files.items():
        if not (study.path / name).exists():
            tree.write_atomically(study.path / name, text.encode())


def _raise_repetitions(study: Study, repetitions: int, attempts: int) -> Study:
    old = study.manifest
    if repetitions == old.repetitions:
        return study
    event = Raise(at=now(), previous=old.repetitions, repetitions=repetitions, attempts_before=attempts)
    manifest = old.model_copy(update={"repetitions": repetitions, "raises": [*old.raises, event]})
    store.write_manifest(study.path, manifest)
    return Study(study.path, manifest)
