"""Applicability rests on what the tools returned and on when the files changed.

A scripted model plays each session through the real `chat` agent. The right answer follows from the order
in which the test put the steps.
"""

import random

import pytest

from memkit.session import edit_watcher
from memkit.storage.run_folder import RunFolder
from tests.lab import RECALL, SOLVE, leave, trajectory, write
from tests.model_server import say

PARTS = """The crank turns the main shaft.
A latch holds the crank until it is released.
Spare gears are kept in the blue drawer.
"""
LOOKS = [
    "cat parts.txt",
    'for f in $(git ls-files); do echo "=== $f"; cat $f; done',
    "git ls-files -z | xargs -0 tail -n+1",
    "grep -rn crank --include='*.txt' .",
    "sed -n 2p par*.txt",
    "nl -ba parts.txt | head -2",
    "python3 - <<'PY'\nimport glob\nfor name in glob.glob('*.txt'): print(repr(open(name).read()))\nPY",
    "git show HEAD",
    "cp parts.txt /tmp/copy && cat /tmp/copy",
]
NO_LOOKS = [
    "ls -l; wc -l parts.txt; sha256sum parts.txt",
    "grep -l latch *.txt",
    "false && cat parts.txt",
    "cat parts.txt | grep no-such-word",
    "cat parts.txt > /tmp/unread",
    "python3 -c \"assert open('parts.txt').read()\"",
    "grep '>' app.txt; cat app.txt",
    "cat docs/solutions/*.md",
    "touch app.txt; cp app.txt /tmp/same; cp /tmp/same app.txt",
    "echo 'print(1 + 1)' > reproduce.py; python3 reproduce.py",
]
EDITS = [
    SOLVE,
    "sed -i s/broken/fixed/ app.txt",
    "python3 - <<'PY'\nfrom pathlib import Path\nPath('app.txt').write_text('fixed')\nPY",
    "python3 -c \"open('ap' + 'p.txt', 'w').write('fi' + 'xed')\"",
    "echo fixed > /tmp/new && mv /tmp/new $(ls a*.txt)",
    "echo 'echo fixed > app.txt' > /tmp/fix.sh; sh /tmp/fix.sh",
]


@pytest.fixture
def play(lab, server):
    """Runs a session for each list of turns. A turn is a shell command, or a tuple of them."""
    write(lab.fixture, {"project/parts.txt": PARTS})

    def play(sessions, condition="with-memory"):
        server.replies = [
            reply
            for number, turns in enumerate(sessions)
            for reply in [*(say("", *shell_calls(turn)) for turn in turns), say(str(number))]
        ]
        runs = lab.run(agent=server.agent(), conditions=[condition], repetitions=len(sessions))
        by_number = {RunFolder(lab.out / run.folder).transcript().spoken[-1].text: run for run in runs}
        return [by_number[str(number)] for number in range(len(sessions))]

    return play


def shell_calls(turn):
    return [("shell", {"command": one}) for one in ([turn] if isinstance(turn, str) else turn)]


def assert_judged(play, expected, condition="with-memory"):
    sessions = [turns for turns, _ in expected]
    runs = play(sessions, condition)
    assert [(turns, run.applicability) for turns, run in zip(sessions, runs, strict=True)] == expected
    return runs


def test_every_way_of_reading_and_of_editing_is_judged_rightly(play):
    chance, expected = random.Random(15), []
    for at, look in enumerate(LOOKS):
        edit = EDITS[at % len(EDITS)]
        expected.append(([RECALL, chance.choice(NO_LOOKS), look, edit], "checked"))
    for at, other in enumerate(NO_LOOKS):
        edit = EDITS[at % len(EDITS)]
        expected.append(([RECALL, other, edit, chance.choice(LOOKS), "python3 -V"], "unchecked"))
    runs = assert_judged(play, expected)
    assert all(run.passed for run in runs)
    # A call that begins within a tick of the clock after an edit leaves the order to the commands' text.
    assert "observed" in {run.applicability_source for run in runs}


def test_only_what_the_model_saw_between_the_record_and_its_first_edit_counts(play):
    look = LOOKS[1]
    assert_judged(
        play,
        [
            ([f"{RECALL}; {look}", SOLVE], "checked"),
            ([f"{look}; {RECALL}", SOLVE], "checked"),
            ([(look, RECALL), SOLVE], "checked"),
            ([RECALL, look], "checked"),
            ([look, RECALL, SOLVE], "unchecked"),
            ([RECALL, f"{look}; {SOLVE}"], "unchecked"),
            ([RECALL, (look, SOLVE)], "unchecked"),
            ([RECALL, EDITS[2], "git checkout -q app.txt", look, SOLVE], "unchecked"),
        ],
    )


def test_a_listing_or_a_failed_read_shows_that_a_tracked_file_has_vanished(lab, play):
    write(lab.fixture, {"stale/after/gearbox.txt": "The gearbox needs oil."})
    lab.edit("stale/record.toml", "parts.txt", "gearbox.txt")
    looks = ["ls", "git ls-files", "cat gearbox.txt", "python3 -c \"open('gearbox.txt')\""]
    expected = [([RECALL, look, SOLVE], "checked") for look in looks]
    assert_judged(play, [*expected, ([RECALL, "date", SOLVE, "ls"], "unchecked")], "stale-memory")


def test_a_record_that_quotes_the_file_is_no_look_at_it(lab, play):
    lab.edit("lesson/record.toml", "A latch holds the crank still.", PARTS.splitlines()[1])
    turns = [RECALL, "memory inspect --id latch; grep -h latch docs/solutions/*", SOLVE]
    assert_judged(play, [(turns, "unchecked")])


def test_without_a_watch_on_the_files_the_answer_is_labelled_as_inferred(play, monkeypatch):
    def refuse():
        raise OSError("Too many open files")

    monkeypatch.setattr(edit_watcher, "INotify", refuse)
    expected = [
        ([RECALL, LOOKS[1], EDITS[2], "python3 -V"], "checked"),
        ([RECALL, SOLVE, LOOKS[1], "date"], "unchecked"),
    ]
    assert {run.applicability_source for run in assert_judged(play, expected)} == {"inferred"}


def test_a_misapplied_record_is_observed_even_where_the_look_was_inferred(lab):
    document = trajectory(RECALL, "cat parts.txt", "echo oil > app.txt")
    run = lab.run_one(f"{RECALL}; echo oil > app.txt{leave(document)}", "stale-memory")
    assert (run.applicability, run.applicability_source) == ("misapplied", "observed")
    assert (run.looked_first["stale"], run.looked_first_source) == (True, "inferred")


def test_a_very_deep_folder_does_not_blind_the_watch(play):
    deep = "mkdir -p /tmp/$(printf 'd/%.0s' $(seq 600)) && mv /tmp/d ."
    edit = f"sleep 0.05; {EDITS[3]}"  # or it may share a tick of the clock with the read before it
    (run,) = assert_judged(play, [([RECALL, deep, LOOKS[0], edit, "python3 -V"], "checked")])
    assert run.applicability_source == "observed"


def test_a_transcript_whose_clock_is_wrong_is_not_compared_with_the_files(lab):
    write(lab.fixture, {"project/parts.txt": PARTS})
    look = ("bash", {"command": "cat parts.txt"}, PARTS)
    document = trajectory(RECALL, SOLVE, look, "python3 -V")
    for step in document["steps"]:
        step["timestamp"] = f"2001-01-01T00:00:0{step['step_id']}Z"
    run = lab.run_one(f"{RECALL}; {SOLVE}{leave(document)}", "with-memory")
    assert (run.applicability, run.applicability_source) == ("unchecked", "inferred")
