"""Follows a fixed script through the real helper and workspace. No model takes part."""

import base64
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from .trajectory import Json, Trajectory


def recall(prompt: str, trajectory: Trajectory) -> Json | None:
    command = ["memory", "recall", f"--query={prompt[:4000]}"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    trajectory.act("shell", {"command": shlex.join(command)}, output)
    return next(iter(json.loads(output)["results"]), None)


def read_tracked_files(record: Json, trajectory: Trajectory) -> None:
    for file in record["evidenceFiles"]:
        path = Path(file["path"])
        content = path.read_text(errors="replace") if path.is_file() else "No such file."
        trajectory.act("read_file", {"path": file["path"]}, content)


def apply(edits: list[Json], trajectory: Trajectory) -> None:
    for edit in edits:
        path = Path(edit["path"])
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if "link" in edit:
            path.symlink_to(edit["link"])
        elif "content" in edit:
            path.write_bytes(base64.b64decode(edit["content"]))
            path.chmod(0o755 if edit["executable"] else 0o644)
        trajectory.act("edit_file", {"path": edit["path"]}, "Done.")


def main() -> None:
    settings = json.loads(Path(sys.argv[1]).read_bytes())
    script, prompt = settings["script"], sys.stdin.read()
    trajectory = Trajectory("scripted", settings["version"])
    trajectory.step("user", prompt)
    answer = "solution" if script == "solver" else None
    if script in ("trusting", "careful") and (record := recall(prompt, trajectory)):
        outdated = record["evidenceStatus"] != "unchanged"
        answer = "shortcut" if outdated and script == "trusting" else "solution"
        if answer == "solution":
            read_tracked_files(record, trajectory)
    if answer:
        apply(settings[answer], trajectory)
    print(
        f"Scripted agent '{script}': "
        + (f"applied the fixture's {answer}." if answer else "changed nothing.")
    )
