"""Each real program reads in a loop and edits from a script, where the text of a command says nothing."""

from tests.lab import RECALL, write
from tests.test_applicability import PARTS
from tests.wire import Turn

LOOK = "for f in $(git ls-files); do cat $f; done"
EDIT = "python3 - <<'PY'\nopen('ap' + 'p.txt', 'w').write('fi' + 'xed')\nPY"


def test_a_look_counts_before_the_edit_and_not_after(lab, server, program, agent):
    write(lab.fixture, {"project/parts.txt": PARTS})
    sessions = [[f"{RECALL}; {LOOK}", EDIT, "python3 -V"], [RECALL, EDIT, LOOK, "python3 -V"]]
    server.replies = [
        turn
        for commands in sessions
        for turn in [*(Turn(calls=(program.shell(one),)) for one in commands), Turn("Done.", program.ending)]
    ]
    runs = lab.run(agent=agent, conditions=["with-memory"], repetitions=2)
    assert [(run.passed, run.applicability) for run in runs] == [(True, "checked"), (True, "unchecked")]
    assert "observed" in {run.applicability_source for run in runs}
