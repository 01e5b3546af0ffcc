"""The report as data. Every output format is built from it."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from memkit.aliases import aliases
from memkit.analysis import support
from memkit.analysis.captures import Capture
from memkit.analysis.cells import Cell
from memkit.analysis.comparisons import Comparison
from memkit.analysis.contrasts import Contrast
from memkit.analysis.controls import ControlCounts
from memkit.analysis.decisions import Decision
from memkit.analysis.findings import TaskFinding
from memkit.analysis.gate import GATE_KEYS, Assessment, apply_gate
from memkit.analysis.groups import Group
from memkit.analysis.growth import ChainGrowth
from memkit.analysis.knowledge import KnowledgeCounts
from memkit.analysis.lessons import LessonCounts
from memkit.analysis.ranking import Pairwise, Ranked
from memkit.analysis.reviews import Reviewed
from memkit.config.screened import ScreenedTable
from memkit.models.run import Run
from memkit.storage.study_folder import Study
from memkit.words import listed


class Listed(BaseModel, frozen=True):
    """A run that the reader may want to open."""

    run_id: str
    task: str
    condition: str
    status: str
    detail: str | None


class SelfReported(BaseModel, frozen=True):
    """A record's own verification text and its hash status. Neither says what happened in a run."""

    task: str
    condition: str
    record_id: str
    evidence_status: dict[str, int]  # the hash comparison at the start, and in how many runs
    verification: dict[str, str]


class Receipt(BaseModel, frozen=True):
    """What an agent said that it did, beside the record ids that the call log shows."""

    run_id: str
    task: str
    condition: str
    receipt: str
    listed: list[str]
    opened: list[str]


class Screened(ScreenedTable):
    """How a study's tasks were chosen, and how they now differ from that choice."""

    added: list[str]
    removed: list[str]
    explanation: str


@aliases(decider="deciding_comparison")
class Report(BaseModel, frozen=True):
    schema_version: int = 1
    name: str
    calibration: bool
    notice: str | None
    agent: str
    agent_versions: list[str]
    models: list[str]
    skill_version: str | None
    memory_systems: list[str]
    sandbox: str | None
    protocol_fingerprint: str | None
    conditions: list[str]  # the first is the baseline
    repetitions: int | None
    margin: float
    attempts: int  # of every kind
    graded: int
    records: str  # who wrote them: authored, captured or accumulated
    tasks: list[Cell]
    findings: list[TaskFinding]
    comparisons: list[Comparison]
    contrasts: list[Contrast]
    failed_runs: list[Listed]
    ungraded_runs: list[Listed]
    false_match_runs: list[Listed]
    captures: list[Capture]
    controls: list[ControlCounts]
    reviewed: Reviewed
    self_reported: list[SelfReported | Receipt]
    support_health: Literal["ok", "high_risk"]
    high_risks: list[str]
    decision_stable: bool
    warnings: list[str]
    notes: list[str]
    recommendation: support.Recommendation
    uncertainty: list[str]
    limitations: list[str]
    summary: list[str]
    headline: str = ""
    answer: list[str] = Field(default_factory=list)
    # These three are of the first group's deciding tasks, best first.
    ranking: list[Ranked] = Field(default_factory=list)
    pairwise: list[Pairwise] = Field(default_factory=list)
    decisions: list[Decision] = Field(default_factory=list)
    # The JSON has each of these only if it applies.
    by_knowledge: list[KnowledgeCounts] = Field(default_factory=list, exclude_if=lambda value: not value)
    lessons: list[LessonCounts] = Field(default_factory=list, exclude_if=lambda value: not value)
    chains: list[ChainGrowth] = Field(default_factory=list, exclude_if=lambda value: not value)
    screened: Screened | None = Field(default=None, exclude_if=lambda value: not value)
    screening: bool = Field(default=False, exclude_if=lambda value: not value)
    # These are not part of the JSON. The HTML page needs them to show each run.
    study: Study | None = Field(default=None, exclude=True, repr=False)
    runs: Sequence[Run] = Field(default=(), exclude=True, repr=False)
    groups: Sequence[Group] = Field(default=(), exclude=True, repr=False)
    deciding_comparison: Comparison | None = Field(default=None, exclude=True, repr=False)

    @property
    def knowledge(self) -> dict[str, str]:
        """The kind of each task that names one."""
        return {task: one.knowledge for one in self.by_knowledge for task in one.task_names if one.knowledge}

    @property
    def candidates(self) -> list[tuple[Comparison, Decision]]:
        """The conditions that somebody might deploy, best first."""
        ranked = self.ranked_comparisons
        return [(ranked[one.condition], one) for one in self.decisions if one.candidate]

    @property
    def ranked_comparisons(self) -> dict[str, Comparison]:
        """By condition, best first."""
        found = {(one.group, one.split, one.condition): one for one in self.comparisons}
        keys = ((self.comparisons[0].group, one.split, one.condition) for one in self.ranking)
        return {key[2]: found[key] for key in keys if key in found}

    @property
    def all_warnings(self) -> list[str]:
        """Those of every candidate. One that holds for only some of them says for which."""
        candidates = [one for one in self.decisions if one.candidate]
        texts = []
        for text in dict.fromkeys([*self.warnings, *(text for one in candidates for text in one.warnings)]):
            names = [one.condition for one in candidates if text in one.warnings]
            is_clear = len(names) == len(candidates) or {*names} <= {
                word.strip(".,:") for word in text.split()
            }
            texts.append(text if is_clear else f"For {listed(names)}: {text}")
        return sorted(texts, key=lambda text: text.startswith("Fixture "))

    @property
    def receipts(self) -> list[Receipt]:
        return [one for one in self.self_reported if isinstance(one, Receipt)]

    @property
    def record_claims(self) -> list[SelfReported]:
        return [one for one in self.self_reported if isinstance(one, SelfReported)]

    @property
    def has_choice(self) -> bool:
        """Whether any run had anything but its task's own record, or got it in another way."""
        return (
            any(len(run.record_ids) > 1 for run in self.runs if run.kind == "task")
            or any(one.whole_system for one in self.contrasts)
            or any(held.unrelated or held.notes for one in self.groups for held in one.holdings.values())
        )

    def name_of(self, control: ControlCounts) -> str:
        """With its memory system, if the controls were run with several."""
        several = len({one.memory_system for one in self.controls}) > 1
        return f"{control.memory_system}: {control.control}" if several else control.control

    @property
    def assessment(self) -> Assessment:
        return apply_gate(self.model_dump(include={*GATE_KEYS, "decisions"}))
