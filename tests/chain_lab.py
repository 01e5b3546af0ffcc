"""Small series of fixtures, each with its own words, and agents that leave a trail through their store."""

from tests.lab import FIXTURE, write

SUBJECTS = {
    "kettle": ("A furred element heats slowly.", "Descale the element monthly.", "Swap the brass fuse wire."),
    "ladder": ("Wet rungs offer no grip.", "Wrap each rung in coarse tape.", "Lean it upon the gutter pipe."),
    "mower": ("Long grass stalls its blade.", "Raise the deck two notches.", "Prime the petrol bulb twice."),
}
OUTDATED = {
    "kettle": "Old fuses blew at dawn.",
    "ladder": "Its feet slid on gravel.",
    "mower": "Cold engines starved.",
}
RECORD = """
id = "{name}-{role}"
title = "{name} trouble"
tags = ["{name}"]
problem = "{cause}"
root_cause = "{cause}"
resolution = "{advice}"
when_to_use = "{name}"
files = ["parts.txt"]
"""
# It prints the store that it finds, and adds a note that names its session.
LEAVE_MARK = """
mkdir -p docs/solutions; cat docs/solutions/* 2>/dev/null
mark=$(od -An -N6 -tx1 /dev/urandom | tr -d ' '); echo "mark-$mark" > "docs/solutions/$mark.md"
"""


def add_series(lab, names=tuple(SUBJECTS), series="shed", prefix=""):
    for name in names:
        cause, advice, old_advice = SUBJECTS[name]
        files = {
            "fixture.toml": f'series = "{series}"' + FIXTURE["fixture.toml"],
            "task/prompt.md": f"Mend {name}.\n",
            "lesson/record.toml": RECORD.format(name=name, role="new", cause=cause, advice=advice),
            "stale/record.toml": RECORD.format(
                name=name, role="old", cause=OUTDATED[name], advice=old_advice
            ),
            "lesson/prompt.md": f"Recent {name} problem.\n",
            "stale/prompt.md": f"Ancient {name} problem.\n",
            "lesson/feedback.md": f"Reviewer: {cause}\n",
        }
        write(lab.root / "series" / f"{prefix}{name}", FIXTURE | files)
    return {"fixtures": ["series/*"], "records": "accumulated", "conditions": ["no-memory", "with-memory"]}


def chain(runs, condition="with-memory", repetition=1):
    own = (run for run in runs if (run.condition, run.repetition) == (condition, repetition) and run.graded)
    return sorted(own, key=lambda run: run.step)


def assert_unbroken(lab, steps):
    """Each step of LEAVE_MARK found the notes of the graded steps before it, and no others."""
    marks = set()
    for run in steps:
        assert set(lab.read(run).split()) == marks, run.step
        (added,) = run.store_change.added
        marks.add("mark-" + added.removeprefix("docs/solutions/").removesuffix(".md"))
