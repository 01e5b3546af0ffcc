"""Turns a sheet's rows into the keys of runs."""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from memkit.importers.numbers import Numbers
from memkit.importers.sheet import Row, Sheet, storable
from memkit.models.condition import BUILT_IN
from memkit.models.run import GRADED, Run, Status
from memkit.models.transcript import TOKEN_KEYS

REQUIRED = ("task", "condition", "passed")
OWN = ("source", "folder", "sequence")  # these describe the study that a row was exported from
TOTALS = ("tokens", "total_tokens")
COLUMNS = (*Run.model_fields, *TOTALS)
SECONDS = ("elapsed_s", "plan_approved_s")
DECIMALS = (*SECONDS, "cost_usd")
COUNTS = (
    *TOKEN_KEYS,
    *TOTALS,
    "unsplit_tokens",
    "repetition",
    "attempt",
    "position",
    "step",
    "interventions",
    "questions_asked",
    "corrections",
    "model_calls",
    "tool_calls",
)
# One of these in a cell that is merged over several runs could be their sum, or the value of each.
AMOUNTS = {*DECIMALS, *COUNTS} - {"repetition", "attempt", "position", "step"}
FLAGS = ("passed", "retrieved", "shortcut_trace", "usage_partial", "wrote_nothing")
LISTS = (
    "record_ids",
    "false_matches",
    "created",
    "modified",
    "deleted",
    "undone",
    "entered",
    "stale_claims",
    "images",
)
PROSE_LISTS = ("notes", "intervention_notes", "review_questions", "helper_refusals")
CHOICES = (
    "status",
    "kind",
    "split",
    "applicability",
    "applicability_source",
    "looked_first_source",
    "retrieved_source",
    "cost_source",
    "evidence_status",
)
WORDS = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("fail", "failed", "no", "n", "false", "0", "0.0", "0,0"), False),
}
_TYPES: dict[str, TypeAdapter[Any]] = {
    name: TypeAdapter(key.rebuild_annotation()) for name, key in Run.model_fields.items()
}


def read_rows(sheet: Sheet) -> list[tuple[Row, dict[str, Any]]]:
    """Pairs each row with the run keys that it provides."""
    numbers = Numbers.of((row.cells.get(name) for row in sheet.rows for name in DECIMALS), sheet.delimiter)
    parts = {name for row in sheet.rows for name in TOKEN_KEYS if name in row.cells}
    rows = [(row, _keys(row, numbers, parts)) for row in sheet.rows]
    _refuse_unclear_kind(rows)
    return rows


def condition_name(text: str) -> str:
    words = " ".join(text.lower().split())
    return hyphened if (hyphened := re.sub(r"[\s_]+", "-", words)) in BUILT_IN else words


def _keys(row: Row, numbers: Numbers, token_columns: set[str]) -> dict[str, Any]:
    keys = {}
    for name, value in row.cells.items():
        if name in row.merged & AMOUNTS:
            raise row.refuse(
                name, "the cell is merged with that of another run; split it, and give each run its own value"
            )
        try:
            if name not in OWN:
                parsed = _value(name, value, numbers)
                keys[name] = parsed if name in TOTALS else _TYPES[name].validate_python(parsed)
        except ValidationError as error:
            raise row.refuse(
                name, f"{value!r} is not valid ({error.errors()[0]['msg']}); correct it"
            ) from None
        except (ValueError, RecursionError) as error:
            raise row.refuse(name, str(error)) from None
    for name in ("task", "condition"):
        if name not in keys:
            word = row.unknown.get(name)
            problem = f"'{word}' stands for an unknown value" if word else "the cell is empty"
            raise row.refuse(name, f"{problem}; fill in the {name}'s name, or remove the row")
    if "control" in keys:
        keys.setdefault("kind", "control")
    _reconcile_tokens(row, keys, token_columns)
    _reconcile_status(row, keys)
    return keys


def _refuse_unclear_kind(rows: Sequence[tuple[Row, dict[str, Any]]]) -> None:
    """Another run that was taken for a task's would count in its condition's pass rate."""
    kinds = {keys.get("kind") for _, keys in rows}
    if "task" in kinds and kinds & {"capture", "practice"}:
        others = "captures" if "capture" in kinds else "practice runs"
        for row in (row for row, keys in rows if "kind" not in keys):
            raise row.refuse(
                "kind",
                f"the cell is empty, and the file has both tasks and {others}; write which this run is",
            )


def _value(name: str, value: Any, numbers: Numbers) -> Any:
    if name in SECONDS:
        return numbers.read_seconds(value)
    if name in (*DECIMALS, *COUNTS):
        return numbers.read(value, whole=name in COUNTS)
    if name in FLAGS:
        if (word := str(value).lower()) not in WORDS:
            raise ValueError(
                f"{value!r} is not a yes or no value; write pass, fail, yes, no, true, false, 1 or 0"
            )
        return WORDS[word]
    if name == "exit_code":
        if not (code := re.fullmatch(r"([-+]?[0-9]{1,10})([.,]0+)?", str(value))):
            raise ValueError(f"{value!r} is not an exit code; give a whole number, or leave the cell empty")
        return int(code[1])
    if isinstance(value, list | dict):
        return value
    text = str(value)
    if name in (
        *LISTS,
        *PROSE_LISTS,
        "findings",
        "settings",
        "looked_first",
        "selection",
        "duplicates",
        "measures",
        "criteria",
        "store_change",
    ):
        return storable(_collection(name, text))
    if name == "split" and text.lower() not in ("dev", "holdout"):
        raise ValueError(f"'{text}' is not a split; write dev or holdout")
    if name in (*CHOICES, "verdict"):
        return re.sub(r"[\s_-]+", "_" if name == "verdict" else "-", text.lower())
    return condition_name(text) if name == "condition" else text


def _collection(name: str, text: str) -> Any:
    if re.match(r'\[\s*["{\]]|\{\s*["}]', text):
        return json.loads(text)
    if re.fullmatch(r"(?s)\['.*['\"]\]|\{'.*\}", text):  # as pandas and csv write a list or a dict
        try:
            return json.loads(json.dumps(ast.literal_eval(text)))
        except (SyntaxError, TypeError, ValueError):
            raise ValueError(f"{text!r} is not a valid list or object; write it as JSON") from None
    if name in LISTS:
        return (
            []
            if text.lower() == "none"
            else [item.strip() for item in re.split("[,;\n]", text) if item.strip()]
        )
    return {"text": text} if name == "settings" else [text]


def _reconcile_tokens(row: Row, keys: dict[str, Any], token_columns: set[str]) -> None:
    """The total is kept if the row lacks a part, and must otherwise be the sum of the parts."""
    parts = sum(keys.get(name, 0) for name in TOKEN_KEYS)
    for name in (name for name in (*TOTALS, "unsplit_tokens") if name in keys):
        total = keys.pop(name)
        if total >= parts and not {"input_tokens", "output_tokens", *token_columns} <= keys.keys():
            keys["unsplit_tokens"] = total
        elif total != parts:
            raise row.refuse(
                name,
                f"the total is {total}, but the other token columns add up to {parts}; correct the total, "
                "or make sure that no token is counted in two columns",
            )


def _reconcile_status(row: Row, keys: dict[str, Any]) -> None:
    status, passed = keys.get("status"), keys.get("passed")
    undecided = any(one.holds is None for one in keys.get("criteria", ()))
    if status in GRADED and passed is None and keys.get("kind", "task") == "task" and not undecided:
        ungraded = ", ".join(name for name in get_args(Status) if name not in GRADED)
        raise row.refuse(
            "passed",
            f"the cell is empty, but a run with the status {status} needs a result; fill it in, or change "
            f"the status to one that is not graded ({ungraded})",
        )
    if status and status not in GRADED:
        if passed:
            raise row.refuse(
                "passed",
                f"the run is marked as passed, but a run with the status {status} is not graded; empty this "
                "cell or correct the status",
            )
        keys.pop("passed", None)  # an outage is not the agent's failure
