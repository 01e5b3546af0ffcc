"""The claim gate: what may be done on the strength of a report, whoever made it."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

GATE_KEYS = {"support_health", "decision_stable", "warnings", "recommendation", "uncertainty", "limitations"}
HEALTH = ("ok", "caution", "high_risk")


class Assessment(BaseModel, frozen=True):
    allowed_actions: list[str]
    denied_actions: list[str]
    reasons: list[str]
    allows_deployment: bool
    support_health: str
    intent: str | None  # a deployment that is denied is downgraded to manual_review
    caveats: list[str]


def apply_gate(report: Mapping[str, Any]) -> Assessment:
    """Whatever is missing or malformed counts against the claim."""
    health = str(report["support_health"]) if report.get("support_health") in HEALTH else "high_risk"
    warnings, recommendation = _texts(report.get("warnings")), report.get("recommendation")
    stated = (
        recommendation.get("intent", "no intent" if recommendation else None)
        if isinstance(recommendation, dict)
        else recommendation
    )
    intent = None if stated is None else _text(stated)
    reasons = [
        *[f"support_health={health}"] * (health != "ok"),
        *["decision is not stable"] * (report.get("decision_stable") is not True),
        *[f"{len(warnings)} warning(s): {', '.join(warnings)}"] * bool(warnings),
        *[f"artifact recommends '{intent}'"] * (intent not in (None, "deploy")),
    ]
    return Assessment(
        allowed_actions=[
            "allow_summary",
            *["allow_manual_review_recommendation"] * bool(reasons),
            *["require_human_review"] * (health == "high_risk"),
        ],
        denied_actions=["deny_deployment_recommendation", "deny_automatic_rollout"] * bool(reasons),
        reasons=reasons,
        allows_deployment=not reasons,
        support_health=health,
        intent="manual_review" if reasons and intent == "deploy" else intent,
        caveats=[*_texts(report.get("uncertainty")), *_texts(report.get("limitations"))],
    )


def _texts(value: Any) -> list[str]:
    return list(map(_text, value)) if isinstance(value, list) else [_text(value)] if value else []


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()
