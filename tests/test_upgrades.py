"""A study resumes after memkit or a shipped protocol has changed, and says what that means."""

import json
import shutil

import pytest

import memkit
from memkit.agents import scripted
from memkit.memory import command
from memkit.memory.systems import solutions
from memkit.study.freezing import behaviour
from tests.lab import SOLVE, cli, contents, write

FIX = "checks now get a clean build"


def warnings_about(lab, words):
    return [warning for warning in memkit.build_report(lab.out).warnings if words in warning]


def declare(monkeypatch, **keys):
    monkeypatch.setattr(behaviour, "CHANGES", [*behaviour.CHANGES, behaviour.Change(FIX, **keys)])


def test_a_change_of_code_alone_is_a_note_and_no_warning(lab, monkeypatch):
    lab.protocol(agent={"kind": "scripted"}, repetitions=2)
    memkit.run_study(lab.path, lab.out)
    before = memkit.build_report(lab.out)
    shutil.rmtree(lab.out / lab.runs()[1].folder)
    lab.sql("delete from runs where repetition = 2")
    for sources, name in ((command.helper_source(), "cli.py"), (scripted.PROGRAM.sources, "scripted.py")):
        monkeypatch.setitem(sources, name, sources[name] + b"# reworded\n")
    first, second = memkit.run_study(lab.path, lab.out).runs()
    after = memkit.build_report(lab.out)
    assert second.graded and first.agent_version != second.agent_version
    assert first.protocol_fingerprint == second.protocol_fingerprint == after.protocol_fingerprint
    assert after.warnings == before.warnings
    (note,) = set(after.notes) - set(before.notes)
    assert "the memory helper" in note and "the agent's program" in note and "1 run from before" in note


def test_a_change_of_behaviour_is_said_once_and_the_two_kinds_of_run_are_told_apart(lab, monkeypatch):
    lab.run(SOLVE, repetitions=2)
    declare(monkeypatch)
    resumed = cli("run", lab.protocol(SOLVE, repetitions=3), "--out", lab.out)
    assert resumed.exit_code == 0 and FIX in resumed.stderr
    assert FIX not in cli("run", lab.protocol(SOLVE, repetitions=4), "--out", lab.out).stderr
    (warning,) = warnings_about(lab, FIX)
    assert "2 runs from before the change and 2 from after it" in warning
    old = lab.runs()[0].protocol_fingerprint
    assert [run.protocol_fingerprint for run in lab.runs()] == [old, old, f"{old}~1", f"{old}~1"]
    cli_rows = cli("runs", lab.out, "--format", "json").stdout
    write(lab.root, {"rows.json": cli_rows})
    assert len(memkit.build_report(memkit.import_runs(lab.root / "rows.json", "elsewhere").study).tasks) == 2


@pytest.mark.parametrize(
    ("keys", "repetitions"),
    [({"kinds": ("capture",)}, 2), ({"affects": lambda protocol: False}, 2), ({}, 1)],
    ids=["other runs", "other protocols", "no later run"],
)
def test_a_change_that_splits_no_runs_is_no_warning(lab, monkeypatch, keys, repetitions):
    lab.run()
    declare(monkeypatch, **keys)
    runs = lab.run(repetitions=repetitions)
    assert warnings_about(lab, FIX) == [] and len({run.protocol_fingerprint for run in runs}) == 1


def test_an_older_memkit_adds_no_runs_to_a_newer_ones_study(lab, monkeypatch):
    with monkeypatch.context() as newer:
        declare(newer)
        lab.run()
    before = contents(lab.out)
    with pytest.raises(memkit.MemkitError, match="upgrade"):
        lab.run(repetitions=2)
    assert contents(lab.out) == before


def test_a_study_keeps_to_its_own_copy_of_the_shipped_skill_text(lab, monkeypatch, tmp_path):
    settings = {"conditions": ["no-memory", "own"], "condition": {"own": {"memory": "solutions"}}}
    lab.run('cat "$MEMKIT_SKILL"', **settings)
    write(tmp_path, {"new.md": "A newer skill text.\n"})
    monkeypatch.setattr(solutions, "SKILL", tmp_path / "new.md")
    texts = [lab.read(run) for run in lab.run('cat "$MEMKIT_SKILL"', repetitions=2, **settings)]
    assert texts == [(lab.out / "skill.md").read_text()] * 4 and "memory recall" in texts[0]
    assert warnings_about(lab, "out of date") == []


def test_a_study_resumes_from_its_own_protocol_after_the_original_has_changed(lab):
    texts = {"skill.md": "Old skill.\n", "ballast.md": "Old ballast.\n", "preamble.md": "Old preamble.\n"}
    write(lab.root, texts)
    settings = {"conditions": ["own"], "condition": {"own": {"preamble": "preamble.md"}}}
    settings |= {"ballast": "ballast.md", "memory": {"skill": "skill.md"}}
    lab.run("cat", **settings)
    first, second = lab.run("cat", repetitions=2, **settings)
    shutil.rmtree(lab.out / second.folder)
    lab.sql("delete from runs where repetition = 2")

    lab.protocol("cat", timeout=5, repetitions=2, **settings)
    write(lab.root, dict.fromkeys(texts, "New.\n"))
    lab.add_fixture("newcomer")
    refused, copy = cli("run", lab.path, "--out", lab.out), lab.out / "protocol.toml"
    assert refused.exit_code == 1 and str(copy) in refused.stderr and warnings_about(lab, "out of date")
    assert cli("run", copy, "--out", lab.out).exit_code == 0
    assert [lab.read(run) for run in lab.runs()] == [lab.read(first)] * 2
    assert all(text in lab.read(first) for text in texts.values())
    assert warnings_about(lab, "out of date") == []

    write(lab.fixture, {"task/prompt.md": "Another task."})
    assert "task/prompt.md" in cli("run", copy, "--out", lab.out).stderr and warnings_about(
        lab, "out of date"
    )


def test_a_study_whose_protocol_now_names_other_fixtures_points_to_its_copy(lab):
    lab.run()
    lab.protocol(fixtures=["memkit:small/*"])
    refused, copy = cli("run", lab.path, "--out", lab.out), lab.out / "protocol.toml"
    assert refused.exit_code == 1 and str(copy) in refused.stderr and "5 more were added" in refused.stderr
    assert cli("run", copy, "--out", lab.out).exit_code == 0


def test_a_copy_in_which_a_secret_was_masked_is_refused(lab, monkeypatch):
    monkeypatch.setenv("KEY", "ollama")
    lab.run("echo ollama", agent={"pass_env": ["KEY"]})
    with pytest.raises(memkit.MemkitError, match="masked"):
        memkit.load_protocol(lab.out / "protocol.toml")


def test_a_shipped_protocol_is_found_again_after_memkit_has_moved(lab):
    lab.run()
    write(
        lab.out, {"protocol.toml": lab.path.read_text().replace("fixtures/*", "../fixtures/small/env-flag")}
    )
    manifest = json.loads((lab.out / "study.json").read_text())
    manifest |= {
        "protocol_path": "../gone/protocols/demo.toml",
        "tasks": {"env-flag": manifest["tasks"]["widget"]},
    }
    write(lab.out, {"study.json": json.dumps(manifest)})
    assert [fixture.task for fixture in memkit.load_protocol(lab.out / "protocol.toml").fixtures] == [
        "env-flag"
    ]


def test_dropping_ones_own_skill_text_is_a_change_and_no_upgrade(lab):
    write(lab.root, {"mine.md": "My own advice.\n"})
    lab.run(memory={"skill": "mine.md"})
    with pytest.raises(memkit.MemkitError, match="the skill text"):
        lab.run(repetitions=2)
    assert warnings_about(lab, "out of date")


def test_the_frozen_copy_keeps_to_the_latest_limit_of_cost(lab):
    def limit():
        return memkit.load_protocol(lab.out / "protocol.toml").settings.max_cost_usd

    lab.run()
    lab.protocol(max_cost_usd=3, timeout=5)
    assert limit() == 3
    memkit.run_study(lab.out / "protocol.toml", lab.out)
    lab.path.unlink()
    assert limit() == 3
