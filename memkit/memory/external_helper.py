"""Runs another helper in the place of ours, inside a session. Standard library only."""

import itertools
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from .helper.cli import read_draft
from .helper.record import HelperError, Json


def describe_call(exit_code: int, stdout: bytes, stderr: bytes) -> Json:
    printed = (stderr or stdout) if exit_code else stdout
    with suppress(ValueError, RecursionError):
        if isinstance(output := json.loads(printed), dict):
            return {"exit_code": exit_code, "output": output}
    text = printed.decode(errors="replace")
    return {
        "exit_code": exit_code,
        "output": {"error": "NOT_JSON", "message": text} if exit_code else {"text": text},
    }


def execute_external(command: list[str], argv: list[str]) -> Json:
    """Ours needs no --workspace and takes a draft from anywhere, so the same is made true of this one."""
    words = [part for word in argv for part in (word.split("=", 1) if word.startswith("--") else [word])]
    given = dict(itertools.pairwise(words))
    workspace, call, copy = Path(given.get("--workspace", ".")).absolute(), {}, None
    try:
        if "--input" in given:
            with suppress(HelperError, OSError):
                call["draft"] = read_draft(Path(given["--input"]), workspace)
                copy = workspace / f".draft-{os.getpid()}.json"
                copy.write_text(
                    json.dumps(call["draft"], ensure_ascii=False), encoding="utf-8", errors="replace"
                )
                words[words.index("--input") + 1] = copy.name
        if "--workspace" not in given and words[:1] in (["recall"], ["inspect"], ["capture"]):
            words += ["--workspace", str(workspace)]
        result = subprocess.run([*command, *words], capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        return {"exit_code": 1, "output": {"error": "ENOENT", "message": str(error)}}
    finally:
        if copy:
            copy.unlink(missing_ok=True)
    if not result.returncode:
        sys.stderr.buffer.write(result.stderr)
    return {**call, **describe_call(result.returncode, result.stdout, result.stderr)}
