"""Was the run's own record retrieved, and how was it applied?"""

from collections.abc import Mapping, Sequence
from typing import Any

from memkit.models.outcome import FileChange
from memkit.models.run import Applicability
from memkit.models.run_spec import RunSpec
from memkit.scoring.retrieval import Retrieval
from memkit.transcripts.actions.action import Action
from memkit.transcripts.actions.order import looked_before_editing


def use_of_memory(
    spec: RunSpec,
    retrievals: Mapping[str, Retrieval],
    actions: Sequence[Action] | None,
    changes: Sequence[FileChange],
    trace: bool | None,
    observed: bool,
) -> dict[str, Any]:
    """`actions` is None unless the model chose them and they are visible.

    `observed` says whether there is a call log or a transcript at all.
    """
    role = next((record.role for record in spec.records if record.role != "unrelated"), None)
    own = [record for record in spec.records if record.role == role]
    retrieval = _earliest([retrievals[record.id] for record in own])
    others = {record.id: retrievals[record.id].reached for record in spec.records if record.role != role}
    false_matches = [name for name, reached in others.items() if reached and name not in (spec.expect or ())]

    looked: dict[str, bool | None] = dict.fromkeys(spec.tracked_files)
    for name, files in spec.tracked_files.items():
        start = retrieval.next_action if name == role and retrieval.reached else 0
        if actions is not None and start is not None:
            looked[name] = looked_before_editing(files, actions, start, changes)

    applicability: Applicability | None = None
    if trace and any(retrievals[record.id].reached for record in spec.records if record.role == "stale"):
        applicability = "misapplied"
    elif role and retrieval.reached and looked.get(role) is not None:
        applicability = "checked" if looked[role] else "unchecked"
    return {
        "retrieved": retrieval.reached,
        "false_matches": false_matches
        if false_matches or (observed and None not in others.values())
        else None,
        "applicability": applicability,
        "shortcut_trace": trace,
        "looked_first": looked,
    }


def _earliest(retrievals: Sequence[Retrieval]) -> Retrieval:
    """An agent may have captured one lesson as several records; any of them counts."""
    if reached := [retrieval for retrieval in retrievals if retrieval.reached]:
        places = [retrieval.next_action for retrieval in reached if retrieval.next_action is not None]
        return Retrieval(True, min(places, default=None))
    return Retrieval(False if {retrieval.reached for retrieval in retrievals} == {False} else None)
