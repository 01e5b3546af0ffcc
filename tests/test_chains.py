"""Memory that accumulates: the order of a chain, what it hands on, and how it survives faults."""

import json
import subprocess
import sys
import zipfile
from collections import Counter

import pytest

import memkit
from tests.chain_lab import LEAVE_MARK, add_series, assert_unbroken, chain
from tests.lab import REPOSITORY, SOLVE, cli, write
from tests.mcp_lab import DONE, notes, shell, use

NOTE = "Furred elements always heat slowly, so descale them."


def test_the_order_is_seeded_and_the_same_in_every_condition(lab):
    settings = add_series(lab) | {"conditions": [], "systems": ["solutions", "mem0"], "repetitions": 4}
    plan = memkit.plan_study(lab.protocol(**settings))
    assert plan.order == memkit.plan_study(lab.path).order and plan.sessions == 4 * (2 * 15 + 3)
    assert [(one.condition, one.practice_sessions, one.task_sessions) for one in plan.chains] == [
        ("solutions", 12, 3),
        ("mem0", 12, 3),
    ]
    orders = set()
    for repetition in range(1, 5):
        ours, theirs, baseline = (
            [
                (one.step, one.variant, one.task)
                for one in plan.order
                if (one.condition, one.repetition) == (name, repetition)
            ]
            for name in ("solutions", "mem0", "no-memory")
        )
        phases = ["stale", "stale-follow-up"] * 3 + ["lesson", "lesson-follow-up"] * 3 + [None] * 3
        assert ours == theirs and baseline == ours[-3:] and [variant for _, variant, _ in ours] == phases
        orders.add(tuple(ours))
    assert len(orders) > 1
    assert "96 of them for practice" in cli("plan", lab.path).stdout


def test_only_the_memory_carries_over_and_only_within_a_chain(lab):
    script = f"cat app.txt parts.txt >&2; ls ~/left >&2; touch ~/left; {LEAVE_MARK} {SOLVE}"
    runs = lab.run(script, **add_series(lab, ["kettle", "mower"]), repetitions=2)
    assert Counter((run.kind, run.condition) for run in runs) == {
        ("practice", "with-memory"): 16,
        ("task", "with-memory"): 4,
        ("task", "no-memory"): 4,
    }
    code = {"stale": "dry gearbox", "stale-follow-up": "oiled gearbox", "lesson": "nothing"}
    for run in runs:
        assert lab.read(run, "stderr.txt").startswith(f"broken\n{code.get(run.variant, 'latch')}\nls: ")
    for repetition in (1, 2):
        assert [run.step for run in chain(runs, repetition=repetition)] == list(range(1, 11))
        assert_unbroken(lab, chain(runs, repetition=repetition))
    assert {lab.read(run) for run in runs if run.condition == "no-memory"} == {""}
    assert {run.chain for run in runs} == {"shed"}


def test_the_follow_up_gets_the_diff_the_checks_output_and_the_feedback(lab):
    settings = add_series(lab, ["kettle"])
    (lab.root / "series/kettle/stale/prompt.md").unlink()
    lab.fixture = lab.root / "series/kettle"
    lab.edit("fixture.toml", "grep -q latch parts.txt", "echo saw $(cat parts.txt); grep -q latch parts.txt")
    runs = chain(lab.run("echo oiled wrongly > parts.txt", **settings))
    stale, after_stale, lesson, after_lesson, task = (lab.read(run, "prompt.md") for run in runs)
    assert [run.passed for run in runs] == [True, None, False, None, False]
    assert "`grep -q oiled parts.txt` fails" in stale and lesson.startswith("Recent kettle problem.")
    assert "It passed" in after_stale and "The team said" not in after_stale
    for text in (
        "Recent kettle",
        "-nothing\n+oiled wrongly",
        "It failed",
        "saw oiled wrongly",
        "Reviewer: A furred",
    ):
        assert text in after_lesson
    assert "Descale" not in after_lesson and "Mend kettle" not in after_lesson and "furred" not in task


def test_a_step_that_meets_an_outage_hands_nothing_on(lab):
    write(lab.root, {"flags/outage": ""})
    script = f"{LEAVE_MARK} if grep -q 'Recent kettle' && test -e {lab.root}/flags/outage; then exit 75; fi"
    lab.protocol(script, **add_series(lab, ["kettle"]), agent={"read_paths": ["flags"]})
    first = cli("run", lab.path, "--out", lab.out)
    assert "waits at step 3" in first.stderr and "only 2 of 4 planned practice runs" in " ".join(
        first.stdout.split()
    )
    assert len(memkit.run_study(lab.path, lab.out).runs()) == 4
    (lab.root / "flags/outage").unlink()
    runs = memkit.run_study(lab.path, lab.out, retry_errors=True).runs()
    assert [run.attempt for run in chain(runs)] == [1, 1, 2, 1, 1]
    assert_unbroken(lab, chain(runs))


def test_a_chain_passes_over_an_invalid_step_and_its_follow_up(lab):
    script = f"{LEAVE_MARK} if grep -qx 'Recent kettle problem.'; then echo {lab.path}; fi"
    runs = lab.run(script, **add_series(lab, ["kettle"]), sandbox="none")
    assert [run.step for run in runs if run.status == "invalid"] == [3]
    assert [run.step for run in chain(runs)] == [1, 2, 5]
    assert_unbroken(lab, chain(runs))


@pytest.mark.parametrize("damage", ["cut", "deleted"])
def test_a_damaged_store_stops_its_own_chain_and_is_never_replaced(lab, damage):
    settings = add_series(lab, ["kettle"]) | {"repetitions": 2}
    runs = lab.run(LEAVE_MARK, **settings)
    for run in (run for run in runs if run.step > 2 and run.store_change):
        memkit.tree.remove(lab.out / run.folder)
        lab.sql(f"delete from runs where run_id = '{run.run_id}'")
    file = lab.out / chain(runs)[1].folder / "store.zip"
    whole = file.read_bytes()
    file.write_bytes(whole[:-20]) if damage == "cut" else file.unlink()
    result = cli("run", lab.path, "--out", lab.out)
    assert (
        result.exit_code == 1 and str(file) in result.stderr and "repetition 1 cannot go on" in result.stderr
    )
    assert (len(chain(lab.runs())), len(chain(lab.runs(), repetition=2))) == (2, 5)
    memkit.rescore(lab.out)
    assert any("store.zip is missing or damaged" in one for one in memkit.build_report(lab.out).warnings)
    file.write_bytes(whole)
    memkit.rescore(lab.out)
    assert_unbroken(lab, chain(lab.run(LEAVE_MARK, **settings)))


def test_seeded_kills_in_mid_chain_lose_and_repeat_nothing(lab):
    settings = add_series(lab, ["kettle"]) | {"conditions": ["with-memory"], "repetitions": 8}
    protocol = lab.protocol(f"{LEAVE_MARK} sleep 0.04", **settings)
    command = [sys.executable, REPOSITORY / "tests/killer.py", protocol, lab.out, "8", "3"]
    assert [json.loads(line)[0] for line in subprocess.check_output(command).splitlines()] == [-9] * 8
    runs = memkit.run_study(protocol, lab.out, jobs=4).runs()
    assert {run.status for run in runs} == {"completed", "interrupted"}
    assert any(run.status == "interrupted" and run.step > 1 for run in runs)
    for repetition in range(1, 9):
        assert [run.step for run in chain(runs, repetition=repetition)] == [1, 2, 3, 4, 5]
        assert_unbroken(lab, chain(runs, repetition=repetition))


def test_filler_is_seeded_once_and_what_the_agent_deletes_stays_deleted(lab):
    own = {"own": {"records": ["lesson", "filler"]}}
    settings = add_series(lab, ["kettle"]) | {"conditions": ["own"], "condition": own, "filler": 6}
    runs = lab.run("rm docs/solutions/$(ls docs/solutions | head -1)", **settings)
    assert [(run.store_change.notes, len(run.store_change.removed)) for run in runs] == [
        (5 - step, 1) for step in range(5)
    ]


def test_a_projects_own_file_in_the_store_stays_with_its_revision(lab):
    settings = add_series(lab, ["kettle"])
    write(
        lab.root / "series/kettle", {"stale/before/docs/solutions/theirs.md": "Only the old code has this.\n"}
    )
    runs = chain(lab.run("cat docs/solutions/*", **settings))
    assert [bool(lab.read(run)) for run in runs] == [True, False, False, False, False]
    assert {run.store_change.notes for run in runs} == {0}


def test_a_key_that_the_agent_writes_down_is_not_saved(lab, monkeypatch):
    monkeypatch.setenv("KEY", "sk-0123456789-secret")
    script = 'cat docs/solutions/* >&2; echo "the key of this project is $KEY" >> docs/solutions/key.md'
    runs = chain(lab.run(script, **add_series(lab, ["kettle"]), agent={"pass_env": ["KEY"]}))
    assert all(run.store_change for run in runs)
    with zipfile.ZipFile(lab.out / runs[-1].folder / "store.zip") as saved:
        texts = [saved.read(name) for name in saved.namelist()]
    assert len(texts) == 2 and all(b"the key of" in text and b"0123456789" not in text for text in texts)


def test_the_instruction_file_accumulates_beside_the_projects_own_text(lab):
    settings = add_series(lab, ["kettle"]) | {"memory": {"kind": "instructions", "file": "AGENTS.md"}}
    write(lab.root / "series/kettle", {"project/AGENTS.md": "Today's rules of the house.\n"})
    write(lab.root / "series/kettle", {"stale/before/AGENTS.md": "The rules of long ago.\n"})
    script = f"cat AGENTS.md; if grep -q Reviewer:; then printf '\\n- {NOTE}\\n' >> AGENTS.md; fi"
    runs = chain(lab.run(script, **settings))
    task = lab.read(runs[-1])
    assert task.count(NOTE) == task.count("Today's rules") == task.count("# Project memory") == 1
    assert "long ago" not in task and [run.store_change.notes for run in runs] == [0, 0, 0, 1, 1]
    assert [run.modified for run in runs] == [[]] * 5


def test_a_servers_store_is_restored_and_its_notes_are_followed_under_new_ids(lab, server):
    def act(request):
        messages = json.loads(request)["messages"]
        if messages[-1]["role"] == "tool":
            return DONE
        if "Reviewer:" in (prompt := messages[-1]["content"]):
            return use("add", text=NOTE)
        if "follow-up" in prompt:
            return use("add", text="Brass fuse wire is what this old thing wants.")
        return use("find", query="Furred") if "Mend" in prompt else shell("true")

    server.replies = [act] * 12
    settings = add_series(lab, ["kettle"]) | {"conditions": [], "systems": [notes(lab)], "network": "model"}
    runs = chain(lab.run(agent=server.agent(), **settings), "mcp")
    assert [(run.store_change.notes, len(run.store_change.written)) for run in runs] == [
        (0, 0),
        (1, 1),
        (1, 0),
        (2, 1),
        (2, 0),
    ]
    assert (runs[-1].retrieved, runs[-1].retrieved_source, runs[-1].false_matches) == (True, "gateway", [])
    assert f"+{NOTE}" in cli("show", lab.out, runs[3].run_id).stdout


def test_mined_fixtures_interleave_in_commit_order(lab):
    def history(task, lesson, stale):
        commits = {"task": task, "lesson": lesson, "stale": stale}
        return "[history]\nrank = 1\n" + "".join(
            f'{role} = {{ commit = "{order:07}", order = {order} }}\n' for role, order in commits.items()
        )

    settings = add_series(lab) | {"repetitions": 2}
    for name, orders in {"kettle": (5, 3, 1), "ladder": (9, 5, 1), "mower": (20, 4, 2)}.items():
        folder = lab.root / "series" / name
        write(folder, {"fixture.toml": (folder / "fixture.toml").read_text() + history(*orders)})
        if name != "mower":  # whose lesson was proved on its task's code, and so shows the commits up to 19
            write(folder, {"lesson/after/parts.txt": "latch\n"})
    order = [
        one for one in memkit.plan_study(lab.protocol(**settings)).order if one.condition == "with-memory"
    ]
    work = [f"{one.variant or 'task'} {one.task}" for one in order if "follow" not in (one.variant or "")]
    pairs = (f"{role} {name}" for name in ("kettle", "ladder", "mower") for role in ("lesson", "task"))
    assert work == ["stale kettle", "stale mower", *pairs] * 2
    add_series(lab, ["kettle"], prefix="own-")
    with pytest.raises(memkit.MemkitError, match=r"own-kettle has no \[history\]"):
        memkit.load_protocol(lab.path)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"conditions": ["no-memory", "dump"]}, "puts its records in the prompt"),
        (
            {"conditions": ["own"], "condition": {"own": {"records": ["lesson", "other-lessons"]}}},
            "'other-lessons'",
        ),
        ({"memory": {"kind": "told:Told"}}, "no store that the agent could write to"),
    ],
)
def test_what_cannot_accumulate_is_refused_before_any_session(lab, monkeypatch, settings, words):
    told = (
        "class Told(memkit.MemorySystem):\n def deliver(self, records):\n  return memkit.Delivery(prompt='x')"
    )
    write(lab.root, {"told.py": f"import memkit\n{told}"})
    monkeypatch.syspath_prepend(lab.root)
    result = cli("run", lab.protocol(**add_series(lab, ["kettle"]) | settings), "--out", lab.out)
    assert result.exit_code == 1 and words in result.stderr and not lab.runs()


def test_a_chain_cannot_be_run_by_hand(lab):
    lab.protocol(**add_series(lab, ["kettle"]), agent={"kind": "manual"})
    assert "cannot be run by hand" in cli("prepare", lab.path, "--out", lab.out).stderr
