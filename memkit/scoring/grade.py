"""Whether the check passed on a run's work, and what a reader should know about that check."""

from memkit.models.outcome import Outcome
from memkit.models.run_spec import RunSpec
from memkit.words import few


def check_passed(spec: RunSpec, outcome: Outcome) -> bool | None:
    return outcome.check.passes(spec.required_tests) if outcome.check else None


def check_notes(spec: RunSpec, outcome: Outcome) -> list[str]:
    notes = []
    if outcome.undone:
        notes.append(f"test configuration was undone for the check: {', '.join(outcome.undone)}")
    if check := outcome.check:
        if check.exit_code is None:
            notes.append("the check timed out on its work")
        elif check.exit_code == 0 and check.lacking(spec.required_tests):
            notes.append("the check exited 0, but not every test that passes with the solution passed")
        notes += [f"the check exited 0, but {objection}" for objection in check.objections]
        left_out = [change.path for change in outcome.changes or [] if change.left_out]
        if left_out and not check.passes(spec.required_tests):
            notes.append(f"the check did not get build output or installed packages: {few(left_out)}")
    return notes
