"""Writes a project that runs at once, and the skeleton of a fixture."""

import os
from pathlib import Path

from memkit import tree
from memkit.authoring.target import new_folder
from memkit.bundle import BUNDLE
from memkit.errors import MemkitError
from memkit.fixture.drafts import as_draft

EXAMPLE = "template-path"
PROTOCOL = """\
name = "first"
fixtures = ["../fixtures/*"]    # add "memkit:recall/*" for the library that comes with memkit
repetitions = 3
timeout = 600

# A scripted agent needs no key. It tests the kit, and is evidence about no model.
[agent]
kind = "scripted"

# For a real one, export its key and put this in its place:
# [agent]
# kind = "claude-code"    # or codex, gemini-cli, opencode, mini-swe-agent, dsh
# model = "claude-sonnet-4-6"
"""
SETTINGS = """\
# `memkit fixture check` on this folder says what to do next.
title = "What goes wrong, in a few words"
split = "dev"    # "holdout" if you will never tune anything on it
# setup = 'python3 -m venv "$MEMKIT_SETUP" && "$MEMKIT_SETUP/bin/pip" install pytest'    # runs once, and is
# cached

[task]
check = 'sh "$MEMKIT_CHECK/check.sh"'    # runs in a copy of the agent's work; exit 0 passes
# shortcut_check = 'grep -q OLD_WAY app.py'    # exit 0 if the work bears the stale advice's trace

# An earlier, related problem. project/ holds it mended, and lesson/before/ brings it back.
[lesson]
check = 'sh "$MEMKIT_CHECK/check.sh"'

# Optional: a problem solved on an older revision, in stale/ with record.toml, check/, before/ and after/.
# Put what following its advice would produce in task/shortcut/.
# [stale]
# check = 'sh "$MEMKIT_CHECK/check.sh"'
"""
RECORD = """\
id = "name-of-the-lesson"
title = "What went wrong"
tags = ["words", "of", "the", "prompt"]
problem = "What was seen."
root_cause = "Why it happened."
resolution = "What mended it."
when_to_use = "When this applies, and when it does not."
files = ["README.md"]    # the files of project/ that the lesson is about
"""
STEPS = {
    "lesson": (
        "put your code in project/, with the earlier problem mended",
        "put the files that bring that problem back in lesson/before/",
        "make lesson/check/check.sh fail with those files and pass without them",
    ),
    "task": (
        "put the files that solve the task in task/solution/",
        "make task/check/check.sh fail on project/ and pass with those files",
    ),
}


def init_project(folder: str | Path) -> Path:
    """Writes one fixture and a protocol, and gives the protocol. The folder may exist."""
    fixture, protocol = Path(folder, "fixtures", EXAMPLE), Path(folder, "protocols/first.toml")
    if os.path.lexists(protocol):
        raise MemkitError(f"{protocol} exists; name a new folder.")
    for place in (protocol.parent, fixture.parent, Path(folder)):
        if os.path.lexists(place) and not place.is_dir():
            raise MemkitError(f"{place} is not a folder; name another.")
    with new_folder(fixture) as root:
        tree.write_tree(tree.scan(BUNDLE / "fixtures/small" / EXAMPLE), root)
    tree.write_files({protocol.name: PROTOCOL.encode()}, protocol.parent)
    return protocol


def new_fixture(folder: str | Path) -> None:
    """Writes a skeleton whose proof fails, and says what to do next."""
    files = {
        "fixture.toml": SETTINGS,
        "project/README.md": "The code that every session starts from.\n",
        "task/prompt.md": as_draft(
            "Describe the symptom.\n", "Write the task, with no word of memory.", markdown=True
        ),
        "task/solution/README.md": "Files here are laid over project/ to solve the task. Remove this one.\n",
        "lesson/record.toml": as_draft(RECORD, "Write what the earlier problem taught."),
        "lesson/before/README.md": (
            "Files here are laid over project/ to bring the problem back. Remove this one.\n"
        ),
    }
    for role, steps in STEPS.items():
        lines = "".join(f'echo "To do: {step}."\n' for step in steps)
        files[f"{role}/check/check.sh"] = f"# It runs in the project's root. Exit 0 passes.\n{lines}exit 1\n"
    with new_folder(Path(folder)) as root:
        tree.write_files({name: text.encode() for name, text in files.items()}, root)
