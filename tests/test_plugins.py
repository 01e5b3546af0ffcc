"""A memory system and a sandbox that memkit has never heard of serve every kind of session."""

import json
import subprocess
import uuid
from dataclasses import replace

import pytest

import memkit
from memkit.memory.systems import SYSTEMS
from memkit.sandbox import SANDBOXES
from memkit.sandbox.local import Local
from memkit.sandbox.view import build_view
from memkit.transcripts.actions.action import names_store
from tests.lab import ALL_CONDITIONS, LESSON_ADVICE, RECALL, SOLVE, cli, is_running, leave, trajectory, write
from tests.plugins.low_priority import LowPriority
from tests.plugins.notebook import Notebook

NOTEBOOK = "tests.plugins.notebook:Notebook"
LOW_PRIORITY = "tests.plugins.low_priority:LowPriority"
SEEN = []


class Configured(memkit.MemorySystem):
    """Like an MCP server's: the agent cannot start without its file."""

    def deliver(self, records):
        return memkit.Delivery({"server.json": json.dumps([record.markdown for record in records])})


class ConfiguredOnlyWithRecords(Configured):
    def deliver(self, records):
        return super().deliver(records) if records else memkit.Delivery()


class Silent(memkit.MemorySystem):
    pass


class OwnCommand(memkit.MemorySystem):
    def deliver(self, records):
        return memkit.Delivery(prompt="".join(record.markdown for record in records))

    def attach_store(self, store):
        return memkit.Attachment({"bin/memory": b"#!/bin/sh\necho not the helper\n"})


class Fragile(Notebook):
    breaks: str

    def create_store(self, store):
        assert self.breaks != "before"
        super().create_store(store)

    def list_contents(self, store):
        return json.loads((store.workspace.project / "notebook/db.json").read_text())


class Homeless(Notebook):
    def attach_store(self, store):
        return replace(super().attach_store(store), home_files={})


class Peeking(memkit.Agent):
    def version(self, protocol_folder):
        return "1"

    def launch(self, brief):
        return memkit.Launch(["echo", str(brief.task.solution)], "")


class Watching(memkit.Agent):
    def version(self, protocol_folder):
        return "1"

    def launch(self, brief):
        SEEN.append(brief)
        return memkit.Launch(["true"], brief.task.prompt)


def test_a_study_runs_on_a_new_memory_system_and_a_new_sandbox(lab):
    marker = str(uuid.uuid4())
    script = f"""nice; notes; sh -c 'sleep 60; true' {marker} > /dev/null 2>&1 &
        if notes | grep -q 'record latch'; then {SOLVE}; fi
        echo learned > notebook/new.md; git status --short"""
    lab.set_check('test "$(nice)" = 19 && grep -q fixed app.txt && test ! -e notebook')
    runs = lab.run(script, conditions=ALL_CONDITIONS, memory={"kind": NOTEBOOK}, sandbox=LOW_PRIORITY)
    assert [(run.status, run.passed, run.created) for run in runs] == [
        ("completed", passed, []) for passed in (False, True, False)
    ]
    assert lab.read(runs[0]) == "19\nYour notes:\n"
    assert LESSON_ADVICE in lab.read(runs[1]) and lab.read(runs[1]).endswith(" M app.txt\n")
    after = json.loads(lab.read(runs[1], "memory.json"))["after"]
    assert (
        after.keys() == {"notebook/latch.md", "notebook/new.md"} and after["notebook/new.md"] == "learned\n"
    )
    assert not is_running(marker)
    report = memkit.build_report(lab.out)
    assert (report.sandbox, report.memory_systems) == (LOW_PRIORITY, [f"{NOTEBOOK} (1)"])
    assert any("no sandbox" in warning for warning in report.warnings)


def test_one_line_in_a_registry_gives_each_a_short_name(lab, monkeypatch):
    monkeypatch.setitem(SYSTEMS, "notebook", Notebook)
    monkeypatch.setitem(SANDBOXES, "low", LowPriority)
    run = lab.run_one("nice; notes", "with-memory", memory={"kind": "Notebook"}, sandbox="Low")
    assert lab.read(run).startswith("19\n") and LESSON_ADVICE in lab.read(run)


def test_a_new_sandbox_is_ended_at_the_time_limit_even_with_its_output_closed(lab):
    assert lab.run_one("exec sleep 60 >&- 2>&-", sandbox=LOW_PRIORITY, timeout=0.3).status == "timeout"


@pytest.mark.parametrize("name", ["nowhere:Box", "json:JSONDecoder", "memkit:Sandbox", "bubblewarp"])
def test_what_is_no_sandbox_is_refused_by_name(lab, name):
    result = cli("run", lab.protocol(sandbox=name), "--out", lab.out)
    assert result.exit_code == 1 and name in result.stderr and str(lab.path) in result.stderr
    assert not lab.out.exists()


@pytest.mark.parametrize(("note", "applicability"), [("notebook", "checked"), ("src/notebook", "unchecked")])
def test_writing_to_its_store_is_no_edit_of_the_project(lab, note, applicability):
    write(lab.fixture, {"project/src/notebook/latch.md": ""})
    calls = [f"echo seen >> {note}/latch.md", "cat parts.txt", SOLVE]
    script = "; ".join(calls) + leave(trajectory(("bash", {"command": "notes"}, LESSON_ADVICE), *calls))
    assert lab.run_one(script, "with-memory", memory={"kind": NOTEBOOK}).applicability == applicability


@pytest.mark.parametrize("system", [Notebook(kind="notebook"), SYSTEMS["solutions"](kind="solutions")])
def test_a_saved_store_can_be_restored_into_another_session(tmp_path, system):
    first, second = (
        memkit.SessionStore(memkit.Workspace(tmp_path / name), Local(build_view(())), tmp_path)
        for name in "ab"
    )
    (folder,) = system.owned_paths()
    system.create_store(first), system.create_store(second)
    write(first.workspace.project, {f"{folder}/deep/note.md": "kept", "app.txt": "work"})
    system.save_store(first, tmp_path / "saved")
    assert system.list_contents(second) == {}
    system.restore_store(second, tmp_path / "saved")
    assert system.list_contents(second) == {f"{folder}/deep/note.md": "kept"}
    assert not (second.workspace.project / "app.txt").exists()


def test_a_link_in_the_place_of_the_store_is_not_followed(lab, tmp_path):
    write(tmp_path, {"private/diary.md": "not for the study"})
    run = lab.run_one(f"rmdir notebook; ln -s {tmp_path}/private notebook", memory={"kind": NOTEBOOK})
    assert run.status == "completed" and json.loads(lab.read(run, "memory.json"))["after"] == {}


def test_a_session_by_hand_gets_its_command_and_variables(lab):
    with pytest.raises(memkit.MemkitError, match="needs files in HOME"):
        memkit.prepare_run(lab.protocol(memory={"kind": NOTEBOOK}), "refused")
    protocol = lab.protocol(conditions=["with-memory"], memory={"kind": f"{__name__}:Homeless"})
    prepared = memkit.prepare_run(protocol, lab.out)
    shown = subprocess.run(prepared.path[0] / "notes", env=prepared.env, capture_output=True, text=True)
    assert LESSON_ADVICE in shown.stdout
    write(prepared.workspace, {"app.txt": "fixed", "notebook/new.md": "learned"})
    run = memkit.finish_run(lab.out, prepared.run_id)
    assert (run.passed, run.created) == (True, [])


def needing_its_file(lab, system, place="memory", **settings):
    memory = {"kind": f"{__name__}:{system.__name__}"}
    if place == "condition":
        settings |= {"condition": {"mine": {"records": ["lesson"], "memory": memory}}, "conditions": ["mine"]}
    else:
        settings |= {"memory": memory, "conditions": ["no-memory", "with-memory"]}
    return lab.protocol("test -f server.json || exit 127", **settings)


@pytest.mark.parametrize("place", ["memory", "condition"])
def test_captures_and_doctor_get_what_the_memory_system_delivers(lab, bubblewrap, place):
    protocol = needing_its_file(lab, Configured, place, records="captured")
    found = memkit.diagnose(protocol)
    assert all(one.ok for one in found) and {"agent", "memory", "helper"} <= {one.subject for one in found}
    runs = memkit.run_study(protocol, lab.out).runs()
    assert runs[0].kind == "capture" and len(runs) > 1
    assert {(run.status, len(run.created)) for run in runs} == {("completed", 0)}


def test_doctor_names_the_condition_in_which_a_session_would_fail(lab, bubblewrap):
    (bad,) = [one for one in memkit.diagnose(needing_its_file(lab, ConfiguredOnlyWithRecords)) if not one.ok]
    assert bad.subject == "agent" and "no-memory" in bad.detail
    protocol = lab.protocol(conditions=["with-memory"], memory={"kind": f"{__name__}:Silent"})
    (bad,) = [one for one in memkit.diagnose(protocol) if not one.ok]
    assert bad.subject == "memory" and "with-memory" in bad.detail and "delivered nothing" in bad.detail


def test_an_agent_that_is_no_calibration_is_not_handed_the_answers(lab):
    lab.run_one(agent={"kind": f"{__name__}:Watching"})
    assert vars(SEEN[-1].task).keys() == {"name", "prompt", "project"}


def test_an_agent_that_asks_for_the_answers_is_told_why_it_has_none(lab):
    run = lab.run_one(agent={"kind": f"{__name__}:Peeking"})
    assert run.status == "infra-error" and "calibration = True" in run.reason


def test_a_capture_gets_memkits_helper_even_if_the_system_has_a_command_of_that_name(lab):
    settings = {"records": "captured", "conditions": ["with-memory"]}
    capture, run = lab.run(RECALL, memory={"kind": f"{__name__}:OwnCommand"}, **settings)
    assert json.loads(lab.read(capture))["results"] == [] and lab.read(run) == "not the helper\n"


def test_a_store_that_cannot_be_listed_costs_no_work(lab):
    memory = {"kind": f"{__name__}:Fragile", "breaks": "after"}
    run = lab.run_one(f"{SOLVE}; echo torn > notebook/db.json", memory=memory)
    assert (run.status, run.passed) == ("completed", True) and "failed to list its store" in run.notes[0]
    assert json.loads(lab.read(run, "memory.json"))["after"] == {"notebook/db.json": "torn\n"}


def test_a_store_that_cannot_be_made_is_not_the_agents_failure(lab):
    run = lab.run_one(SOLVE, memory={"kind": f"{__name__}:Fragile", "breaks": "before"})
    assert (run.status, run.passed) == ("infra-error", None) and "failed to create its store" in run.reason


@pytest.mark.parametrize("folder", ["notebook/", "./notebook", "/notebook", "../notebook", ""])
def test_an_owned_path_that_would_match_nothing_is_refused(lab, folder):
    with pytest.raises(memkit.MemkitError, match="owned path"):
        memkit.load_protocol(lab.protocol(memory={"kind": NOTEBOOK, "folder": folder}))


def test_the_store_is_recognised_however_the_project_is_named():
    roots = ["", "./", "../", "/session/project/", "$PWD/", "${PWD}/", '"$PWD"/', '"$(pwd)"/', "`pwd`/"]
    assert all(names_store(f"ls {root}wiki/a.md", ["wiki"]) for root in roots)
    assert not any(names_store(path, ["wiki"]) for path in ("src/wiki/a.py", "wikipedia.py", "my-wiki/a.md"))
