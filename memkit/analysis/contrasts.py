"""Says exactly what differs between two conditions."""

from collections.abc import Mapping
from itertools import combinations

from pydantic import BaseModel

from memkit.models.condition import FrozenCondition

ASPECTS = {
    "records": "records",
    "up_front": "records in the prompt",
    "memory": "memory system",
    "skill": "skill text",
    "preamble": "preamble",
    "names_helper": "the prompt names the helper",
}


class Contrast(BaseModel, frozen=True):
    conditions: tuple[str, str]
    differences: list[str]
    whole_system: bool  # more than the records differ, so an effect may have another cause


def contrasts_of(conditions: Mapping[str, FrozenCondition]) -> list[Contrast]:
    found = []
    for pair in combinations(conditions, 2):
        values = {key: [_as_text(getattr(conditions[name], key)) for name in pair] for key in ASPECTS}
        differing = {key: sides for key, sides in values.items() if sides[0] != sides[1]}
        differences = [f"{ASPECTS[key]}: {first} vs. {second}" for key, (first, second) in differing.items()]
        found.append(
            Contrast(
                conditions=pair, differences=differences, whole_system=bool(differing.keys() - {"records"})
            )
        )
    return found


def _as_text(value: list[str] | bool | str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (" + ".join(sorted(value)) if isinstance(value, list) else value) or "none"
