"""What the claim gate is told of each condition. Each answers for its own controls and stale harm."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, computed_field

from memkit.analysis import claim_warnings, support, warnings
from memkit.analysis.comparisons import Comparison
from memkit.analysis.controls import ControlCounts
from memkit.analysis.findings import TaskFinding
from memkit.analysis.gate import GATE_KEYS, apply_gate
from memkit.analysis.groups import Group
from memkit.analysis.knowledge import KnowledgeCounts, knowledge_warnings
from memkit.analysis.ranking import Ranked
from memkit.models.condition import CONTROL, owner_of
from memkit.models.run import Run
from memkit.storage.manifest import Manifest

DECISION_KEYS = GATE_KEYS - {"limitations"}


class Decision(BaseModel, frozen=True):
    """The keys that the gate reads, as they are for one condition."""

    condition: str
    primary: bool
    candidate: bool  # False for a condition that only tests another, such as a stale one
    support_health: Literal["ok", "high_risk"]
    high_risks: list[str]
    decision_stable: bool
    warnings: list[str]
    recommendation: support.Recommendation
    uncertainty: list[str]
    figures: list[str]  # its pass rate and its effort against the baseline's

    @computed_field  # type: ignore[prop-decorator]
    @property
    def allows_deployment(self) -> bool:
        return apply_gate(self.model_dump(include=GATE_KEYS)).allows_deployment


@dataclass(frozen=True)
class Evidence:
    """All that a decision rests on."""

    manifest: Manifest
    runs: Sequence[Run]
    groups: Sequence[Group]
    comparisons: Sequence[Comparison]
    findings: Sequence[TaskFinding]
    by_knowledge: Sequence[KnowledgeCounts]
    controls: Sequence[ControlCounts]
    shipped_controls: Collection[str]
    unmet: Mapping[tuple[str, str], str]  # by task and condition: how its capture fell short
    scripted: bool
    of_the_study: Sequence[str]  # warnings that hold for every condition, as do those of the fixtures
    of_the_fixtures: Sequence[str]

    def decide_each(self, ranking: Sequence[Ranked]) -> list[Decision]:
        """In the order of the ranking. The baseline has no decision."""
        found = {(one.group, one.split, one.condition): one for one in self.comparisons}
        keys = ((self.groups[0].label, one.split, one.condition) for one in ranking)
        return [self.decide(found[key]) for key in keys if key in found]

    def decide(self, deciding: Comparison | None) -> Decision:
        """`deciding` is None for a study that has no primary comparison."""
        groups, margin, name = self.groups, self.manifest.margin, deciding.condition if deciding else ""
        risks = support.high_risks(groups, self.runs, deciding, self.scripted)
        upsets = [] if not deciding else deciding.upset_by if deciding.primary else deciding.upsets()
        unmet = (
            f"For the task {task} under {condition}, {remark}."
            for (task, condition), remark in self.unmet.items()
            if not deciding or groups[0].bears_on(condition, name)
        )
        return Decision(
            condition=name,
            primary=bool(deciding and deciding.primary),
            candidate=bool(deciding) and name in groups[0].candidates,
            support_health="high_risk" if risks else "ok",
            high_risks=risks,
            decision_stable=bool(deciding and deciding.tasks and not upsets),
            warnings=[
                *self.of_the_study,
                *warnings.about_the_groups(groups, name),
                *claim_warnings.about_the_claim(deciding, self.comparisons, self.findings, groups, margin),
                *knowledge_warnings(self.by_knowledge, deciding),
                *self._about_the_controls(name),
                *unmet,
                *self.of_the_fixtures,
            ],
            recommendation=support.recommend(deciding, groups, margin, risks),
            uncertainty=list(support.uncertainty(deciding, self.findings, upsets)),
            figures=list(support.figures(deciding)) if deciding else [],
        )

    def _about_the_controls(self, condition: str) -> list[str]:
        if self.manifest.screening:
            return []
        own = self._controls_of(condition)
        if any(one.graded for one in self.controls) and not any(one.graded for one in own):
            return [f"The controls were not run with the memory system of {condition}."]
        several = len({one.memory_system for one in self.controls}) > 1
        return list(warnings.about_the_controls(own, self.shipped_controls, several))

    def _controls_of(self, condition: str) -> Sequence[ControlCounts]:
        manifest = self.manifest
        described = {**manifest.described, "": manifest.other_conditions.get(CONTROL)}
        if not (condition and (frozen := described.get(condition))):
            return self.controls
        own = [
            one
            for one in self.controls
            if (tested := described[owner_of(one.condition)]) and tested.system == frozen.system
        ]
        if own or manifest.settings.get("systems"):
            return own
        # The controls cannot run with a store that the agent only reads. The protocol's own stands in for it.
        return [one for one in self.controls if one.condition == CONTROL]
