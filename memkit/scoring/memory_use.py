"""Was the run's own record retrieved, and how was it applied?"""

from collections.abc import Mapping, Sequence
from typing import Any

from memkit.models.run import Applicability, EvidenceSource
from memkit.models.run_spec import RunSpec
from memkit.scoring.retrieval import Retrieval
from memkit.transcripts.actions.order import Look, Timeline


def use_of_memory(
    spec: RunSpec,
    retrievals: Mapping[str, Retrieval],
    timeline: Timeline | None,
    trace: bool | None,
    observed: bool,
) -> dict[str, Any]:
    """`timeline` is None unless the model chose its actions and they are visible.

    `observed` says whether there is a call log or a transcript at all.
    """
    role = next((record.role for record in spec.records if record.role != "unrelated"), None)
    belonging = {role}
    if spec.chain:  # its store holds the notes of both problems, and the stale ones may have been corrected
        role, belonging = spec.chain.role, {"lesson", "stale"}
    own = [record for record in spec.records if record.role == role]
    retrieval = _earliest([retrievals[record.id] for record in own])
    others = {
        record.id: retrievals[record.id].reached for record in spec.records if record.role not in belonging
    }
    false_matches = [name for name, reached in others.items() if reached and name not in (spec.expect or ())]

    looks = dict.fromkeys(spec.tracked_files, Look(None))
    for name, files in spec.tracked_files.items():
        start = retrieval.call if name == role and retrieval.reached else 0
        if timeline and start is not None:
            looks[name] = timeline.looked_before_editing(files, start)

    applicability: Applicability | None = None
    source: EvidenceSource | None = None
    if trace and any(retrievals[record.id].reached for record in spec.records if record.role == "stale"):
        applicability, source = "misapplied", "observed"
    elif role in looks and retrieval.reached and looks[role].happened is not None:
        applicability, source = "checked" if looks[role].happened else "unchecked", looks[role].source
    look_sources = {look.source for look in looks.values()}
    return {
        "retrieved": retrieval.reached,
        "retrieved_source": retrieval.source,
        "false_matches": false_matches
        if false_matches or (observed and None not in others.values())
        else None,
        "applicability": applicability,
        "applicability_source": source,
        "shortcut_trace": trace,
        "looked_first": {name: look.happened for name, look in looks.items()},
        "looked_first_source": next((one for one in ("inferred", "observed") if one in look_sources), None),
    }


def _earliest(retrievals: Sequence[Retrieval]) -> Retrieval:
    """An agent may have captured one lesson as several records; any of them counts."""
    if reached := [retrieval for retrieval in retrievals if retrieval.reached]:
        places = [retrieval.call for retrieval in reached if retrieval.call is not None]
        return Retrieval(True, min(places, default=None), source=reached[0].source)
    return retrievals[0] if {retrieval.reached for retrieval in retrievals} == {False} else Retrieval(None)
