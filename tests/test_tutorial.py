"""The tutorial's commands run in order, and print what it shows."""

import re
import shlex

import memkit
from tests.lab import REPOSITORY, cli


def test_the_tutorial_shows_real_output(monkeypatch, bubblewrap):
    blocks = re.findall(r"(?s)```console\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text())
    steps = re.split(r"(?m)^\$ ", "".join(blocks))[1:]
    assert len(steps) > 5
    for command, _, shown in (step.partition("\n") for step in steps):
        program, *words = shlex.split(command)
        if program == "cd":
            monkeypatch.chdir(words[0])
            continue
        if "RUN_ID" in words:
            runs = memkit.open_study(words[1]).runs()
            words[-1] = next(run.run_id for run in runs if run.condition == "stale-memory")
        result = cli(*words)
        assert result.exit_code == (words[0] == "assess"), result.output
        rest = result.stdout
        for passage in filter(None, re.split(r"(?m)^\.\.\.\n", shown)):
            assert passage in rest, command
            rest = rest.partition(passage)[2]
