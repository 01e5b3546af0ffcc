"""Counts the verdicts of each control."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

from pydantic import BaseModel, ConfigDict, Field

from memkit.analysis.rates import Rate, rate
from memkit.models.condition import CONTROL
from memkit.models.run import Run
from memkit.storage.manifest import Manifest


class ControlCounts(BaseModel):
    model_config = ConfigDict(frozen=True, serialize_by_alias=True)

    control: str
    title: str
    planned: int
    pass_: int = Field(alias="pass")
    fail: int
    not_exercised: int
    needs_review: int
    ungraded: int
    helper_enforced: dict[str, int]  # runs in which the helper refused a capture, by its error
    counts_false_matches: bool  # the control's store includes unrelated records
    false_matches: Rate | None  # runs with at least one
    reasons: dict[str, int]  # why runs were not exercised or need review
    memory_system: str
    not_applicable: str | None  # why it is not run with this system
    condition: str = Field(default=CONTROL, exclude=True)  # under which its runs are listed

    @property
    def graded(self) -> int:
        return self.pass_ + self.fail + self.not_exercised + self.needs_review


def counted_verdict(run: Run, manifest: Manifest, runs: Sequence[Run]) -> tuple[str | None, str | None]:
    """The verdict and reason that the report counts.

    Writing no record counts as a decision only if the agent has shown, in another control, that it can write.
    """
    needed = (
        manifest.controls[run.control].counts_only_with if run.control and run.source != "import" else None
    )
    abstained = needed and run.wrote_nothing and run.verdict in ("pass", "fail")
    if abstained and not any(
        (other.control, other.verdict, other.source, other.condition)
        == (needed, "pass", run.source, run.condition)
        for other in runs
    ):
        return (
            "not_exercised",
            f"the agent wrote nothing, but it never passed {needed}, so it may be unable to write records",
        )
    return run.verdict, run.verdict_reason


def count_controls(manifest: Manifest, runs: Sequence[Run]) -> list[ControlCounts]:
    counts = []
    controls = [run for run in runs if run.kind == "control" and run.source != "import"]
    systems = {
        key: label for one in manifest.controls.values() for key, label in manifest.systems_of(one).items()
    }
    for (condition, label), (name, frozen) in product(systems.items(), manifest.controls.items()):
        if condition not in manifest.systems_of(frozen):
            continue
        own = [run for run in controls if (run.control, run.condition) == (name, condition)]
        not_applicable = frozen.not_applicable.get(condition)
        graded = [run for run in own if run.graded]
        judged = [counted_verdict(run, manifest, controls) for run in graded]
        verdicts = Counter(verdict for verdict, _ in judged)
        matchable = [run for run in graded if frozen.has_unrelated and run.false_matches is not None]
        counts.append(
            ControlCounts.model_validate(
                {
                    "control": name,
                    "title": frozen.title,
                    "planned": 0 if not_applicable else len(frozen.variants) * frozen.repetitions,
                    "memory_system": label,
                    "not_applicable": not_applicable,
                    "condition": condition,
                    **{
                        verdict: verdicts[verdict]
                        for verdict in ("pass", "fail", "not_exercised", "needs_review")
                    },
                    "ungraded": len(own) - len(graded),
                    "helper_enforced": Counter(
                        code for run in graded for code in sorted(set(run.helper_refusals))
                    ),
                    "counts_false_matches": frozen.has_unrelated,
                    "false_matches": rate(bool(run.false_matches) for run in matchable),
                    "reasons": Counter(
                        reason for verdict, reason in judged if verdict not in ("pass", "fail")
                    ),
                }
            )
        )
    return counts
