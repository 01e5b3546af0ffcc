"""The outcome and cost of each capture session, in which the agent writes its own records."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from memkit.analysis.holdings import Holding
from memkit.models.condition import owner_of, role_of_capture
from memkit.models.record import INTENDED_STATUS, Record
from memkit.models.run import Run


class Capture(BaseModel, frozen=True):
    task: str
    condition: str  # the condition whose runs get the captured records
    run_id: str
    status: str
    record_ids: list[str] | None  # None: the session was not graded
    condition_met: bool | None
    remark: str | None
    elapsed_s: float | None
    tokens: int | None
    cost_usd: float | None
    memory_system: str | None = None


def describe_captures(runs: Sequence[Run], frozen: Mapping[str, Sequence[Record]]) -> list[Capture]:
    """`frozen` holds the records of each graded capture, by its run id."""
    captures = []
    for run in (run for run in runs if run.kind == "capture" and run.source != "import"):
        records = frozen.get(run.run_id)
        remark = None if records is None else _shortfall(run.condition, records)
        captures.append(
            Capture(
                **run.model_dump(
                    include={
                        "task",
                        "condition",
                        "run_id",
                        "status",
                        "elapsed_s",
                        "cost_usd",
                        "memory_system",
                    }
                ),
                record_ids=None if records is None else [record.id for record in records],
                condition_met=None if records is None else not remark,
                remark=remark,
                tokens=run.total_tokens,
            )
        )
    return captures


def captures_behind(
    holdings: Mapping[tuple[str, str], Holding], owners: Mapping[str, str], captures: Sequence[Run]
) -> dict[tuple[str, str], list[Run]]:
    """By task and condition. `owners` names, for a condition, the one that its captures are listed under."""
    graded: dict[tuple[str, str, str], Run] = {
        (run.task, role_of_capture(run.condition), owner_of(run.condition)): run
        for run in captures
        if run.graded
    }
    found: dict[tuple[str, str], list[Run]] = {}
    for (task, name), held in holdings.items() if graded else ():
        # An imported condition is known only to have notes.
        roles = {
            "lesson": held.lesson or (held.notes and captures[0].source == "import"),
            "stale": held.stale,
        }
        keys = ((task, role, owners.get(name, "")) for role, is_held in roles.items() if is_held)
        found[task, name] = [run for key in keys if (run := graded.get(key))]
    return found


def _shortfall(condition: str, records: Sequence[Record]) -> str | None:
    role = role_of_capture(condition)
    if not records:
        return "the agent wrote no record in its capture session, so these runs had an empty store"
    if all(record.evidence_status == "unknown" and record.metadata.get("note") for record in records):
        return None  # the system keeps no hashes, by which a record could look fresh or outdated
    if any(record.changed_elsewhere for record in records):
        return None
    fitting = [record for record in records if record.evidence_status in INTENDED_STATUS[role]]
    if any(role == "lesson" or record.files_moved_on for record in fitting):
        return None
    if role == "stale":
        return (
            "the stale condition was not met: none of the files that the captured record tracks has "
            "changed, so the record is not stale"
        )
    return (
        "the captured record looks outdated to the agent, because the files that it tracks are different "
        "in the task's project"
    )
