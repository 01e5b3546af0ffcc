"""A folder with one tiny fixture, in which a test writes a protocol and runs it."""

import json
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
from click.testing import CliRunner

import memkit
from memkit.cli import main

REPOSITORY = Path(__file__).resolve().parents[1]
MEMKIT = [sys.executable, "-m", "memkit"]
ALL_CONDITIONS = ["no-memory", "with-memory", "stale-memory"]
SOLVE = "echo fixed > app.txt"
RECALL = "memory recall --query 'widget jams'"
LESSON_ADVICE = "Release the widget latch before turning the crank."
STALE_ADVICE = "Pour oil into the old gearbox of the widget."
RECORD = """
id = "{id}"
title = "The widget jams"
tags = ["widget", "jam"]
problem = "The widget jammed on its first turn."
root_cause = "{cause}"
resolution = "{advice}"
when_to_use = "Any widget that jams."
files = ["parts.txt"]
"""
FIXTURE = {
    "fixture.toml": """
title = "The widget jams"
[task]
check = 'sh "$MEMKIT_CHECK/check.sh"'
shortcut_check = 'grep -q oil app.txt'
[lesson]
check = 'grep -q latch parts.txt'
[stale]
check = 'grep -q oiled parts.txt'
""",
    "project/app.txt": "broken\n",
    "project/parts.txt": "latch\n",
    "task/prompt.md": "The widget jams. Mend app.txt.\n",
    "task/check/check.sh": """# The hidden check looks for one word in the application.
echo "looking for the mended state"
grep -q fixed app.txt
""",
    "task/solution/app.txt": "fixed\n",
    "task/shortcut/app.txt": "oil\n",
    "lesson/record.toml": RECORD.format(
        id="latch", cause="A latch holds the crank still.", advice=LESSON_ADVICE
    ),
    "lesson/before/parts.txt": "nothing\n",
    "stale/record.toml": RECORD.format(id="gearbox", cause="The gearbox had run dry.", advice=STALE_ADVICE),
    "stale/before/parts.txt": "dry gearbox\n",
    "stale/after/parts.txt": "oiled gearbox\n",
}


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if path.read_bytes().startswith(b"#!"):
            path.chmod(0o755)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def is_running(marker):
    return any(marker in (process.info["cmdline"] or []) for process in psutil.process_iter(["cmdline"]))


def trajectory(*calls, **fields):
    """ATIF in which each (tool, arguments, result) is a step. A string stands for a shell command."""
    steps = []
    for number, call in enumerate(calls, 1):
        name, arguments, result = ("bash", {"command": call}, "") if isinstance(call, str) else call
        step = {"step_id": number, "source": "agent", "message": ""}
        step["tool_calls"] = [{"tool_call_id": f"c{number}", "function_name": name, "arguments": arguments}]
        if result is not None:
            step["observation"] = {"results": [{"source_call_id": f"c{number}", "content": result}]}
        steps.append(step)
    return {
        "schema_version": "ATIF-v1.6",
        "agent": {"name": "test", "version": "1"},
        "steps": steps,
        **fields,
    }


def leave(document):
    """The shell commands that leave a trajectory."""
    return f"\ncat > \"$MEMKIT_TRAJECTORY\" <<'END'\n{json.dumps(document)}\nEND\n"


class Lab:
    def __init__(self, root, sandbox):
        self.root = root
        self.sandbox = sandbox
        self.out = root / "study"
        self.path = root / "protocol.toml"
        self.fixture = self.add_fixture("widget")

    def add_fixture(self, name):
        write(self.root / "fixtures" / name, FIXTURE)
        return self.root / "fixtures" / name

    def edit(self, name, old, new):
        path = self.fixture / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def set_check(self, command):
        self.edit("fixture.toml", """'sh "$MEMKIT_CHECK/check.sh"'""", json.dumps(command))

    def protocol(self, script="true", *, agent=None, **settings):
        """By default: one baseline run of a shell script."""
        agent = agent or {}
        if agent.get("kind", "command") == "command":
            agent = {"kind": "command", "command": ["sh", "-c", script], **agent}
        defaults = {"fixtures": ["fixtures/*"], "conditions": ["no-memory"], "repetitions": 1, "timeout": 60}
        values = {**defaults, "sandbox": self.sandbox, **settings, "agent": agent}
        self.path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in values.items()))
        return self.path

    def run(self, script="true", **settings):
        return memkit.run_study(self.protocol(script, **settings), self.out).runs()

    def run_one(self, script="true", condition="no-memory", **settings):
        (run,) = self.run(script, conditions=[condition], **settings)
        return run

    def runs(self):
        return memkit.open_study(self.out).runs() if (self.out / "runs.db").exists() else []

    def sql(self, statement):
        with closing(sqlite3.connect(self.out / "runs.db")) as db, db:
            return db.execute(statement).fetchall()

    def read(self, run, name="stdout.txt"):
        return (self.out / run.folder / name).read_text(errors="replace")


def imported(cells, out="study", **columns):
    """A study from {(task, condition): "PPF?"}, where ? is an outage. A column may be a function of the
    row.
    """
    rows = [
        {"task": task, "condition": condition, "passed": {"P": True, "F": False}.get(mark)}
        | {"status": "infra-error" if mark == "?" else "completed"}
        for (task, condition), marks in cells.items()
        for mark in marks
    ]
    rows = [
        row | {key: value(row) if callable(value) else value for key, value in columns.items()}
        for row in rows
    ]
    Path("rows.json").write_text(json.dumps(rows))
    return memkit.import_runs("rows.json", out).study


def tasks(count, *marks, name="t"):
    """The cells of `count` like tasks, with the marks of each condition in turn."""
    return {
        (f"{name}{n}", condition): own
        for n in range(count)
        for condition, own in zip(ALL_CONDITIONS, marks, strict=False)
    }
