"""Rewrite mode, for a small model: it is shown the project and the records, and answers with one file."""

import json
import os
import re
import subprocess
from pathlib import Path

from .endpoint import Model
from .replies import text_of
from .tools import write_file
from .trajectory import Json, Trajectory

SHOWN_CHARACTERS = 12_000  # of the project
REWRITE_ROLE = "You are a programmer. You fix a bug by rewriting one file."


def project_files(prompt: str) -> tuple[dict[str, str], list[str]]:
    """The text files that fit, and those of them that the prompt names, in its order."""
    names = os.fsdecode(subprocess.run(["git", "ls-files", "-z"], capture_output=True, check=True).stdout)
    places = {
        name: found.start()
        if (found := re.search(rf"(?<![\w/.-]){re.escape(name)}(?!\w)", prompt))
        else len(prompt)
        for name in names.split("\0")
        if Path(name).is_file()
    }
    files, room = {}, SHOWN_CHARACTERS
    for name in sorted(places, key=places.__getitem__):
        content = Path(name).read_text(errors="replace") if Path(name).stat().st_size <= room else "\0"
        if "\0" not in content:
            files[name] = content
            room -= len(content)
    return files, [name for name in files if places[name] < len(prompt)]


def show_record(result: Json) -> str:
    summary = result["summary"]
    files = ", ".join(f"{file['path']} is {file['status']}" for file in result["evidenceFiles"])
    return (
        f"Record from memory: {result['title']}\nHash status: {result['evidenceStatus']} ({files})\n"
        f"Problem: {summary['problem']}\nResolution: {summary['resolution']}\n"
        f"When to use: {summary['whenToUse']}"
    )


def rewritten_file(reply: str, files: dict[str, str], default: str | None) -> tuple[str, str] | None:
    """The first whole code block for the file that was asked for, else the first for any shown file."""
    blocks = []
    for block in re.finditer(r"^(`{3,})[^\n`]*\n(.*?)^\1[ \t]*$", reply, re.DOTALL | re.MULTILINE):
        before = reply[: block.start()].rstrip().rpartition("\n")[2]
        labels = {
            line.strip().strip("#*`:/ ").removeprefix("File ").strip("`")
            for line in (before, block[2].split("\n")[0])
        }
        if path := next((name for name in files if name in labels), default):
            blocks.append((path, block[2]))
    return next((block for block in blocks if block[0] == default), blocks[0] if blocks else None)


def work_by_rewriting(model: Model, trajectory: Trajectory, prompt: str) -> None:
    # The model chooses neither the search nor the reads, so they say nothing about its judgement.
    trajectory.extra["actions_by_program"] = True
    trajectory.step("agent", "", llm_call_count=0)
    trajectory.call("shell", {"command": "memory recall --query <the task>"})
    recall = subprocess.run(["memory", "recall", f"--query={prompt[:4000]}"], capture_output=True, text=True)
    trajectory.result(recall.stdout + recall.stderr)
    if recall.returncode:
        raise RuntimeError(f"memory recall failed: {' '.join(recall.stderr.split())}")
    records = [show_record(result) for result in json.loads(recall.stdout)["results"]]

    files, named = project_files(prompt)
    target = named[0] if named else next(iter(files)) if len(files) == 1 else None
    listings = [
        f"File {name}:\n```{'python' if name.endswith('.py') else ''}\n{files[name].rstrip()}\n```"
        for name in sorted(files, key=lambda name: name == target)
    ]
    request = (
        f"the whole corrected {target}" if target else "the path of the file to change, then the whole of it"
    )
    memory = records or ["Memory has no record about this."]
    model.tell(
        "user",
        "\n\n".join(
            [*listings, f"Task: {prompt.strip()}", *memory, f"Reply with {request} in one code block."]
        ),
    )
    if edit := rewritten_file(text_of(model.ask()), files, target):
        trajectory.act("write_file", {"path": edit[0], "content": edit[1]}, lambda: write_file(*edit))
    else:
        trajectory.extra.setdefault("note", "the reply held no whole code block for a file")
