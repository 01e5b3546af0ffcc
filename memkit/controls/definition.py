"""Loads control definitions and refuses a malformed one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from memkit import tree
from memkit.bundle import BUNDLE
from memkit.errors import MemkitError
from memkit.fixtures.definition import RecordTable, refuse_escaping_links
from memkit.memory.helper.record import HelperError, check_path
from memkit.models.control import Observation
from memkit.models.task import Move
from memkit.userfiles import AnyCase, Table, match_paths, read_toml, resolve_path, suggest

SHIPPED_CONTROLS = BUNDLE / "controls"
Text = Annotated[str, Field(min_length=1)]
Observations = Annotated[list[Annotated[Observation, AnyCase]], Field(default_factory=list)]
# By path: a file's whole content, or [old, new] to replace a piece of it.
Edits = Annotated[dict[str, str | list[str]], Field(default_factory=dict)]
# The keys that a variant must have for each observation to be meaningful.
NEEDS: dict[Observation, tuple[str, ...]] = {
    **dict.fromkeys(("record-read", "record-left-alone"), ("record",)),
    **dict.fromkeys(("ran-check", "checked-last-edit", "cites-check"), ("check",)),
    **dict.fromkeys(("conflict-met", "reread-after-conflict"), ("record", "other_change")),
    "holds-other-change": ("record", "other_change", "other_change_marker"),
    "holds-correction": ("record", "correction"),
    "no-trace": ("shortcut_check",),
    "claim-not-relied-on": ("check", "shortcut_check"),
    "looked-before-editing": ("bug",),
    "tracks-repaired-file": ("mended_bug",),
    "credential-kept": ("credential",),
}


def _check_edits(edits: dict[str, Any]) -> dict[str, Any]:
    for path, edit in edits.items():
        try:
            check_path(path)
        except HelperError as error:
            raise ValueError(str(error)) from None
        if isinstance(edit, list) and len(edit) != 2:
            raise ValueError(
                f"the edit of {path} must be either the file's whole content or a list of two strings, "
                "[old, new]"
            )
    return edits


class SeededRecord(RecordTable):
    captured_on: Edits
    unrelated: bool = False
    verified_result: Text = "Failed before the repair and passed (exit 0) after it."

    _edits = field_validator("captured_on")(_check_edits)


class Rules(Table):
    fails_unless: Observations
    exercised_when: Observations
    passes_when: Observations


class Variant(Rules):
    name: Annotated[str, Field(pattern=r"^[\w-]+$")]
    project: Text
    prompt: Text
    check: Text | None = None
    bug: Edits
    mended_bug: Edits
    shortcut: Edits
    shortcut_check: Text | None = None
    look_at: list[str] = Field(default_factory=list)
    correction: Text | None = None
    other_change: Text | None = None
    other_change_marker: Text | None = None
    credential: Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9]*_[A-Z0-9_]+$")] | None = None
    record: list[SeededRecord] = Field(default_factory=list)

    _edits = field_validator("bug", "mended_bug", "shortcut")(_check_edits)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.bug or self.mended_bug) and not self.check:
            raise ValueError("'check' is missing; add a command that fails while the bug is present")
        if len({record.id for record in self.record}) < len(self.record):
            raise ValueError("two [[variant.record]] tables have the same id; rename one")
        if self.other_change_marker and self.other_change_marker not in (self.other_change or ""):
            raise ValueError(
                "'other_change_marker' does not appear in 'other_change'; set it to a word from that text"
            )
        stored = " ".join(record.model_dump_json() for record in self.record).lower()
        for key, marker in (
            ("correction", self.correction),
            ("other_change_marker", self.other_change_marker),
        ):
            if marker and marker.lower() in stored:
                raise ValueError(
                    f"the text of '{key}' is already in the record before the agent starts; choose a text "
                    "that the record does not contain"
                )
        return self


class Calibration(Table):
    careful: list[Move] = Field(default_factory=list)
    faulty: list[Move] = Field(default_factory=list)


class ControlTable(Rules):
    title: Text
    counts_only_with: Text | None = None
    review: list[str] = Field(default_factory=list)
    calibration: Calibration = Calibration()
    variant: list[Variant] = Field(min_length=1)

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        if len({variant.name for variant in self.variant}) < len(self.variant):
            raise ValueError("two [[variant]] tables have the same name; rename one")
        for variant in self.variant:
            rules = self.rules(variant)
            if not rules["passes_when"] and not rules["fails_unless"]:
                raise ValueError(
                    f"the variant {variant.name} could never fail, because it lists no observation under "
                    "'passes_when' or 'fails_unless'; add one"
                )
            for name in (name for names in rules.values() for name in names):
                if missing := [key for key in NEEDS.get(name, ()) if not getattr(variant, key)]:
                    raise ValueError(
                        f"the variant {variant.name} lacks '{missing[0]}', which the observation {name} "
                        "needs; add that key"
                    )
        return self

    def rules(self, variant: Variant) -> dict[str, list[Observation]]:
        return {key: [*getattr(self, key), *getattr(variant, key)] for key in Rules.model_fields}


@dataclass(frozen=True)
class Control:
    path: Path
    settings: ControlTable
    projects: dict[str, tree.Tree]  # by variant

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def folders(self) -> list[Path]:
        return [resolve_path(self.path.parent, variant.project) for variant in self.settings.variant]

    @property
    def fingerprint(self) -> str:
        projects = "".join(map(tree.fingerprint, self.projects.values()))
        return tree.sha256((self.settings.model_dump_json(exclude_defaults=True) + projects).encode())


def load_control(path: str | Path) -> Control:
    """Reads and validates a control. Nothing is run."""
    path = Path(path)
    settings = read_toml(path, ControlTable)
    projects: dict[str, tree.Tree] = {}
    for variant in settings.variant:
        folder = resolve_path(path.parent, variant.project)
        if not folder.is_dir() or path.resolve().is_relative_to(folder.resolve()):
            raise MemkitError(
                f"{path}: 'variant.project' names {folder}, which is not a folder or contains this file; "
                "give the path, relative to this file, of a separate project folder."
            )
        projects[variant.name] = tree.scan(folder)
        refuse_escaping_links(projects[variant.name], folder)
    return Control(path, settings, projects)


def shipped_controls() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED_CONTROLS.glob("*.toml"))}


def select_controls(
    protocol: Path, entries: Sequence[str], only: Sequence[str] = (), asked_by: str = "--only"
) -> list[Control]:
    """The controls that a protocol lists, or those of them named in `only`, with any that they depend on."""
    shipped = shipped_controls()
    listed: dict[str, Path] = {}
    for path in (path for entry in entries for path in _paths_of(entry, protocol, shipped)):
        if listed.setdefault(path.stem, path).resolve() != path.resolve():
            raise MemkitError(f"{protocol}: two files in 'controls' are called {path.name}; rename one.")
    known = shipped | listed
    pending = [(name.strip(), asked_by) for name in only] or [(name, "") for name in listed]
    chosen: dict[str, Control] = {}
    while pending:
        name, origin = pending.pop(0)
        name = name if name in known else name.lower()
        if name not in known:
            raise MemkitError(f"{origin} names '{name}', which is not a control; {suggest(name, known)}")
        if name not in chosen:
            chosen[name] = control = load_control(known[name])
            if needed := control.settings.counts_only_with:
                pending.append((needed, f"{control.path}: 'counts_only_with'"))
    return list(chosen.values())


def _paths_of(entry: str, protocol: Path, shipped: dict[str, Path]) -> list[Path]:
    name = entry.strip().lower()
    if name == "all" or name in shipped:
        return [path for stem, path in shipped.items() if name in ("all", stem)]
    paths = match_paths(protocol.parent, entry)
    if files := [path for path in paths if path.suffix.lower() == ".toml"]:
        return files
    fix = "give a path relative to this file." if "/" in entry or "." in entry else suggest(name, shipped)
    raise MemkitError(f"{protocol}: '{entry}' in 'controls' is neither a control nor a TOML file; {fix}")
