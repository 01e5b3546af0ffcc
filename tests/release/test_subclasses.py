"""Agents and memory systems that were written against the release keep working."""

import json

import pytest

import memkit
from tests.lab import FIXTURE, LESSON_ADVICE, RECALL, SOLVE, write

SEEN = {}


class Curious(memkit.Agent):
    def version(self, protocol_folder):
        return "1"

    def launch(self, brief):
        SEEN.update(
            brief=brief, solution=self.calibration and brief.task.solution["app.txt"].source.read_text()
        )
        SEEN["project"] = {name: entry.source.read_text() for name, entry in brief.task.project.items()}
        script = (
            f'echo "$HOME"; pwd; echo "$TMPDIR"; echo "$PATH"; echo "$OWN"; cat ~/own {brief.room.kit}/own'
        )
        script += f"; touch {brief.room.out}/own && test -d {brief.room.root}"
        files, home_files = {"own": b"in the kit\n"}, {"own": "at home\n"}
        return memkit.Launch(["sh", "-c", script], brief.prompt_with_skill, files, home_files, {"OWN": "set"})


class Calibrating(Curious):
    calibration = True


class Helped(memkit.MemorySystem):
    has_helper = True

    def deliver(self, records):
        SEEN["records"] = list(records)
        return memkit.Delivery(files={record.path: record.file_text for record in records})


def test_the_manuals_classes_run_in_a_study(lab):
    write(lab.root, {"bin/mine": f'#!/bin/sh\necho "$@"; cat - notes/latch.md; {SOLVE}\n'})
    agent = {"kind": "tests.release.manual:Mine", "effort": "high"}
    memory = {"kind": "tests.release.manual:Wiki", "folder": "notes"}
    run = lab.run_one(condition="with-memory", agent=agent, memory=memory)
    assert (run.status, run.passed, run.agent_version, run.created) == ("completed", True, "1.0", [])
    for text in ("--effort high", "Mend app.txt.", "may be in notes/.", LESSON_ADVICE):
        assert text in lab.read(run)


@pytest.mark.parametrize("agent", [Curious, Calibrating])
def test_an_agent_finds_all_of_its_brief(lab, agent):
    run = lab.run_one(agent={"kind": f"{__name__}:{agent.__name__}"})
    brief, prompt = SEEN["brief"], FIXTURE["task/prompt.md"].strip()
    assert isinstance(brief, memkit.Brief) and run.status == "completed"
    assert (brief.task.name, brief.task.prompt.strip(), brief.bare_prompt.strip()) == (
        "widget",
        prompt,
        prompt,
    )
    assert (brief.repetition, brief.has_helper, brief.protocol_folder) == (1, True, lab.root)
    assert brief.skill and brief.prompt_with_skill == f"{brief.task.prompt}\n---\n\n{brief.skill}"
    assert SEEN["project"] == {"app.txt": "broken\n", "parts.txt": "latch\n"}
    assert SEEN["solution"] == (agent is Calibrating and "fixed\n")
    places = [brief.room.home, brief.room.workspace, brief.room.tmp, brief.search_path]
    assert lab.read(run).splitlines() == [*map(str, places), "set", "at home", "in the kit"]


def test_a_memory_system_with_has_helper_gets_the_command_and_whole_records(lab):
    run = lab.run_one(RECALL, "with-memory", memory={"kind": f"{__name__}:Helped"})
    assert [result["id"] for result in json.loads(lab.read(run))["results"]] == ["latch"] and run.retrieved
    (record,) = SEEN["records"]
    assert (record.id, record.path, record.files) == ("latch", "docs/solutions/latch.md", ["parts.txt"])
    assert (record.role, record.evidence_status) == ("lesson", "unchanged")
    assert record.metadata["resolution"] == LESSON_ADVICE and LESSON_ADVICE in record.markdown
    assert record.text == record.file_text and record.text.startswith("---")
