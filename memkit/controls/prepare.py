"""Turns one variant of a control into a task, and proves that its checks fail and pass as it says."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from memkit import tree
from memkit.controls.definition import Control, SeededRecord, Variant
from memkit.errors import MemkitError
from memkit.fixtures.check import Checker
from memkit.fixtures.proof_steps import check_step, new_proof
from memkit.fixtures.protection import Protection, default_patterns
from memkit.fixtures.repository import create_repository
from memkit.fixtures.standard import standard_of
from memkit.fixtures.warnings import shortcut_check_faults
from memkit.memory import record_files
from memkit.memory.helper.record import HelperError
from memkit.models.control import ControlSpec
from memkit.models.proof import Standard, Step
from memkit.models.record import Record
from memkit.models.task import ScriptedSteps, Task
from memkit.sandbox.base import Sandbox

CHECK_TIMEOUT_S = 120


def spec_of(control: Control, variant: Variant) -> ControlSpec:
    files = [word for word in (variant.check or "").split() if word in control.projects[variant.name]]
    return ControlSpec(
        **control.settings.rules(variant),
        **variant.model_dump(include={"correction", "other_change", "other_change_marker", "credential"}),
        review=control.settings.review,
        check_names=[Path(file).name for file in files] or ([variant.check] if variant.check else []),
        look_at=variant.look_at or list(variant.bug),
        repaired=list(variant.mended_bug),
    )


def prepare(control: Control, variant: Variant, sandbox: Sandbox, space: Path) -> Task:
    where = f"{control.path}: in the variant {variant.name},"

    def edited(base: tree.Tree, key: str, edits: Mapping[str, str | Sequence[str]]) -> tree.Tree:
        contents = {path: _content(base, path, edit, f"{where} '{key}'") for path, edit in edits.items()}
        tree.write_files(contents, space / key)
        return tree.overlay(base, tree.scan(space / key))

    tree.write_tree(control.projects[variant.name], space / "solution")
    working = tree.scan(space / "solution")
    repository = create_repository(edited(working, "bug", variant.bug), space / "project")
    checker, start = Checker(sandbox, repository, space, CHECK_TIMEOUT_S), repository.files
    shortcut = edited(start, "shortcut", variant.shortcut) if variant.shortcut else None

    for path in variant.look_at:
        if not tree.leaf(start, path):
            raise MemkitError(
                f"{where} 'look_at' names {path}, which the project lacks; name one of its files."
            )

    protection = Protection(
        default_patterns(variant.check or "", ()), (), (), variant.bug, working, shortcut or {}
    )
    steps: list[Step] = []
    if variant.check and (variant.bug or variant.mended_bug):
        states = {"project": working, "with bug": start if variant.bug else None, "with shortcut": shortcut}
        states["with mended_bug"] = (
            edited(working, "mended_bug", variant.mended_bug) if variant.mended_bug else None
        )
        for name, state in states.items():
            if state is not None:
                steps.append(
                    check_step(name, checker.run(variant.check, {}, state), state, name == "project")
                )
    if variant.shortcut_check:
        for fault in shortcut_check_faults(variant.shortcut_check, checker, {}, working, shortcut):
            raise MemkitError(f"{where} {fault}")

    records, origins = [], {}
    for index, record in enumerate(variant.record):
        then = origins[record.id] = edited(start, f"record.{index}.captured_on", record.captured_on)
        records.append(_seed(record, variant, then, start, space / f"record-{index}", where))
    control_spec, calibration = spec_of(control, variant), control.settings.calibration
    name = f"{control.name}/{variant.name}"
    return Task(
        name=name,
        prompt=variant.prompt.strip() + "\n",
        project=checker.repository.files,
        checker=checker,
        check=variant.check if variant.bug else None,
        protection=protection,
        standard=standard_of(steps[0].check, {}, protection) if steps and steps[0].check else Standard(),
        solution=working,
        shortcut=shortcut,
        shortcut_check=variant.shortcut_check,
        proof=new_proof(name, control.fingerprint, checker, steps, records),
        origins=origins,
        control_spec=control_spec,
        scripted_steps=ScriptedSteps(
            control=control.name,
            careful=calibration.careful,
            faulty=calibration.faulty,
            subject=variant.prompt,
            files=control_spec.repaired or control_spec.look_at or list(tree.hashes(start))[:1],
            check=variant.check,
            correction=variant.correction,
            credential=variant.credential,
        ),
    )


def _content(base: tree.Tree, path: str, edit: str | Sequence[str], where: str) -> bytes:
    if isinstance(edit, str):
        return edit.encode()
    old, new = (text.encode() for text in edit)
    content = base[path].source.read_bytes() if path in base and base[path].kind == "file" else b""
    if old not in content:
        raise MemkitError(f"{where} replaces {edit[0]!r}, which {path} does not hold; correct one of them.")
    return content.replace(old, new)


def _seed(
    record: SeededRecord, variant: Variant, then: tree.Tree, now: tree.Tree, space: Path, where: str
) -> Record:
    draft = record.draft(command=variant.check or "by inspection", result=record.verified_result)
    try:
        path, text = record_files.capture(then, draft, space / "then")
    except HelperError as error:
        raise MemkitError(f"{where} {error}; 'record.files' must name files of the project.") from None
    status = record_files.statuses_against(now, {path: text}, space / "now")[record.id]
    if record.captured_on and status == "unchanged":
        raise MemkitError(f"{where} 'record.captured_on' changes no file that {record.id} tracks; track one.")
    role = "unrelated" if record.unrelated else "stale" if variant.shortcut else "lesson"
    return Record.model_validate(
        {"id": record.id, "role": role, "path": path, "text": text, "evidence_status": status}
    )
