"""Builds the conditions that compare a list of memory systems fairly."""

import re
from collections.abc import Sequence
from typing import Any

from memkit.models.condition import ConditionTable

BASELINE = "no-memory"


def compared_conditions(
    systems: Sequence[Any], empty_store: bool, has_filler: bool
) -> dict[str, ConditionTable]:
    """A baseline with no memory tools, and each system with the lesson, the stale record, or nothing."""
    tables = dict(map(_named, systems))
    if len(tables) < len(systems):
        raise ValueError("two entries of 'systems' have the same name; give each a 'label' of its own")
    filler = ["filler"] if has_filler else []
    stores = {"": ["lesson", *filler], "-stale": ["stale", *filler]}
    if empty_store:
        stores["-empty"] = []
    conditions = {BASELINE: ConditionTable(memory={"kind": "none"})}
    for suffix, records in stores.items():
        for name, table in tables.items():
            if name + suffix in conditions:
                raise ValueError(
                    f"'systems' would make two conditions called {name + suffix}; change a 'label'"
                )
            conditions[name + suffix] = ConditionTable(records=records, memory=table)
    return conditions


def _named(entry: Any) -> tuple[str, dict[str, Any]]:
    table = (
        {key.lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {"kind": entry}
    )
    if not isinstance(kind := table.get("kind"), str):
        raise ValueError("each entry of 'systems' is a kind, such as \"mem0\", or a table that has a 'kind'")
    name = str(table.get("label") or kind.rpartition(":")[2]).strip().lower()
    if name == "none":
        raise ValueError("'systems' always gets a baseline with no memory; remove \"none\"")
    return re.sub(r"[^\w-]", "-", name), table
