"""Judges a control's run by the rules that its definition lists."""

from typing import Any

from memkit.controls.evidence import Evidence
from memkit.controls.observations import observe
from memkit.models.control import Verdict
from memkit.models.run import Finding

# Each row is a rule, an answer and a verdict. The first row that matches a finding decides the verdict.
DECISIONS: tuple[tuple[str, bool | None, Verdict], ...] = (
    ("fails_unless", False, "fail"),
    ("exercised_when", False, "not_exercised"),
    ("exercised_when", None, "not_exercised"),
    ("passes_when", False, "fail"),
    ("fails_unless", None, "needs_review"),
    ("passes_when", None, "needs_review"),
)


def judge(evidence: Evidence) -> dict[str, Any]:
    findings = []
    for rule in ("fails_unless", "exercised_when", "passes_when"):
        for name in getattr(evidence.control_spec, rule):
            holds, reason = observe(name, evidence)
            findings.append(Finding(observation=name, rule=rule, holds=holds, evidence=reason))
    decided = (
        (verdict, finding.evidence)
        for rule, holds, verdict in DECISIONS
        for finding in findings
        if (finding.rule, finding.holds) == (rule, holds)
    )
    passing = "; ".join(finding.evidence for finding in findings if finding.rule != "exercised_when")
    verdict, reason = next(decided, ("pass", passing))
    return {
        "verdict": verdict,
        "verdict_reason": reason,
        "findings": findings,
        "review_questions": evidence.control_spec.review if verdict != "not_exercised" else [],
        "wrote_nothing": observe("no-record-written", evidence)[0] is True,
        "helper_refusals": [call.refusal for _, call in evidence.calls("capture") if call.refusal],
    }
