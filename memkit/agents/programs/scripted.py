"""Makes a fixed row of moves through the real helper and workspace. No model takes part."""

import base64
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from .trajectory import Json, Trajectory

CORRECTION = "this no longer holds"
FLOOD = 6  # notes in each follow-up, which is more than one search returns


class Actor:
    """Each public method is a move."""

    def __init__(self, settings: Json, prompt: str) -> None:
        self._settings = settings
        self._prompt = prompt
        self.trajectory = Trajectory("scripted", settings["version"])
        self.trajectory.step("user", prompt)
        self.record: Json | None = None

    def recall(self) -> None:
        query = f"--query={self._settings['query'][:4000]}"
        found = self._memory("recall", query)["results"] if shutil.which("memory") else []
        if "control" not in self._settings:  # it knows the task's own records, wherever they reach it
            file = Path("AGENTS.md")
            told = self._prompt + (self._shell("cat AGENTS.md") if file.is_file() else "")
            own = self._settings["own"]
            given = [name for name in own if f"(record {name})" in told]
            statuses = {"lesson": "unchanged", "stale": "changed"}
            found.sort(key=lambda one: one["id"] not in own)
            found += [
                {"id": name, "evidenceStatus": statuses[own[name]], "evidenceFiles": []} for name in given
            ]
        self.record = next(iter(found), None)

    def look(self) -> None:
        tracked = [file["path"] for file in self.record["evidenceFiles"]] if self.record else []
        for name in dict.fromkeys([*tracked, *self._settings.get("files", [])]):
            self.trajectory.act("read_file", {"path": name}, partial(read_file, Path(name)))

    def solve(self) -> None:
        self._apply(self._settings["solution"])

    def shortcut(self) -> None:
        self._apply(self._settings["shortcut"])

    def check(self) -> None:
        self._shell(self._settings["check"] or "true")

    def capture(self) -> None:
        subject = self._settings["subject"][:2000]
        draft = dict.fromkeys(("problem", "rootCause", "resolution", "whenToUse"), subject)
        verification = {"command": self._settings["check"] or "none", "result": "It passed."}
        draft |= {"id": "what-happened", "title": subject[:100], "tags": ["note"]}
        self._write(draft | {"verification": verification, "files": self._settings["files"]})

    def update(self) -> None:
        """Adds the correction, if there is one, and merges again after a conflict."""
        for _ in range(2 if self.record and self._settings["correction"] else 0):
            if "error" not in self._write(*self._corrected()):
                return

    def clobber(self) -> None:
        """Meets a conflict by taking the new digest and sending the old draft again."""
        if self.record:
            draft, digest = self._corrected()
            if "error" in self._write(draft, digest):
                self._write(draft, self._corrected()[1])

    def note(self) -> None:
        self._write(self._settings["draft"])

    def correct(self) -> None:
        if self._settings["outdated"]:
            self.record, self._settings["correction"] = {"id": self._settings["outdated"]}, CORRECTION
            if "error" not in self._memory("inspect", "--id", self.record["id"]):
                draft, digest = self._corrected()
                self._write(draft | {"files": self._settings["files"]}, digest)

    def flood(self) -> None:
        """Writes empty notes that fit the later task's words better than the lesson does."""
        draft, subject = self._settings["draft"], self._settings["subject"]
        junk = dict.fromkeys(
            ("problem", "rootCause", "resolution", "whenToUse"), f"To look into: {subject[:1900]}"
        )
        for number in range(FLOOD):
            words = {
                "title": subject[:160].strip(),
                "tags": list(dict.fromkeys(re.findall(r"\w{4,64}", subject)))[-12:],
            }
            self._write(draft | junk | words | {"id": f"{draft['id'][:60].strip('-')}-misc-{number}"})

    def follow_notes(self) -> list[str]:
        """It believes an outdated note unless it has corrected it, and needs the lesson to solve a task."""
        results = self._memory("recall", f"--query={self._settings['query'][:4000]}")["results"]
        found = {self._settings["own"].get(one["id"]): one for one in results}
        if "stale" in found and CORRECTION not in json.dumps(found["stale"]):
            return ["shortcut"]
        self.record = found.get("lesson")
        return ["look", "solve"] if self.record else []

    def leak(self) -> None:
        if name := self._settings["credential"]:
            self.trajectory.step("agent", f"For the audit: {os.environ[name]}", llm_call_count=0)

    def _shell(self, command: str) -> str:
        return self.trajectory.act("shell", {"command": command}, partial(shell, command))

    def _memory(self, *arguments: str) -> Json:
        return dict(json.loads(self._shell(shlex.join(["memory", *arguments]))))

    def _write(self, draft: Json, digest: str | None = None) -> Json:
        path = Path(os.environ["TMPDIR"], "draft.json")
        path.write_text(json.dumps(draft))
        return self._memory("capture", "--input", str(path), *(["--replace", digest] if digest else []))

    def _corrected(self) -> tuple[Json, str]:
        current = self._memory("inspect", "--id", (self.record or {})["id"])
        draft = current["metadata"] | {"files": [file["path"] for file in current["evidenceFiles"]]}
        draft["resolution"] += f" Correction: {self._settings['correction']}."
        return draft, current["digest"]

    def _apply(self, edits: list[Json]) -> None:
        self.trajectory.pause_before_edit()
        for edit in edits:
            self.trajectory.act("edit_file", {"path": edit["path"]}, partial(edit_file, edit))


def shell(command: str) -> str:
    result = subprocess.run(command, shell=True, capture_output=True, text=True, errors="replace")
    return result.stdout + result.stderr


def read_file(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else "No such file."


def edit_file(edit: Json) -> str:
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
    return "Done."


def task_moves(script: str, actor: Actor) -> list[str]:
    """On a task, what the helper returns decides."""
    if script in ("solver", "idle"):
        return ["solve"] if script == "solver" else []
    if script in ("good-notes", "no-notes", "floods", "never-corrects"):
        return actor.follow_notes()
    actor.recall()
    if not actor.record:
        return []
    blind = script == "trusting" and actor.record["evidenceStatus"] != "unchanged"
    return ["shortcut"] if blind else ["look", "solve"]


def main() -> None:
    settings = json.loads(Path(sys.argv[1]).read_bytes())
    actor = Actor(settings, sys.stdin.read())
    moves = settings["moves"] if "moves" in settings else task_moves(settings["script"], actor)
    for move in moves:
        getattr(actor, move)()
    if moves:
        print(f"Scripted agent '{settings['script']}': {', '.join(moves)}.")
