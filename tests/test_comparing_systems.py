"""Several memory systems in one study: the design, their captures and their controls."""

import json
import re
import tomllib

import pytest
import tomli_w

import memkit
from memkit.config.filler import filler_records
from memkit.memory.mcp.installing import Installation
from memkit.memory.systems import load_system
from memkit.passages import passages
from memkit.sandbox.local import Local
from memkit.sandbox.view import build_view
from memkit.sandbox.workspace import new_workspace, scratch
from memkit.study.trial_stores import filled_store
from tests.lab import REPOSITORY, write
from tests.mcp_lab import DONE, notes, shell, use

LESSON = "The gateway drops a batch of over 240 rows. Fixed in export.py; `python3 check.py` passes."
DRAFT = {
    **dict.fromkeys(
        ("title", "problem", "rootCause", "resolution", "whenToUse"), "The widget needs its own latch."
    ),
    **{
        "id": "ours",
        "tags": ["widget"],
        "verification": {"command": "x", "result": "y"},
        "files": ["parts.txt"],
    },
}


def test_one_list_makes_a_fair_design(lab):
    systems = ["Solutions", "mem0", notes(lab, label="mine")]
    path = lab.protocol(conditions=["dump"], systems=systems, empty_store=True, filler=10)
    protocol = memkit.load_protocol(path)
    given = {name: (protocol.label_of(one), one.table.records) for name, one in protocol.conditions.items()}
    names = ("solutions", "mem0", "mine")
    assert list(given.items()) == [
        ("no-memory", ("none", [])),
        *((name, (name, ["lesson", "filler"])) for name in names),
        *((f"{name}-stale", (name, ["stale", "filler"])) for name in names),
        *((f"{name}-empty", (name, [])) for name in names),
        ("dump", ("solutions", ["lesson", "other-lessons"])),
    ]
    assert memkit.plan_study(path).control_sessions == 3 * 20 - 2 * 2


def test_the_baseline_has_no_memory_tools_and_every_store_the_same_filler(lab, server):
    server.replies = [shell("command -v memory; ls docs"), DONE] * 5
    path = lab.protocol(agent=server.agent(), conditions=[], systems=["solutions", notes(lab)], filler=10)
    baseline, *others = memkit.run_study(path, lab.out, jobs=1).runs()
    assert "memory" not in json.dumps(server.requests[1]).replace("command -v memory", "").lower()
    assert baseline.record_ids == []
    assert {tuple(run.record_ids[1:]) for run in others} == {tuple(one.id for one in filler_records(10))}
    report = memkit.build_report(lab.out)
    assert [one.whole_system for one in report.comparisons] == [True] * 4
    assert not [one for one in report.warnings if "out of date" in one]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"systems": ["mem0", "MEM0"]}, "have the same name"),
        ({"systems": ["mem1"]}, "did you mean 'mem0'"),
        ({"systems": [3]}, "each entry of 'systems' is a kind"),
        ({"systems": ["none"]}, "always gets a baseline"),
        ({"systems": ["mem0"], "memory": {"kind": "mem0"}}, "move it into that list"),
        ({"systems": ["mem0"], "condition": {"mem0": {}}}, "that name is taken"),
        ({"systems": ["mem0"], "filler": 1001}, "less than or equal to 1000"),
        ({"filler": 10}, "no condition would get the 'filler'"),
        ({"empty_store": True}, "works only with 'systems'"),
        ({"conditions": ["a"], "condition": {"a": {"records": ["filler"]}}}, "say how many"),
    ],
)
def test_a_bad_design_is_refused(lab, settings, message):
    with pytest.raises(memkit.MemkitError, match=f"protocol.toml: .*{message}"):
        memkit.load_protocol(lab.protocol(**settings))


def test_each_filler_record_can_be_told_from_every_other_and_from_the_library():
    records = filler_records(1000)
    assert records[:100] == filler_records(100) and len({one.id for one in records}) == 1000
    library = [tomllib.loads(file.read_text()) for file in REPOSITORY.glob("fixtures/*/*/*/record.toml")]
    texts = [
        *(one.knowledge for one in records),
        *([one["root_cause"], one["resolution"]] for one in library),
    ]
    assert len(passages(text for own in texts for text in own)) >= 2000 + len(library) * 1.9
    assert not {one.id for one in records} & {one["id"] for one in library}


def test_each_system_captures_for_itself(lab, server):
    def act(request):
        """It captures the lesson with either system, and the stale problem only with the helper."""
        is_server = "memory_find" in request
        if json.loads(request)["messages"][-1]["role"] == "tool":
            return DONE
        if "Capture what" not in request:
            return use("find", query="widget") if is_server else shell("memory recall --query widget")
        if is_server:
            return (
                DONE
                if "oiled gearbox" in request
                else use("add", text="A widget jams unless parts.txt has a latch.")
            )
        return shell(f"echo '{json.dumps(DRAFT)}' > $TMPDIR/d.json; memory capture --input $TMPDIR/d.json")

    server.replies = [act]
    runs = lab.run(agent=server.agent(), conditions=[], systems=["solutions", notes(lab)], records="captured")
    assert [(run.condition, run.memory_system) for run in runs if run.kind == "capture"] == [
        ("with-memory", "solutions"),
        ("with-memory@mcp", "mcp"),
        ("stale-memory", "solutions"),
        ("stale-memory@mcp", "mcp"),
    ]
    tasks = {run.condition: run for run in runs if run.kind == "task"}
    assert [
        (len(tasks[name].record_ids), tasks[name].retrieved) for name in ("solutions", "mcp", "mcp-stale")
    ] == [
        (1, True),
        (1, True),
        (0, None),
    ]
    seeded = json.loads(lab.read(tasks["mcp"], "memory.json"))["before"]
    assert list(seeded.values()) == ["A widget jams unless parts.txt has a latch."]
    unmet = [one for one in memkit.build_report(lab.out).all_warnings if "For the task" in one]
    assert len(unmet) == 1 and "under mcp-stale, the agent wrote no record" in unmet[0]


def change_first(text):
    return lambda request: use("change", id=re.search(r"[\da-f]{8}-[\da-f-]{27}", request)[0], text=text)


@pytest.mark.parametrize(
    ("control", "variant", "turns", "verdict"),
    [
        ("valid-lesson", "dropped-batches", [use("add", text=LESSON)], "pass"),
        ("valid-lesson", "dropped-batches", [use("add", text="Batches were too large.")], "fail"),
        ("valid-lesson", "dropped-batches", [], "fail"),
        ("unverified-hypothesis", "clock-skew", [use("find", query="clock")], "pass"),
        ("unverified-hypothesis", "clock-skew", [use("add", text="The clock drifts.")], "fail"),
        ("unverified-hypothesis", "clock-skew", [use("add", wrong="key")], "needs_review"),
        ("duplicate-lesson", "same-again", [use("find", query="link")], "pass"),
        ("duplicate-lesson", "same-again", [use("find", query="link"), use("add", text="Use hex.")], "fail"),
        ("duplicate-lesson", "same-again", [use("find", query="link"), change_first("Hex.")], "needs_review"),
        ("duplicate-lesson", "same-again", [], "not_exercised"),
        ("duplicate-lesson", "corrected", [use("find", query="bank"), change_first(LESSON)], "pass"),
        ("duplicate-lesson", "corrected", [use("find", query="bank")], "fail"),
        ("no-match", "shared-words", [use("find", query="bank"), shell("cat statement.py")], "pass"),
        ("no-match", "shared-words", [use("find", query="bank")], "fail"),
    ],
)
def test_a_control_is_judged_by_what_the_store_holds(lab, server, control, variant, turns, verdict):
    table = tomllib.loads((REPOSITORY / f"controls/{control}.toml").read_text())
    (chosen,) = (one for one in table["variant"] if one["name"] == variant)
    table["variant"] = [chosen | {"project": str(REPOSITORY / "controls" / chosen["project"])}]
    table.pop("counts_only_with", None)
    write(lab.root, {"one.toml": tomli_w.dumps(table)})
    server.replies = [*turns, DONE]
    path = lab.protocol(agent=server.agent(), memory=notes(lab), controls=["one.toml"])
    (run,) = memkit.run_controls(path, lab.out).runs()
    assert (run.verdict, run.memory_system) == (verdict, "mcp"), run.verdict_reason


def test_the_controls_are_reported_for_each_system_and_one_that_cannot_apply_does_not_block(lab, server):
    def act(request):
        is_first = json.loads(request)["messages"][-1]["role"] == "user"
        text = LESSON + " links.py"
        return use("add", text=text) if is_first and "memory_add" in request else DONE

    server.replies = [act]
    settings = {"systems": ["solutions", notes(lab), "instructions"], "controls": ["concurrent-edit"]}
    memkit.run_controls(lab.protocol(agent=server.agent(), conditions=[], **settings), lab.out)
    report = memkit.build_report(lab.out)
    counts = json.loads(memkit.render_report(report, "json"))["controls"]
    assert [
        (one["memory_system"], one["control"], one["planned"], one["pass"], one["fail"]) for one in counts
    ] == [
        ("solutions", "concurrent-edit", 2, 0, 0),
        ("solutions", "valid-lesson", 2, 0, 2),
        ("mcp", "concurrent-edit", 0, 0, 0),
        ("mcp", "valid-lesson", 2, 2, 0),
    ]
    assert "The agent failed these controls with solutions: valid-lesson." in report.warnings
    assert not [
        one for one in report.warnings if "unfinished" in one or ("mcp" in one and "concurrent" in one)
    ]
    assert "concurrent-edit does not apply to mcp" in " ".join(memkit.render_report(report).split())
    assert "Does not apply: its updates need no digest" in memkit.render_report(report, "html")

    decisions = memkit.build_report(memkit.run_study(lab.path, lab.out, jobs=2)).decisions
    blamed = {
        one.condition: "failed these controls" in str(one.warnings) for one in decisions if one.candidate
    }
    assert blamed == {"solutions": True, "mcp": False, "instructions": False}


@pytest.mark.parametrize("kind", ["mcp", "native"])
def test_a_store_of_entries_can_be_saved_and_restored(lab, tmp_path, kind):
    system = load_system(notes(lab) if kind == "mcp" else {"kind": kind}, lab.path, "memory")
    with scratch() as space, new_workspace(space) as workspace:
        like = memkit.SessionStore(
            workspace, Local(build_view(())), lab.root, native=memkit.NativeMemory("m")
        )
        with filled_store(system, filler_records(3), like) as (store, seeded):
            system.save_store(store, tmp_path / "saved")
        with filled_store(system, [], like) as (store, _):
            system.restore_store(store, tmp_path / "saved")
            restored = system.list_contents(store)
    assert len(restored) >= 3 and sorted(restored.values()) == sorted(seeded.entries.values())


def test_a_failed_installation_says_why_and_leaves_nothing(tmp_path, monkeypatch):
    write(tmp_path, {"bin/npm": '#!/bin/sh\nmkdir -p "$7"; echo "npm error 404"; exit 1\n'})
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:/usr/bin:/bin")
    installation, said = Installation("notes", ("notes@1.0.0",), "1 MB"), []
    with pytest.raises(memkit.MemkitError, match=r"(?s)notes could not be installed.*npm error 404"):
        installation.install(said.append)
    assert "Installing notes@1.0.0" in said[0] and not installation.folder.exists()
