"""The claim gate: decides whether a report, from memkit or another tool, can justify deployment."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, Field

from memkit.errors import MemkitError
from memkit.words import plural

GATE_KEYS = {
    "support_health",
    "high_risks",
    "decision_stable",
    "warnings",
    "recommendation",
    "uncertainty",
    "limitations",
}
HEALTH = ("ok", "caution", "high_risk")
INTENT_EXPLANATIONS = {
    "collect_more_data": "Not enough evidence yet: the report recommends collecting more data.",
    "do_not_deploy": "The report recommends against deployment.",
    "no intent": "The report's recommendation has no 'intent', so it does not recommend deployment.",
}


class Outcome(BaseModel, frozen=True):
    """The gate's decision on one of several conditions."""

    condition: str
    allows_deployment: bool
    explanations: list[str]
    warnings: list[str]
    figures: list[str]  # its pass rate and its effort against the baseline's


class Assessment(BaseModel, frozen=True):
    allowed_actions: list[str]
    denied_actions: list[str]
    reasons: list[str]  # programs match on these, so their wording must not change
    explanations: list[str] = Field(default_factory=list)  # a plain sentence for each reason, in order
    allows_deployment: bool
    support_health: str
    intent: str | None  # manual_review if the report recommends deploy and the gate denies it
    caveats: list[str]
    warnings: list[str] = Field(default_factory=list)
    condition: str | None = None  # the one that the keys above are about, if the report names it
    conditions: list[Outcome] = Field(default_factory=list)  # each that somebody might deploy, best first


def apply_gate(report: Mapping[str, Any], condition: str | None = None) -> Assessment:
    """Decides on the report's primary comparison, unless `condition` names another."""
    listed = report.get("decisions")
    decisions = {
        # The report's own keys stand for the primary comparison, also if they have been edited.
        _text(one["condition"]): {**one, **{key: report.get(key) for key in GATE_KEYS}}
        if one.get("primary")
        else {**one, "limitations": report.get("limitations")}
        for one in (listed if isinstance(listed, list) else ())
        if isinstance(one, dict) and "condition" in one and "support_health" in one
    }
    if condition is not None and condition not in decisions:
        fix = f"Name one of {', '.join(decisions)}" if decisions else "Leave out --condition"
        raise MemkitError(f"The report does not compare '{condition}' with a baseline. {fix}.")
    outcomes = []
    for name, one in decisions.items():
        if one.get("candidate"):
            decided = _decide(one).model_dump(include=set(Outcome.model_fields))
            outcomes.append(Outcome(**decided | {"condition": name, "figures": _texts(one.get("figures"))}))
    primary = next((name for name, one in decisions.items() if one.get("primary")), None)
    chosen = _decide(report if condition is None else decisions[condition])
    return chosen.model_copy(update={"condition": condition or primary, "conditions": outcomes})


def _decide(report: Mapping[str, Any]) -> Assessment:
    """A value that is missing or malformed counts against deployment."""
    health = str(report["support_health"]) if report.get("support_health") in HEALTH else "high_risk"
    warnings, recommendation = _texts(report.get("warnings")), report.get("recommendation")
    stated = (
        recommendation.get("intent", "no intent" if recommendation else None)
        if isinstance(recommendation, dict)
        else recommendation
    )
    intent = None if stated is None else _text(stated)
    unmet = dict(_unmet_demands(report, health, warnings, intent))
    reasons = list(unmet)
    allowed, denied = ["allow_summary"], []
    if reasons:
        allowed.append("allow_manual_review_recommendation")
        denied = ["deny_deployment_recommendation", "deny_automatic_rollout"]
    if health == "high_risk":
        allowed.append("require_human_review")
    return Assessment(
        allowed_actions=allowed,
        denied_actions=denied,
        reasons=reasons,
        explanations=list(unmet.values()),
        warnings=warnings,
        allows_deployment=not reasons,
        support_health=health,
        intent="manual_review" if reasons and intent == "deploy" else intent,
        caveats=[*_texts(report.get("uncertainty")), *_texts(report.get("limitations"))],
    )


def _unmet_demands(
    report: Mapping[str, Any], health: str, warnings: list[str], intent: str | None
) -> Iterator[tuple[str, str]]:
    """The reason and the explanation for each of the gate's demands that the report does not meet."""
    if health != "ok":
        yield f"support_health={health}", _explain_health(report)
    if report.get("decision_stable") is not True:
        yield (
            "decision is not stable",
            "The report does not show a stable verdict, one that would survive small changes to the data "
            "such as leaving out one task.",
        )
    if warnings:
        yield (
            f"{len(warnings)} warning(s): {', '.join(warnings)}",
            f"The report has {plural(len(warnings), 'warning')}, and any warning blocks deployment.",
        )
    if intent is not None and intent != "deploy":
        yield f"artifact recommends '{intent}'", _explain_intent(report["recommendation"], intent)


def _explain_health(report: Mapping[str, Any]) -> str:
    if report.get("support_health") not in HEALTH:
        return (
            "The report's 'support_health' is missing or is not ok, caution or high_risk, so its evidence "
            "counts as high risk."
        )
    if report["support_health"] == "caution":
        return "The report rates its own evidence as 'caution', and deployment needs 'ok'."
    if risks := _texts(report.get("high_risks")):
        return f"The evidence cannot support a claim (high risk): {'; '.join(risks)}."
    return "The report rates its own evidence as high risk, so it cannot support a claim."


def _explain_intent(recommendation: Any, intent: str) -> str:
    if isinstance(recommendation, dict) and recommendation.get("explanation"):
        return _text(recommendation["explanation"])
    return INTENT_EXPLANATIONS.get(intent, f"The report recommends '{intent}' instead of deployment.")


def _texts(value: Any) -> list[str]:
    return list(map(_text, value)) if isinstance(value, list) else [_text(value)] if value else []


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()
