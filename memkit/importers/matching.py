"""Works out which of a sheet's rows are new runs, and which are already in the study."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any

from memkit.importers.sheet import Row
from memkit.models.run import Run
from memkit.models.run_spec import Identity, new_run_id
from memkit.models.setups import Placement, Setup, place
from memkit.words import few

NAMES = ("task", "condition", "agent", "model")
OUR_ID = re.compile("r[0-9a-f]{10}")
BLANK = dict.fromkeys(name for name, key in Identity.model_fields.items() if key.is_required())
Key = tuple[Any, ...]


class Matcher:
    """Matches a file's rows in order. `changed` then holds the runs to store."""

    def __init__(self, stored: Sequence[Run], rows: Sequence[tuple[Row, dict[str, Any]]]) -> None:
        self.changed: list[Run] = []
        self.added = self.known = 0
        self._by_id = {run.run_id: run for run in stored}
        self._by_session = {run.session_id.lower(): run for run in stored if run.session_id}
        imported = [run for run in stored if run.source == "import"]
        placements = place([*map(vars, imported), *(keys for _, keys in rows)])
        self._cells = {
            run.run_id: _cell_of(vars(run), one.setup) for run, one in zip(imported, placements, strict=False)
        }
        self._by_key = self._by_position(imported)
        self._graded = {
            (*self._cells[run.run_id], run.repetition): run.attempt for run in imported if run.graded
        }
        self._spellings = {
            (key, _folded(str(getattr(run, key)))): getattr(run, key) for run in imported for key in NAMES
        }
        self._stored_names = {(key, getattr(run, key)) for run in imported for key in NAMES}
        self._splits = {run.task: run.split for run in imported if run.split}
        self._sequence = max((run.sequence for run in stored), default=0)
        self._places: Counter[Key] = Counter()
        self._row_of: dict[str, int] = {}
        self._named = {key for _, keys in rows for key in Setup._fields if key in keys}
        for (row, keys), placement in zip(rows, placements[len(imported) :], strict=True):
            self._refuse_two_spellings(row, keys)
            self._refuse_unclear_setup(row, keys, placement)
            self._take(row, keys, _cell_of(keys, placement.setup))

    def _by_position(self, imported: Sequence[Run]) -> dict[Key, Run]:
        """An earlier memkit numbered rows with a blank name apart, so two may have the same repetition."""
        cells: dict[Key, list[Run]] = {}
        for run in imported:
            cells.setdefault(self._cells[run.run_id], []).append(run)
        found = {}
        for cell, runs in cells.items():
            clash = len({(run.repetition, run.attempt) for run in runs}) < len(runs)
            for number, run in enumerate(runs, 1):
                found[*cell, number if clash else run.repetition, run.attempt] = run
        return found

    def _take(self, row: Row, keys: dict[str, Any], cell: Key) -> None:
        session = keys.get("session_id", "").lower()
        self._places[cell] += 1
        repetition, attempt = keys.get("repetition", self._places[cell]), keys.get("attempt", 1)
        while "repetition" not in keys and self._claimed(self._by_key.get((*cell, repetition, attempt))):
            repetition += 1
        run = self._find_by_id(keys, cell) or self._find_by_position(keys, (*cell, repetition, attempt))
        if run and self._claimed(run):
            blank = [key for key in Setup._fields if keys.get(key) != getattr(run, key)]
            column = next(
                name for name in ("session_id", "run_id", *blank, "repetition") if name in [*keys, *blank]
            )
            raise row.refuse(
                column,
                f"this row and row {self._row_of[run.run_id]} describe the same run; remove one, or give "
                "them different values in this column",
            )
        if run:
            run = self._fill_in(row, keys, run)
        else:
            while "repetition" not in keys and (*cell, repetition, attempt) in self._by_key:
                repetition += 1
            run = self._by_key[*cell, repetition, attempt] = self._add(keys, repetition)
            self._cells[run.run_id] = cell
        counted = run.source == "import" and run.graded
        if counted and self._graded.setdefault((*cell, run.repetition), run.attempt) != run.attempt:
            raise row.refuse(
                "attempt",
                "another attempt of this repetition is already graded, and only one may count; keep only "
                "the first graded attempt",
            )
        self._row_of[run.run_id] = row.number
        if session:
            self._by_session.setdefault(session, run)

    def _claimed(self, run: Run | None) -> bool:
        return bool(run and run.run_id in self._row_of)

    def _find_by_id(self, keys: dict[str, Any], cell: Key) -> Run | None:
        if run := self._by_session.get(keys.get("session_id", "").lower()):
            return run
        run = self._by_id.get(keys.get("run_id", ""))
        # Another tool may number each cell's runs from one.
        same = run and (OUR_ID.fullmatch(run.run_id) or self._cells.get(run.run_id) == cell)
        return run if run and same and not ("session_id" in keys and run.session_id) else None

    def _find_by_position(self, keys: dict[str, Any], key: Key) -> Run | None:
        """The run with the row's cell, repetition and attempt, unless their ids show that they differ.

        The stored run may have been imported without an agent or a model.
        """
        kind, *described, task, condition, repetition, attempt = key
        for with_blanks in product(*((value, None) for value in described)):
            run = self._by_key.get((kind, *with_blanks, task, condition, repetition, attempt))
            if run and (list(with_blanks) == described or not self._claimed(run)):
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
        """A row for a stored run may fill in values that were unknown, but may not change any."""
        new = {
            name: value for name, value in keys.items() if name != "run_id" and value != getattr(run, name)
        }
        if run.source != "import":  # an import never overrides what memkit observed
            new = {name: new[name] for name in ("task", "condition") if name in new}
        pending = run.status == "pending"
        for name, value in new.items():
            old = getattr(Setup.named_by(vars(run)) if name in Setup._fields else run, name)
            if old not in (None, [], {}) and not (pending and name == "status"):
                raise row.refuse(
                    name,
                    f"the value is {value!r}, but the study already has this run ({run.run_id}) with "
                    f"{old!r}, and an import cannot change it; restore the old value or, if this is a new "
                    "run, give it its own session_id or repetition",
                )
        if "passed" in new and not pending:
            raise row.refuse(
                "passed",
                f"the study already has this run with the status {run.status}, so it cannot be given a "
                "result; add a row with a new attempt number instead",
            )
        if new:
            run = run.model_copy(update={"status": _implied_status(keys) if pending else run.status, **new})
            self.changed.append(run)
        else:
            self.known += 1
        return run

    def _refuse_unclear_setup(self, row: Row, keys: dict[str, Any], placement: Placement) -> None:
        """A result that could belong to either of two models would be missing from the comparison of one."""
        if "passed" not in keys or keys.get("kind", "task") != "task":
            return
        for key in (key for key in Setup._fields if key in self._named):
            if len(names := sorted({getattr(one, key) for one in placement.candidates} - {None})) > 1:
                raise row.refuse(
                    key,
                    f"the cell gives no name, and other runs have several ({few(names)}), so memkit cannot "
                    "tell which runs to count this one with; fill it in",
                )

    def _refuse_two_spellings(self, row: Row, keys: dict[str, Any]) -> None:
        task, split = keys["task"], keys.get("split")
        for key, name in ((key, keys[key]) for key in NAMES if key in keys):
            other = self._spellings.setdefault((key, _folded(name)), name)
            if other not in (name, None) and (key, name) not in self._stored_names:
                # Where the two look alike, only their escapes show the difference.
                both = (
                    f"{name!r} and {other!r}" if name.lower() == other.lower() else f"{name!a} and {other!a}"
                )
                raise row.refuse(
                    key,
                    f"{both} differ only in letter case, spacing or Unicode form; spell them identically if "
                    f"they are the same {key}, or give them clearly different names",
                )
        if split and (earlier := self._splits.setdefault(task, split)) != split:
            raise row.refuse(
                "split",
                f"the task {task} has the split {earlier} in another row; use the same split in all of its "
                "rows",
            )


def _folded(name: str) -> str:
    """Removes the differences that are hard to see: letter case, kinds of space, how an accent is stored."""
    shown = (char for char in unicodedata.normalize("NFKC", name) if unicodedata.category(char) != "Cf")
    return " ".join("".join(shown).lower().split())


def _cell_of(keys: dict[str, Any], setup: Setup) -> Key:
    return keys.get("kind", "task"), *setup, keys["task"], keys["condition"]


def _implied_status(keys: dict[str, Any]) -> str:
    judged = "verdict" in keys and keys.get("kind", "task") != "task"
    return "completed" if "passed" in keys or judged else "pending"
