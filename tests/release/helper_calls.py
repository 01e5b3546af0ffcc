"""One conversation with the `memory` command, on a store that the release wrote."""

import json
import subprocess
import sys

from tests.lab import write
from tests.release.recorded import masked

DRAFT = {
    "id": "belt",
    "title": "The widget's belt slips",
    "tags": ["widget", "belt"],
    "problem": "The belt slipped under load.",
    "rootCause": "It had stretched.",
    "resolution": "Tighten the idler.",
    "whenToUse": "Any belt that slips.",
    "verification": {"command": "make test", "result": "passed"},
    "files": ["app.txt", "parts.txt"],
}


def converse(workspace):
    answers = {}

    def call(name, *arguments, timeless=True):
        command = [sys.executable, "-m", "memkit.memory.helper", *arguments, "--workspace", workspace]
        done = subprocess.run(command, capture_output=True, check=False)
        output = json.loads(done.stderr if done.returncode else done.stdout)
        varying = {"message", "warnings", *(() if timeless else ("createdAt", "updatedAt", "digest"))}
        answers[name] = {"exit": done.returncode, "output": masked(output, varying)}
        return output

    def capture(name, *options, **changes):
        write(workspace, {"draft.json": json.dumps(DRAFT | changes)})
        return call(name, "capture", "--input", "draft.json", *options, timeless=False)

    call("recall", "recall", "--query", "widgets jamming")
    call("recall one", "recall", "--query", "widget latch", "--limit", "1")
    call("recall nothing", "recall", "--query", "invoice rounding")
    stored = call("inspect", "inspect", "--id", "gearbox")
    capture("replace a stored record", "--replace", stored["digest"], id="gearbox")
    first = capture("capture")
    capture("replace", "--replace", first["digest"], resolution="Fit a new belt.")

    capture("taken id")
    capture("old digest", "--replace", first["digest"])
    capture("bad id", id="Not Kebab")
    capture("path outside", id="other", files=["../app.txt"])
    capture("no tags", id="other", tags=[])
    capture("too large", id="other", problem="x" * 40_000)
    call("unknown id", "inspect", "--id", "absent")
    call("bad limit", "recall", "--query", "widget", "--limit", "11")

    (workspace / "app.txt").unlink()
    write(workspace, {"docs/solutions/broken.md": "no front matter\n"})
    call("malformed", "inspect", "--id", "broken")
    call("recall with a file missing", "recall", "--query", "belt slips", timeless=False)
    return answers
