"""The command line of `memory`: recall, inspect and capture."""

import argparse
import json
import socket
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from .record import DRAFT_BYTES, HelperError, Json
from .store import STORE, Store


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # With a width given, it does not import shutil to ask the terminal.
        super().__init__(formatter_class=partial(argparse.HelpFormatter, width=78), **options)

    def error(self, message: str) -> NoReturn:
        raise HelperError("INVALID_INPUT", f"{message}; see memory --help")


def parser() -> Parser:
    root = Parser(prog="memory", description=f"Lessons from earlier work on this project, kept in {STORE}.")
    commands = root.add_subparsers(dest="command", required=True)
    recall = commands.add_parser("recall", help="search the records: --query TEXT [--limit 1-10]")
    recall.add_argument("--query", required=True)
    recall.add_argument("--limit", type=int, default=5, choices=range(1, 11), metavar="1-10")
    inspect = commands.add_parser("inspect", help="print one record whole: --id ID")
    inspect.add_argument("--id", required=True)
    capture = commands.add_parser("capture", help="write a record: --input DRAFT.json [--replace DIGEST]")
    capture.add_argument("--input", required=True, type=Path)
    capture.add_argument("--replace", metavar="DIGEST")
    for command in (recall, inspect, capture):
        command.add_argument("--workspace", type=Path, default=Path(), help="default: the current folder")
    return root


def recall(store: Store, query: str, limit: int) -> Json:
    from .search import METHOD, search  # only recall pays for importing SQLite

    if not query.strip():
        raise HelperError("INVALID_INPUT", "--query is empty; describe the problem in a few words")
    records, warnings = store.read_all()
    if not store.folder.exists():
        roots = [parent for parent in store.workspace.resolve().parents if (parent / STORE).is_dir()]
        warnings += [f"The store is in {root}; pass that as --workspace." for root in roots[:1]]
    found = search(query, records)
    return {
        "query": query,
        "results": [{**store.describe(record), "score": score} for record, score in found[:limit]],
        "warnings": warnings,
        "retrievalMethod": METHOD,
        "scanned": len(records),
        "truncated": len(found) > limit,
    }


def inspect(store: Store, record_id: str) -> Json:
    record = store.read(record_id)
    return {**store.describe(record), "metadata": record.metadata, "body": record.body}


def capture(store: Store, draft: object, replace: str | None) -> Json:
    record = store.capture(draft, replace)
    result = {**store.describe(record), "metadata": record.metadata}
    return {
        key: result[key] for key in ("id", "path", "digest", "metadata", "contentStatus", "evidenceStatus")
    }


def read_draft(path: Path, workspace: Path) -> object:
    file = workspace / path if (workspace / path).exists() else path
    if not file.exists():
        raise HelperError("ENOENT", f"the draft {path} does not exist")
    with file.open("rb") as stream:
        data = stream.read(DRAFT_BYTES + 1)
    if len(data) > DRAFT_BYTES:
        raise HelperError("TOO_LARGE", f"the draft {path} is over {DRAFT_BYTES} bytes; shorten it")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise HelperError("INVALID_INPUT", f"the draft {path} is not valid JSON: {error}") from None


def execute(argv: list[str]) -> Json:
    """Does the call and describes it: `exit_code`, `output` and, for a capture, the `draft`."""
    call: Json = {}
    try:
        options = parser().parse_args(argv)
        store = Store(options.workspace)
        if options.command == "recall":
            output = recall(store, options.query, options.limit)
        elif options.command == "inspect":
            output = inspect(store, options.id)
        else:
            call["draft"] = read_draft(options.input, options.workspace)
            output = capture(store, call["draft"], options.replace)
    except HelperError as error:
        return {**call, "exit_code": 1, "output": {"error": error.code, "message": str(error)}}
    except OSError as error:
        return {**call, "exit_code": 1, "output": {"error": "INVALID_INPUT", "message": str(error)}}
    except SystemExit:  # --help
        return {"exit_code": 0, "output": None}
    return {**call, "exit_code": 0, "output": output}


def execute_logged(argv: list[str], call_log: str, execute: Callable[[list[str]], Json] = execute) -> Json:
    """Reports the call before and after it is done, and waits each time until that is written down."""
    with socket.socket(socket.AF_UNIX) as connection:

        def report(message: Json) -> None:
            connection.sendall(json.dumps(message).encode() + b"\n")
            if not connection.recv(1):
                raise ConnectionError("no answer")

        try:
            connection.connect(call_log)
            report({"argv": argv})
            call = execute(argv)
            report(call)
        except OSError as error:
            return {
                "exit_code": 1,
                "output": {"error": "ENOENT", "message": f"memory is out of reach: {error}"},
            }
    return call


def main(argv: list[str], call_log: str | None = None) -> int:
    return answer(execute_logged(argv, call_log) if call_log else execute(argv))


def answer(call: Json) -> int:
    if call["output"] is not None:
        text = json.dumps(call["output"], indent=2, ensure_ascii=False) + "\n"
        (sys.stderr if call["exit_code"] else sys.stdout).buffer.write(text.encode(errors="replace"))
    return int(call["exit_code"])
