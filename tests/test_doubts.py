import pytest

import memkit
from tests.lab import FIXTURE, cli, write

ANSWER = "fixed = release(widget.latch, gently)\n"
PROMPT, RECORD = FIXTURE["task/prompt.md"], FIXTURE["lesson/record.toml"]
LONG = "A small brass latch behind the cover holds the crank still until it is lifted."


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"task/prompt.md": PROMPT + f"Write `{ANSWER}`."}, "the prompt shows the task's solution"),
        (
            {
                "task/prompt.md": PROMPT + ANSWER,
                "task/solution/CHANGES.md": "The crank turns again now\nThe latch is lifted first\n",
            },
            "the prompt shows the task's solution",
        ),
        (
            {"project/app.py": "# " + ANSWER, "task/solution/app.py": ""},
            "a comment in project/app.py shows the task's solution",
        ),
        ({"project/NOTES.md": f"Try {ANSWER}"}, "project/NOTES.md shows the task's solution"),
        (
            {"project/try.sh": FIXTURE["task/check/check.sh"]},
            "project/try.sh shows the hidden check's check.sh",
        ),
        ({"lesson/record.toml": RECORD.replace("Any widget", ANSWER.strip())}, "record spells out"),
        (
            {
                "lesson/record.toml": RECORD.replace("A latch holds the crank still.", LONG),
                "project/NOTES.md": LONG[8:70],
            },
            "project/NOTES.md quotes the lesson record",
        ),
        (
            {"task/prompt.md": "Customers complain about slow invoices."},
            "does not retrieve the lesson record",
        ),
        (
            {"lesson/before/app.txt": "broken again\n", "lesson/after/app.txt": ANSWER},
            "the lesson's problem again",
        ),
    ],
)
def test_each_sign_is_a_warning_that_only_strict_makes_fatal(lab, files, words):
    write(lab.fixture, {"task/solution/app.txt": ANSWER, **files})
    plain, strict = (cli("fixture", "check", "--repeat=1", *flag, lab.fixture) for flag in ([], ["--strict"]))
    assert (plain.exit_code, strict.exit_code) == (0, 1) and words in plain.stdout


def test_a_sound_fixture_passes_strict(lab):
    write(lab.fixture, {"task/solution/app.txt": ANSWER})
    assert cli("fixture", "check", "--strict", lab.fixture).exit_code == 0


def test_a_flaky_check_is_found(lab, monkeypatch):
    # Only without a sandbox can a check count its runs, and so be flaky on cue.
    monkeypatch.setattr("memkit.sandbox.bubblewrap.Bubblewrap.unavailable", lambda: "It is turned off.")
    lab.set_check(f'grep -q fixed app.txt && mkdir "{lab.root}/ran"')
    proof = memkit.check_fixture(lab.fixture)
    assert proof.ok and proof.warnings == [
        "the check is flaky: the step 'task with solution' passed 1 of 5 times on the same code; "
        "make the check give the same result every time."
    ]
