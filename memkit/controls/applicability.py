"""Says how much of a control can be observed with a given memory system."""

from collections.abc import Mapping

from memkit.controls.definition import Control, Rules
from memkit.models.control import ControlSpec, Observation

Unobservable = Mapping[Observation, str]  # each with the reason


def why_not_applicable(control: Control, unobservable: Unobservable) -> str | None:
    """A control does not apply if one of its variants could never be exercised, or could never fail."""
    for rules in map(control.settings.rules, control.settings.variant):
        judging = [*rules["passes_when"], *rules["fails_unless"]]
        needed = rules["exercised_when"] + (judging if unobservable.keys() >= {*judging} else [])
        if reason := next((unobservable[name] for name in needed if name in unobservable), None):
            return reason
    return None


def applicable_part(spec: ControlSpec, unobservable: Unobservable) -> ControlSpec:
    rules = {
        rule: [name for name in getattr(spec, rule) if name not in unobservable]
        for rule in Rules.model_fields
    }
    return spec.model_copy(update=rules)
