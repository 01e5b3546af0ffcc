"""Conditions, memory systems, corpora and what was pulled from them."""

import json
import re
import shlex
import subprocess
import sys

import pytest

import memkit
from tests.lab import (
    ALL_CONDITIONS,
    FIXTURE,
    LESSON_ADVICE,
    RECALL,
    REPOSITORY,
    SOLVE,
    STALE_ADVICE,
    cli,
    write,
)

OTHER_ADVICE = "Tighten the belt of the printer drum by hand."
NOTE = (
    "\ufeff---\r\ntitle: Belts: why they slip\r\ntags: "
    "[belt]\r\n---\r\n\r\n## Solution\r\n\r\nWax the pulley of the conveyor twice.\r\n"
)


@pytest.fixture
def two(lab):
    """The widget, whose runs are the ones looked at, and a printer that lends its lesson."""
    record = (
        FIXTURE["lesson/record.toml"]
        .replace(LESSON_ADVICE, OTHER_ADVICE)
        .replace("A latch holds the crank", "Dust holds the drum")
    )
    record = record.replace("latch", "belt").replace("widget", "printer").replace("jam", "smear")
    write(lab.add_fixture("zprinter"), {"lesson/record.toml": record})
    write(
        lab.root,
        {"notes/deep/Slipping Belts.md": NOTE, "rules.md": "Be brief.\n", "ballast.md": "Ballast.\n"},
    )
    return lab


@pytest.fixture
def helper(lab):
    write(lab.root, {"tools/helper.py": (REPOSITORY / "tests/other_helper.py").read_text()})
    return {"kind": "helper", "command": [sys.executable, "-S", "tools/helper.py"]}


def by_condition(runs):
    return {run.condition: run for run in runs if run.task == "widget"}


def test_each_built_in_condition_gives_what_it_says_and_the_report_says_so(two):
    names = ["no-memory", "with-memory", "placebo-memory", "explicit-recall", "dump", "dump-growth"]
    runs = by_condition(
        two.run("ls docs/solutions", conditions=names, corpora=["notes"], ballast="ballast.md")
    )
    prompts = {name: two.read(run, "prompt.md") for name, run in runs.items()}
    assert [two.read(runs[name]).split() for name in names] == [
        [],
        ["latch.md"],
        ["belt.md"],
        ["latch.md"],
        [],
        [],
    ]
    assert (
        prompts["no-memory"]
        == prompts["with-memory"]
        == prompts["placebo-memory"]
        != prompts["explicit-recall"]
    )
    assert all(prompt.startswith("Ballast.") and STALE_ADVICE not in prompt for prompt in prompts.values())
    dumped = [
        [text in prompts[name] for text in (LESSON_ADVICE, OTHER_ADVICE, "Wax the")] for name in names[-3:]
    ]
    assert dumped == [[False] * 3, [True, True, False], [True] * 3]
    assert (runs["dump"].retrieved, runs["dump"].false_matches, runs["placebo-memory"].retrieved) == (
        True,
        ["belt"],
        None,
    )
    report = memkit.build_report(two.out)
    assert [one.whole_system for one in report.comparisons] == [False, False, True, True, True]
    assert (report.contrasts[-1].whole_system, len(report.contrasts[-1].differences)) == (False, 1)
    assert "the prompt names the helper: no vs. yes" in cli("report", two.out, "--full").stdout


def test_a_lone_fixture_borrows_a_shipped_placebo(lab):
    run = lab.run_one(condition="placebo-memory")
    assert run.status == "completed" and len(run.record_ids) == 1 and run.record_ids != ["latch"]


@pytest.mark.parametrize("changed", ["rules.md", "ballast.md", "notes/deep/Slipping Belts.md"])
def test_what_a_condition_reads_is_frozen(two, changed):
    mine = {"mine": {"records": ["notes"], "preamble": "rules.md"}}
    two.run(conditions=["mine"], condition=mine, ballast="ballast.md")
    assert (two.out / "context/mine.preamble.md").read_text() == "Be brief.\n"
    write(two.root, {changed: "Another text."})
    assert f"{changed.split('/')[0]} differs" in cli("run", two.path, "--out", two.out).stderr
    assert "out of date" in memkit.build_report(two.out).warnings[0]


def test_notes_can_be_recalled_and_their_status_is_unknown(two):
    script = "memory recall --query 'conveyor pulley'"
    run = two.run(script, conditions=["mine"], condition={"mine": {"records": ["./notes"]}})[0]
    (found,) = json.loads(two.read(run))["results"]
    assert (found["title"], found["evidenceStatus"], found["contentStatus"]) == (
        "Belts: why they slip",
        "unknown",
        "consistent",
    )
    assert (run.evidence_status, run.false_matches) == ("unknown", ["slipping-belts"])


def test_selection_counts_listed_and_opened_apart_and_leaves_neutral_ids_out(two):
    receipt = 'echo "I used nothing" > "$MEMKIT_RECEIPT"'
    script = f"{RECALL}; memory recall --query printer; memory inspect --id latch; {receipt}"
    mine = {"mine": {"records": ["lesson", "gearbox", "belt"]}}
    run = two.run(script, conditions=["mine"], condition=mine, repetitions=2)[0]
    assert (run.selection.listed, run.selection.opened, run.selection.poison) == (
        ["belt", "gearbox", "latch"],
        ["latch"],
        ["gearbox"],
    )
    assert (run.selection.precision, run.selection.recall, run.selection.opened_precision) == (0.5, 1, 1)
    assert run.selection.context_tokens_estimate == pytest.approx(len(two.read(run)) / 4, abs=2)
    report = memkit.build_report(two.out)
    assert (report.tasks[0].pulled.stability, report.tasks[0].pulled.poison.count) == (1, 2)
    document = report.model_dump()
    assert "I used nothing" in str(document.pop("self_reported")) and "I used nothing" not in str(document)


def test_one_run_has_no_stability_and_an_unseen_one_no_recall(lab):
    lab.run_one(RECALL, "with-memory")
    assert memkit.build_report(lab.out).tasks[0].pulled.stability is None
    lab.out = lab.root / "unseen"
    assert lab.run_one("cat docs/solutions/*", "with-memory").selection.recall is None


@pytest.mark.parametrize("own", [{}, {"project/AGENTS.md": "Our rules."}])
def test_instructions_are_out_of_git_status_and_of_the_work(lab, own):
    write(lab.fixture, own)
    lab.set_check("! grep -rq latch.before . && sh $MEMKIT_CHECK/check.sh")
    script = f"git status --short >&2; cat AGENTS.md; command -v memory; {SOLVE}"
    runs = lab.run(script, conditions=ALL_CONDITIONS[:2], memory={"kind": "instructions"})
    assert [LESSON_ADVICE in lab.read(run) for run in runs] == [False, True]
    for run in runs:
        assert (run.passed, run.created, run.modified, lab.read(run, "stderr.txt")) == (
            True,
            [],
            ["app.txt"],
            "",
        )
        assert ("Our rules." in lab.read(run)) == bool(own) and "bin/memory" not in lab.read(run)
    assert runs[1].retrieved is None  # nothing shows that this agent loads the file
    lab.out = lab.root / "edited"
    run = lab.run_one("echo Mine. >> AGENTS.md", "with-memory", memory={"kind": "instructions"})
    assert run.created == run.modified == [] and "Mine." in lab.read(run, "memory.json")


def test_an_agent_that_loads_no_file_gets_instructions_in_its_prompt(lab, server):
    run = lab.run_one(condition="with-memory", agent=server.agent(), memory={"kind": "instructions"})
    assert run.retrieved and LESSON_ADVICE in json.dumps(server.requests[0])


@pytest.mark.parametrize("records", ["authored", "captured"])
def test_another_helper_is_seeded_through_its_own_capture_and_its_calls_are_logged(lab, helper, records):
    runs = lab.run(agent={"kind": "scripted"}, conditions=ALL_CONDITIONS, memory=helper, records=records)[-3:]
    assert [(run.passed, run.retrieved, run.evidence_status) for run in runs] == [
        (False, None, None),
        (True, True, "unchanged"),
        (False, True, "changed"),
    ]
    assert "docs/solutions/other/" in lab.read(runs[1], "memory.json") and runs[1].modified == ["app.txt"]


@pytest.mark.parametrize(("fault", "verdicts"), [({}, {"pass"}), ({"fault": "concurrent-edit"}, {"fail"})])
def test_the_controls_run_on_another_helper(lab, helper, fault, verdicts):
    protocol = lab.protocol(agent={"kind": "scripted", "script": "careful", **fault}, memory=helper)
    runs = memkit.run_controls(
        protocol, lab.out, only=["concurrent-edit"] + ["duplicate-lesson"] * (not fault)
    ).runs()
    assert {run.verdict for run in runs if not fault or run.control == "concurrent-edit"} == verdicts


def test_another_helper_works_by_hand(lab, helper):
    protocol = lab.protocol(agent={"kind": "manual"}, conditions=["with-memory"], memory=helper)
    prepared = memkit.prepare_run(protocol, lab.out)
    subprocess.run([prepared.helper, "recall", "--query", "x"], cwd=prepared.workspace, check=True)
    assert memkit.finish_run(lab.out, prepared.run_id).retrieved


def test_the_documented_memory_system_works(lab, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/conditions.md").read_text(), re.DOTALL)[1]
    write(lab.root, {"plugins/my_memory.py": code})
    monkeypatch.syspath_prepend(lab.root / "plugins")
    run = lab.run_one("git status --short; cat wiki/*", "with-memory", memory={"kind": "my_memory:Wiki"})
    assert (
        lab.read(run).startswith("(record latch)")
        and run.created == []
        and "wiki/" in lab.read(run, "prompt.md")
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"conditions": ["dumb"]}, "'dumb' is not a condition; did you mean 'dump'?"),
        ({"conditions": ["dump-growth"]}, "list their folders in 'corpora'"),
        (
            {"conditions": ["a"], "condition": {"a": {"records": ["lach"]}}},
            "'lach', which is not the id of any record",
        ),
        ({"conditions": ["a"], "condition": {"a": {"preamble": "none.md"}}}, "none.md, which is not a file"),
        ({"condition": {"a": {}}}, "defined but would not run"),
        ({"condition": {"dump": {}}}, "'dump' is built in"),
        ({"conditions": ["explicit-recall"], "memory": {"kind": "instructions"}}, "has none"),
        (
            {"conditions": ["with-memory"], "memory": {"kind": "helper", "command": ["true"]}},
            "did not capture latch",
        ),
    ],
)
def test_what_is_unknown_is_refused_by_name(lab, settings, words):
    result = cli("run", lab.protocol(**settings), "--out", lab.out)
    assert result.exit_code == 1 and words in result.stderr and lab.runs() == []


def test_an_unknown_expected_record_is_refused(lab):
    lab.edit("fixture.toml", "[task]", '[task]\nexpect = ["no-such"]')
    assert "'no-such', which is not the id of any record" in cli("plan", lab.protocol()).stderr


def test_instructions_outlast_a_stash_and_never_leak_into_the_work(lab):
    write(lab.fixture, {"project/AGENTS.md": "Our rules.\n"})
    memory = {"kind": "instructions"}
    run = lab.run_one(
        f"{SOLVE}; git stash; git stash pop; git reset --hard; cat AGENTS.md", "with-memory", memory=memory
    )
    assert LESSON_ADVICE in lab.read(run) and run.notes == []
    lab.out = lab.root / "edited"
    run = lab.run_one("sed -i '/<!--/d' AGENTS.md", "with-memory", memory=memory)
    assert "latch" not in lab.read(run, "diff.patch") and "changed or removed" in run.notes[0]
    assert "Memory system: instructions" in memkit.render_report(memkit.build_report(lab.out), "markdown")


def test_a_record_read_by_any_way_is_pulled(lab):
    command = "find docs -name '*.md' | xargs cat"
    call = {"tool_call_id": "1", "function_name": "shell", "arguments": {"command": command}}
    result = {"results": [{"source_call_id": "1", "content": LESSON_ADVICE}]}
    step = {"step_id": 1, "source": "agent", "message": "", "tool_calls": [call], "observation": result}
    atif = {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": [step]}
    run = lab.run_one(f'echo {shlex.quote(json.dumps(atif))} > "$MEMKIT_TRAJECTORY"', "with-memory")
    assert (run.selection.opened, run.selection.recall) == (
        ["latch"],
        1,
    ) and run.selection.context_tokens_estimate
