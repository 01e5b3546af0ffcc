"""Opens a study for new runs: refuses what must be refused, proves the tasks, and only then writes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from memkit import tree
from memkit.config.protocol import Protocol, condition_of, shared_captures
from memkit.config.user_classes import explaining_user_errors
from memkit.errors import MemkitError
from memkit.executors import executor_class
from memkit.models.progress import Progress
from memkit.session import preflight, variables
from memkit.session.settings import StudySettings, TaskSource
from memkit.storage import locks, study_folder
from memkit.storage.database import open_runs
from memkit.storage.manifest import FrozenControl, Manifest
from memkit.storage.study_folder import Study, frozen_text_name
from memkit.study import recovery
from memkit.study.dispatch import Dispatcher
from memkit.study.freezing.code import note_edited_programs
from memkit.study.freezing.compare import freeze, refuse_changes
from memkit.study.freezing.resume import extend, with_frozen_skills
from memkit.study.run_specs import SpecBuilder


@contextmanager
def open_for_sessions(
    protocol: Protocol,
    out: Path,
    sources: Sequence[TaskSource],
    jobs: int | None,
    progress: Progress,
    controls: Mapping[str, FrozenControl] | None = None,
    scheduler: str | None = None,
    is_finished: bool = False,
) -> Iterator[Dispatcher]:
    """Nothing is written to the study until every task is proved. A finished one needs no proof."""
    executor_type = executor_class(scheduler)
    jobs, here = jobs or executor_type.default_jobs, executor_type.runs_here
    with explaining_user_errors(), ExitStack() as stack:
        preflight.refuse_unusable_memory(protocol)
        hidden = preflight.paths_to_hide(protocol, out, sources)
        sandbox = preflight.agent_sandbox(protocol, hidden, sources)
        passed_env = preflight.passed_environment(protocol) if here else _keys_if_set(protocol)
        logins = preflight.login_files(protocol) if here else {}
        preflight.refuse_budget_without_cost(protocol)
        preflight.refuse_unusable_network(protocol, sandbox)
        preflight.install_systems(protocol, progress)

        if existing := study_folder.existing_study(out):
            stack.enter_context(locks.exclusive_lock(out))
            protocol = with_frozen_skills(protocol, existing)
        space = stack.enter_context(locks.held_scratch(recovery.scratch_prefix(out)))
        settings = StudySettings(protocol, sources, hidden, sandbox, space, passed_env, logins)
        current = freeze(settings, out, controls or {})
        if existing:
            refuse_changes(existing, current, protocol)
        for message in (
            *variables.unusable_values(protocol.agent, passed_env),
            *preflight.cautions(settings),
        ):
            progress.caution(message)
        executor = stack.enter_context(closing(executor_type(scheduler, progress)))
        if not is_finished:
            # Also when resuming: a check that this machine can no longer run would fail every session.
            settings = _prove(settings, jobs, progress)
            executor.start(settings)

        if not existing:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locks.exclusive_lock(out))
        study = _create_or_open(out, current)
        refuse_changes(study, current, protocol)  # another memkit may have written to it meanwhile
        for remark in recovery.set_damaged_database_aside(out):
            progress.caution(remark)
        table = stack.enter_context(open_runs(out / study_folder.DATABASE))
        _keep_inputs(out, settings, study_folder.CONTROLS if controls else study_folder.PROOFS)
        recovery.remove_old_scratch(out, settings)
        recovery.recover_runs(out, table)
        study = extend(study, current, protocol, table, progress)
        specs = SpecBuilder(settings, study.manifest)
        try:
            yield Dispatcher(study, table, settings, specs, executor, progress, jobs)
        finally:
            if here and not protocol.agent.started_by_hand:
                note_edited_programs(study, protocol)


def _keys_if_set(protocol: Protocol) -> dict[str, str]:
    """A machine that starts no agent needs no key, but masks any that it has in the texts that it stores."""
    try:
        return preflight.passed_environment(protocol)
    except MemkitError:
        return {name: os.environ[name] for name in protocol.agent.pass_env if os.environ.get(name)}


def _prove(settings: StudySettings, jobs: int, progress: Progress) -> StudySettings:
    progress.proving(len(settings.sources))
    settings = preflight.prove_tasks(settings, min(jobs, 2 * (os.cpu_count() or 1)))
    for name, task in settings.tasks.items():
        for warning in (*task.proof.warnings, *task.proof.doubts):
            progress.caution(f"{name}: {warning}")
    return settings


def _create_or_open(out: Path, current: Manifest) -> Study:
    found = study_folder.existing_study(out)
    if not found or found.manifest.imports_only:
        imports = found.manifest.imports if found else None
        study_folder.write_manifest(out, current.model_copy(update={"imports": imports}))
    return study_folder.open_study(out)


def _keep_inputs(out: Path, settings: StudySettings, proofs_folder: str) -> None:
    protocol = settings.protocol
    texts = {study_folder.PROTOCOL: protocol.text, frozen_text_name("skill"): protocol.skill}
    for name, condition in protocol.conditions.items():
        if condition.ballast:
            texts[frozen_text_name("ballast")] = condition.ballast
        if condition.preamble:
            texts[frozen_text_name("preamble", name)] = condition.preamble
        if (condition.skill or condition.memory.skill) and condition.skill != protocol.skill:
            texts[frozen_text_name("skill", name)] = condition.skill
    for slot in shared_captures(protocol)[:1]:
        if (skill := condition_of(protocol, slot.kind, slot.task, slot.condition).skill) != protocol.skill:
            texts[frozen_text_name(study_folder.CAPTURE_SKILL)] = skill
    files = {name: settings.redactor.text(text) for name, text in texts.items()}
    for name, task in settings.tasks.items():
        files[f"{proofs_folder}/{name}.json"] = task.proof.model_dump_json(indent=1) + "\n"
    for name, text in files.items():
        if not (out / name).exists():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            tree.write_atomically(out / name, text.encode())
