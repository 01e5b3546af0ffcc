"""An answer gives an entry when the name stands by itself, and not when another entry contains it."""

import json

import pytest

from memkit.passages import normalise
from memkit.scoring.entry_names import EntryNames, without_relations

ENTRIES = {
    "notes/latch.md": "permalink: notes/latch\nRelease it first.",
    "notes/latch-spring.md": "Compress it slowly.\nRead notes/latch before you start.\nnotes/latch",
}


@pytest.mark.parametrize(
    ("answer", "is_given"),
    [
        ("permalink: notes/latch", True),
        ("notes/latch-spring, notes/latch", True),
        ("Read notes/latch before you start.\nnotes/latch", True),
        ("notes/latch-spring", False),
        ("notes/latch-spring notes/latch-spring", False),
        ("notes/latch-spring: Read notes/latch before you start.", False),
        (json.dumps({"entities": [], "relations": [{"from": "notes/latch"}]}), False),
        (json.dumps({"entities": ["notes/latch"], "relations": [{"from": "notes/latch"}]}), True),
        (json.dumps(["notes/latch"]), True),
    ],
)
def test_a_mention_is_not_a_result(answer, is_given):
    words = f" {normalise(without_relations(answer))} "
    assert EntryNames(ENTRIES).is_given("notes/latch.md", words) is is_given
