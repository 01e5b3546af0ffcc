"""Tells a sheet's new rows from those that the study already has."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any

from memkit.importers.sheet import Row
from memkit.models.run import Run
from memkit.models.run_spec import Identity, new_run_id

LIKE = ("agent", "model", "protocol_fingerprint", "task", "condition")
NAMES = ("task", "condition", "agent", "model")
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
        self._graded = {(*_like(vars(run)), run.repetition): run.attempt for run in imported if run.graded}
        self._spellings = {
            (key, _folded(str(getattr(run, key)))): getattr(run, key) for run in imported for key in NAMES
        }
        self._stored_names = {(key, getattr(run, key)) for run in imported for key in NAMES}
        self._splits = {run.task: run.split for run in imported if run.split}
        self._sequence = max((run.sequence for run in stored), default=0)
        self._places: Counter[Key] = Counter()
        self._row_of: dict[str, int] = {}

    def take(self, row: Row, keys: dict[str, Any]) -> None:
        self._refuse_two_spellings(row, keys)
        like, session = _like(keys), keys.get("session_id", "").lower()
        self._places[like] += 1
        repetition, attempt = keys.get("repetition", self._places[like]), keys.get("attempt", 1)
        while "repetition" not in keys and self._claimed(self._by_key.get((*like, repetition, attempt))):
            repetition += 1
        run = self._named(keys) or self._placed(keys, (*like, repetition, attempt))
        if run and self._claimed(run):
            column = next(name for name in ("session_id", "run_id", "repetition") if name in keys)
            raise row.refuse(
                column, f"row {self._row_of[run.run_id]} is the same run; remove or renumber one"
            )
        if run:
            run = self._fill_in(row, keys, run)
        else:
            while "repetition" not in keys and (*like, repetition, attempt) in self._by_key:
                repetition += 1
            run = self._by_key[*like, repetition, attempt] = self._add(keys, repetition)
        counted = run.source == "import" and run.graded
        if counted and self._graded.setdefault((*like, run.repetition), run.attempt) != run.attempt:
            raise row.refuse(
                "attempt", "another attempt of this repetition is graded too; keep the first alone"
            )
        self._row_of[run.run_id] = row.number
        if session:
            self._by_session.setdefault(session, run)

    def _claimed(self, run: Run | None) -> bool:
        return bool(run and run.run_id in self._row_of)

    def _named(self, keys: dict[str, Any]) -> Run | None:
        if run := self._by_session.get(keys.get("session_id", "").lower()):
            return run
        run = self._by_id.get(keys.get("run_id", ""))
        # Another tool may number each cell's runs from one.
        same = run and (OUR_ID.fullmatch(run.run_id) or _like(vars(run)) == _like(keys))
        return run if run and same and not ("session_id" in keys and run.session_id) else None

    def _placed(self, keys: dict[str, Any], key: Key) -> Run | None:
        """The run in the row's place, unless their ids tell them apart. It may have lacked an agent or
        model.
        """
        kind, *described, task, condition, repetition, attempt = key
        for vaguer in product(*((value, None) for value in described)):
            run = self._by_key.get((kind, *vaguer, task, condition, repetition, attempt))
            if run and (list(vaguer) == described or not self._claimed(run)):
                other_session = "session_id" in keys and run.session_id
                other_id = "run_id" in keys and "repetition" not in keys and not OUR_ID.fullmatch(run.run_id)
                return None if other_session or other_id else run
        return None

    def _add(self, keys: dict[str, Any], repetition: int) -> Run:
        self._sequence += 1
        given = keys.get("run_id", "")
        defaults = {"attempt": 1, "settings": {}, "status": _implied_status(keys), "repetition": repetition}
        own = {"source": "import", "folder": None, "sequence": self._sequence}
        own["run_id"] = given if given and given not in self._by_id else new_run_id()
        run = Run.model_validate({**BLANK, **defaults, **keys, **own})
        self._by_id[run.run_id] = run
        self.changed.append(run)
        self.added += 1
        return run

    def _fill_in(self, row: Row, keys: dict[str, Any], run: Run) -> Run:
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
                    f"it is {value!r}, but the study has this run ({run.run_id}) with {old!r}; undo the "
                    "change, or give a new run a session_id or repetition of its own",
                )
        if "passed" in new and not waiting:
            raise row.refuse(
                "passed", f"the study has this run as {run.status}; give a new attempt its own row"
            )
        if new:
            run = run.model_copy(update={"status": _implied_status(keys) if waiting else run.status, **new})
            self.changed.append(run)
        else:
            self.known += 1
        return run

    def _refuse_two_spellings(self, row: Row, keys: dict[str, Any]) -> None:
        task, split = keys["task"], keys.get("split")
        for key, name in ((key, keys[key]) for key in NAMES if key in keys):
            other = self._spellings.setdefault((key, _folded(name)), name)
            if other not in (name, None) and (key, name) not in self._stored_names:
                # Where the two look alike, only their escapes show the difference.
                both = (
                    f"{name!r} and {other!r}" if name.lower() == other.lower() else f"{name!a} and {other!a}"
                )
                raise row.refuse(key, f"{both} may be one {key} or two; spell them alike or apart")
        if split and (earlier := self._splits.setdefault(task, split)) != split:
            raise row.refuse("split", f"the task {task} is {earlier} in another row; give it one split")


def _folded(name: str) -> str:
    """Without what a reader can hardly see: letter case, kinds of space, how an accent is stored."""
    shown = (char for char in unicodedata.normalize("NFKC", name) if unicodedata.category(char) != "Cf")
    return " ".join("".join(shown).lower().split())


def _like(keys: dict[str, Any]) -> Key:
    return (keys.get("kind", "task"), *(keys.get(name) for name in LIKE))


def _implied_status(keys: dict[str, Any]) -> str:
    return "completed" if "passed" in keys or "verdict" in keys else "pending"
