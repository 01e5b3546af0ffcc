"""Tells a sheet's new rows from those that the study already has."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from memkit.measures.row import Run
from memkit.session.folder import Identity, new_run_id
from memkit.sheet import Row

LIKE = ("agent", "model", "protocol_fingerprint", "task", "condition")
OUR_ID = re.compile("r[0-9a-f]{10}")
BLANK = dict.fromkeys(name for name, key in Identity.model_fields.items() if key.is_required())
Key = tuple[Any, ...]


class Matcher:
    """Give it a file's rows in order. `changed` is then what to store."""

    def __init__(self, stored: Sequence[Run]) -> None:
        self.changed: list[Run] = []
        self.added = self.known = 0
        self._by_id = {run.run_id: run for run in stored}
        self._by_session = {run.session_id.lower(): run for run in stored if run.session_id}
        imported = [run for run in stored if run.source == "import"]
        self._by_key = {(*_like(vars(run)), run.repetition, run.attempt): run for run in imported}
        self._tasks = {run.task.lower(): run.task for run in imported}
        self._splits = {run.task: run.split for run in imported if run.split}
        self._sequence = max((run.sequence for run in stored), default=0)
        self._places: Counter[Key] = Counter()
        self._row_of: dict[str, int] = {}

    def take(self, row: Row, keys: dict[str, Any]) -> None:
        self._refuse_two_spellings(row, keys)
        like, session = _like(keys), keys.get("session_id", "").lower()
        self._places[like] += 1
        key = (*like, keys.get("repetition", self._places[like]), keys.get("attempt", 1))
        same_place = self._by_key.get(key)
        run = self._by_session.get(session) or self._by_id.get(keys.get("run_id", ""))
        if not run and same_place and not (session and same_place.session_id):
            run = same_place
        if run and run.run_id in self._row_of:
            column = "session_id" if session and run.session_id else "repetition"
            raise row.refuse(
                column, f"row {self._row_of[run.run_id]} is the same run; remove or renumber one"
            )
        if run:
            self._fill_in(row, keys, run)
        else:
            while "repetition" not in keys and key in self._by_key:
                key = (*like, key[-2] + 1, key[-1])
            run = self._by_key[key] = self._add(keys, repetition=key[-2])
        self._row_of[run.run_id] = row.number
        if session:
            self._by_session.setdefault(session, run)

    def _add(self, keys: dict[str, Any], repetition: int) -> Run:
        self._sequence += 1
        given = keys.get("run_id", "")
        defaults = {"attempt": 1, "settings": {}, "status": _implied_status(keys), "repetition": repetition}
        own = {"source": "import", "folder": None, "sequence": self._sequence}
        own["run_id"] = given if OUR_ID.fullmatch(given) else new_run_id()
        run = Run.model_validate({**BLANK, **defaults, **keys, **own})
        self._by_id[run.run_id] = run
        self.changed.append(run)
        self.added += 1
        return run

    def _fill_in(self, row: Row, keys: dict[str, Any], run: Run) -> None:
        """A known row may tell what was unknown, but change nothing."""
        new = {
            name: value for name, value in keys.items() if name != "run_id" and value != getattr(run, name)
        }
        if run.source != "import":  # what the kit observed stands
            new = {name: new[name] for name in ("task", "condition") if name in new}
        waiting = run.status == "pending"
        for name, value in new.items():
            old = getattr(run, name)
            if old not in (None, [], {}) and not (waiting and name == "status"):
                raise row.refuse(
                    name,
                    f"it is {value!r}, but the study has this run ({run.run_id}) with {old!r}; "
                    f"undo the change, "
                    "or give a new run a session_id or repetition of its own",
                )
        if "passed" in new and not waiting:
            raise row.refuse(
                "passed", f"the study has this run as {run.status}; give a new attempt its own row"
            )
        if new:
            self.changed.append(
                run.model_copy(update={"status": _implied_status(keys) if waiting else run.status, **new})
            )
        else:
            self.known += 1

    def _refuse_two_spellings(self, row: Row, keys: dict[str, Any]) -> None:
        task, split = keys["task"], keys.get("split")
        if (other := self._tasks.setdefault(task.lower(), task)) != task:
            raise row.refuse(
                "task", f"'{task}' and '{other}' may be one task or two; spell them alike or apart"
            )
        if split and (earlier := self._splits.setdefault(task, split)) != split:
            raise row.refuse("split", f"the task {task} is {earlier} in another row; give it one split")


def _like(keys: dict[str, Any]) -> Key:
    return (keys.get("kind", "task"), *(keys.get(name) for name in LIKE))


def _implied_status(keys: dict[str, Any]) -> str:
    return "completed" if "passed" in keys or "verdict" in keys else "pending"
