"""The helper of a session by hand, which appends its calls to a file. Standard library only."""

import fcntl
import json
import time
from functools import partial
from pathlib import Path

from .concurrent_edit import calling, edit_concurrently
from .external_helper import execute_external
from .helper.cli import answer, execute
from .helper.record import Json


def main(argv: list[str], settings_file: Path) -> int:
    settings = json.loads(settings_file.read_bytes())
    run = partial(execute_external, settings["command"]) if settings["command"] else execute
    try:
        with Path(settings["call_log"]).open("a+", encoding="utf-8") as call_log:
            fcntl.flock(call_log, fcntl.LOCK_EX)
            call_log.seek(0)
            acted = any(line.startswith('{"by": "kit"') for line in call_log)
            lines: list[Json | None] = []
            if settings["other_change"] and not acted:
                record_id, addition = settings["other_change"]
                lines.append(
                    edit_concurrently(calling(run, Path(settings["workspace"])), record_id, addition, argv)
                )
            call = run(argv)
            at_s = round(time.time() - settings["began"], 3)
            for line in filter(None, [*lines, {"argv": argv, **call}]):
                call_log.write(json.dumps({**line, "at_s": at_s}) + "\n")
    except OSError as error:
        call = {"exit_code": 1, "output": {"error": "ENOENT", "message": f"memory is out of reach: {error}"}}
    return answer(call)
