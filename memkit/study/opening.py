"""Opens a study for new sessions: refuses what must be refused, proves the material, then takes the lock."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from memkit import tree
from memkit.config.protocol import Protocol
from memkit.errors import MemkitError
from memkit.executors.dask import coordinator, shipment
from memkit.models.progress import Progress
from memkit.models.task import Task
from memkit.redact import Redactor
from memkit.session import preflight
from memkit.storage import locks, study_folder
from memkit.storage.database import open_runs
from memkit.storage.manifest import FrozenControl, Manifest, Raise, now
from memkit.storage.study_folder import Study
from memkit.study import recovery
from memkit.study.dispatch import Dispatcher
from memkit.study.freezing.compare import differences, freeze

MOST_JOBS = 1024
OPEN_CLUSTER = (
    "The scheduler has no TLS, so an agent could reach it over the network and run code outside its sandbox; "
    "see docs/cluster.md."
)


@contextmanager
def open_for_sessions(
    protocol: Protocol,
    out: Path,
    material: Sequence[preflight.TaskSource],
    jobs: int | None,
    progress: Progress,
    controls: Mapping[str, FrozenControl] | None = None,
    scheduler: str | None = None,
) -> Iterator[tuple[Dispatcher, dict[str, Task]]]:
    """Gives a dispatcher and the proved tasks by name. Nothing is written until all of them are proved."""
    hidden = preflight.secrets_of(protocol, out, material)
    sandbox = preflight.agent_sandbox(protocol, hidden, material)
    passed_env = _keys_at_hand(protocol) if scheduler else preflight.passed_environment(protocol)
    logins = {} if scheduler else preflight.login_files(protocol)
    jobs = jobs or (MOST_JOBS if scheduler else 1)
    preflight.refuse_blind_budget(protocol)
    redactor = Redactor.for_variables(passed_env)
    current = freeze(protocol, out, sandbox.name, redactor).model_copy(
        update={"controls": dict(controls or {})}
    )

    with ExitStack() as stack:
        if resuming := study_folder.existing_study(out):
            stack.enter_context(locks.exclusive_lock(out))
            _refuse_changes(study_folder.open_study(out), current)
        for message in preflight.cautions(protocol, sandbox, passed_env):
            progress.caution(message)
        cluster = stack.enter_context(coordinator.connect(scheduler, progress)) if scheduler else None
        if scheduler and not (protocol.agent.is_scripted or scheduler.startswith("tls://")):
            progress.caution(OPEN_CLUSTER)
        space = stack.enter_context(locks.held_scratch(recovery.scratch_prefix(out)))
        # Also when resuming: a check that this machine can no longer run would fail every session.
        progress.proving(len(material))
        provers = min(jobs, 2 * (os.cpu_count() or 1))
        tasks = preflight.prove_all(
            material, preflight.check_sandbox(protocol, sandbox), hidden, space, provers
        )
        for name, task in tasks.items():
            for warning in (*task.proof.warnings, *task.proof.doubts):
                progress.caution(f"{name}: {warning}")
        if cluster:
            cluster.enlist(shipment.pack(protocol, material, hidden, sandbox, tasks))

        if not resuming:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locks.exclusive_lock(out))
        if not (found := study_folder.existing_study(out)) or found.manifest.imports_only:
            imports = found.manifest.imports if found else None
            study_folder.write_manifest(out, current.model_copy(update={"imports": imports}))
        study = study_folder.open_study(out)
        _refuse_changes(study, current)
        for remark in recovery.set_damaged_database_aside(out):
            progress.caution(remark)
        table = stack.enter_context(open_runs(out / study_folder.DATABASE))
        _keep_inputs(
            out, protocol, tasks, study_folder.CONTROLS if controls else study_folder.PROOFS, redactor.text
        )
        bench = preflight.new_bench(protocol, sandbox, hidden, space, passed_env, logins)
        recovery.remove_old_scratch(out, bench, redactor)
        recovery.recover_runs(out, table)
        study = _extend(study, current, attempts=table.own_attempts())
        dispatcher = Dispatcher(study, table, bench, redactor, progress, jobs, protocol.settings.max_cost_usd)
        yield replace(dispatcher, seat=cluster.seat) if cluster else dispatcher, tasks


def _keys_at_hand(protocol: Protocol) -> dict[str, str]:
    """A coordinator needs no key, but masks any that it has in the texts that it stores."""
    try:
        return preflight.passed_environment(protocol)
    except MemkitError:
        return {name: os.environ[name] for name in protocol.agent.pass_env if os.environ.get(name)}


def _refuse_changes(study: Study, current: Manifest) -> None:
    if not study.manifest.imports_only and (found := differences(study.manifest, current)):
        raise MemkitError(
            f"The study {study.path} takes no more runs, because what it froze has changed: "
            f"{'; '.join(found)}. Undo that, or give --out a new folder."
        )


def _keep_inputs(
    out: Path, protocol: Protocol, tasks: Mapping[str, Task], proofs: str, redact: Callable[[str], str]
) -> None:
    files = {study_folder.PROTOCOL: redact(protocol.text), study_folder.SKILL: redact(protocol.skill)}
    for name, context in protocol.contexts.items():
        texts = {"ballast": context.ballast, f"{name}.preamble": context.preamble}
        texts[f"{name}.skill"] = "" if context.skill == protocol.skill else context.skill
        files |= {f"{study_folder.CONTEXT}/{key}.md": redact(text) for key, text in texts.items() if text}
    for name, task in tasks.items():
        files[f"{proofs}/{name}.json"] = task.proof.model_dump_json(indent=1) + "\n"
    for name, text in files.items():
        if not (out / name).exists():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            tree.write_atomically(out / name, text.encode())


def _extend(study: Study, current: Manifest, attempts: int) -> Study:
    """Records what may be added to a study: repetitions and controls."""
    old = study.manifest
    raises, controls = list(old.raises), dict(old.controls)
    if current.repetitions != old.repetitions:
        raises.append(
            Raise(
                at=now(), previous=old.repetitions, repetitions=current.repetitions, attempts_before=attempts
            )
        )
    for name, control in current.controls.items():
        controls[name] = max(controls.get(name, control), control, key=lambda frozen: frozen.repetitions)
    manifest = old.model_copy(
        update={"raises": raises, "controls": controls}
        | current.model_dump(include={"repetitions", "protocol_path"})
    )
    if manifest != old:
        study_folder.write_manifest(study.path, manifest)
    return Study(study.path, manifest)
