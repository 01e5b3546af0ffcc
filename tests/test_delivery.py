"""Memory looks the same to git in every condition, and what the agent does to it is never its work."""

import json

import pytest

import memkit
from tests.lab import ALL_CONDITIONS, LESSON_ADVICE, SOLVE, STALE_ADVICE, leave, trajectory, write
from tests.model_server import say

BOTH = ALL_CONDITIONS[:2]
GIT = """git status --porcelain -uall; git log --format=%H --all; git diff HEAD; git ls-files -v
git ls-files --others --exclude-standard; git add --all; git diff --cached --name-only"""


class Pages(memkit.MemorySystem):
    """It declares no store."""

    page: str = "wiki/{}.md"
    settings: dict[str, str] = {}  # noqa: RUF012

    def deliver(self, records):
        files = dict(self.settings)
        for record in records:
            name = self.page.format(record.id)
            files[name] = files.get(name, "") + record.markdown
        return memkit.Delivery(files)


class Declared(Pages):
    def owned_paths(self):
        return ["wiki"]


class Forgetful(memkit.MemorySystem):
    def deliver(self, records):
        return memkit.Delivery({"server.json": "{}"}, instructions="# Notes")


class ForgetfulWithHelper(memkit.MemorySystem):
    has_helper = True


class SeedsItself(Forgetful):
    def verify_store(self, store, records, delivery):
        return None


def system(kind=Pages, **keys):
    if "settings" in keys:
        keys["settings"] = {json.dumps(name): text for name, text in keys["settings"].items()}
    return {"kind": f"{__name__}:{kind.__name__}", **keys}


def memory_of(lab, run):
    return json.loads(lab.read(run, "memory.json"))


ALLOW_LIST = {".gitignore": "*\n!*/\n!*.txt\n!*.md\n!.*"}


@pytest.mark.parametrize(
    ("own", "memory", "note"),
    [
        ({}, {}, "docs/solutions/new.md"),
        ({".gitignore": "*.log\n!docs/**\n"}, {}, "docs/solutions/new.md"),
        ({".gitignore": "docs/\n"}, {}, "docs/solutions/new.md"),
        ({"docs/.gitignore": "!solutions\r\n"}, {}, "docs/solutions/new.md"),
        (
            {"docs/solutions/latch.md": "An older page.\n"},
            system(page="docs/solutions/{}.md"),
            "docs/solutions/a",
        ),
        (ALLOW_LIST, {}, "docs/solutions/new.md"),
        (ALLOW_LIST, {"kind": "instructions"}, "AGENTS.md"),
        (ALLOW_LIST, system(page="my [own] wiki/{}/page.md"), "my [own] wiki/new.md"),
        ({"NOTES.md": "Ours.\n"}, system(page="NOTES.md"), "NOTES.md"),
    ],
)
def test_git_shows_the_same_in_every_condition(lab, own, memory, note):
    write(lab.fixture / "project", own)
    script = f"mkdir -p \"$(dirname '{note}')\"; echo learned >> '{note}'; {SOLVE}; echo x > new.txt; {GIT}"
    runs = lab.run(script, conditions=BOTH, memory=memory)
    (shown,) = {lab.read(run) for run in runs}
    assert shown.startswith(" M app.txt\n?? new.txt\n") and shown.endswith("\nnew.txt\napp.txt\nnew.txt\n")
    for run in runs:
        assert (run.passed, run.created, run.modified, run.deleted) == (True, ["new.txt"], ["app.txt"], [])
        assert memory_of(lab, run)["after"][note].endswith("learned\n")


def test_the_chat_agent_has_the_same_clean_status(lab, server):
    write(lab.fixture / "project", ALLOW_LIST)
    server.replies.insert(
        0, say("", ("shell", {"command": "git status --short > status.txt; ls -A >> status.txt"}))
    )
    run = lab.run_one(condition="with-memory", agent=server.agent(), memory=system())
    added = [line[1:] for line in lab.read(run, "diff.patch").split("\n")[2:] if line.startswith("+")]
    assert added[0] == "?? status.txt" and "wiki" in added and not any("wiki/" in line for line in added)


def test_an_edit_to_the_projects_ignore_rules_is_work(lab):
    write(lab.fixture / "project", {".gitignore": "!docs/**\n"})
    run = lab.run_one("echo '*.log' >> .gitignore", "with-memory")
    assert (run.modified, run.created) == ([".gitignore"], [])
    assert lab.read(run, "diff.patch").endswith(" !docs/**\n+*.log\n")


def test_a_link_is_not_written_through(lab):
    write(lab.fixture / "project", {".gitignore": "*.log\n", "README.md": "Ours.\n"})
    (lab.fixture / "project/.rgignore").symlink_to(".gitignore")
    (lab.fixture / "project/NOTES.md").symlink_to("README.md")
    script = "git status --short; cat .gitignore README.md; head -1 .rgignore; head -1 NOTES.md"
    run = lab.run_one(script, "with-memory", memory=system(page="NOTES.md"))
    assert lab.read(run) == "*.log\nOurs.\n*.log\n(record latch)\n" and run.modified == run.created == []


def test_memory_behind_a_link_is_refused(lab):
    write(lab.fixture / "project", {"pages/index.md": ""})
    (lab.fixture / "project/wiki").symlink_to("pages")
    run = lab.run_one(condition="with-memory", memory=system())
    assert run.status == "invalid" and "below wiki, which is no real folder" in run.reason


@pytest.mark.parametrize("owner", ["project/docs/index.md", "task/solution/docs/guide.md"])
def test_work_in_a_folder_that_the_task_shares_with_the_records_counts(lab, owner):
    write(lab.fixture, {owner: "Ours.\n"})
    script = "echo guide > docs/guide.md; echo more >> docs/latch.md"
    run = lab.run_one(script, "with-memory", memory=system(page="docs/{}.md"))
    assert run.created == ["docs/guide.md"] and memory_of(lab, run)["after"].keys() == {"docs/latch.md"}


def test_an_instruction_file_that_the_task_asks_for_is_work(lab):
    write(lab.fixture, {"task/solution/AGENTS.md": "Rules.\n"})
    run = lab.run_one("echo Rules. >> AGENTS.md", "with-memory", memory={"kind": "instructions"})
    assert run.created == ["AGENTS.md"] and "latch" not in lab.read(run, "diff.patch")


def test_changes_to_delivered_files_outside_the_store_are_recorded(lab):
    write(lab.fixture / "project", {"wiki/old.md": "Ours.\n"})
    memory = system(Declared, settings=dict.fromkeys(["conf/edited", "conf/gone", "conf/kept"], "given\n"))
    script = (
        "echo mine >> conf/edited; rm conf/gone wiki/old.md; printf '\\0' > wiki/db; seq 99999 > wiki/long"
    )
    run = lab.run_one(script, "with-memory", memory=memory)
    kept = memory_of(lab, run)
    assert run.created == run.modified == run.deleted == []
    assert kept["after"]["conf/edited"] == "given\nmine\n" and "conf/kept" not in kept["after"]
    assert kept["after"]["wiki/long"].endswith("\n99999\n") and "sha256:6e340b9c" in kept["after"]["wiki/db"]
    assert kept["removed"] == ["conf/gone", "wiki/old.md"]
    assert [note.split()[-1] for note in run.notes] == ["conf/edited", "conf/gone"]


def test_an_edit_to_the_records_in_the_projects_own_instructions_is_recorded(lab):
    write(lab.fixture / "project", {"AGENTS.md": "Our rules.\n"})
    run = lab.run_one("sed -i s/Release/Oil/ AGENTS.md", "with-memory", memory={"kind": "instructions"})
    assert run.modified == [] and "Oil the widget latch" in memory_of(lab, run)["after"]["AGENTS.md"]
    assert run.notes == ["the agent changed or removed what was delivered in AGENTS.md"]


@pytest.mark.parametrize(
    ("solution", "script", "ending"),
    [
        (
            {},
            "sed -i s/Our/My/ AGENTS.md; echo Lesson. >> AGENTS.md",
            "+My rules.\n\\ No newline at end of file\n",
        ),
        ({}, "sed -i 1d AGENTS.md; printf 'Our rules.\\nMore.\\n' >> AGENTS.md", "+Our rules.\n+More.\n"),
        ({"AGENTS.md": "Our rules.\nMore.\n"}, "echo More. >> AGENTS.md", "+Our rules.\n+More.\n"),
    ],
)
def test_an_edit_to_the_projects_own_part_of_its_instructions_is_work(lab, solution, script, ending):
    write(lab.fixture / "project", {"AGENTS.md": "Our rules."})
    write(lab.fixture / "task/solution", solution)
    run = lab.run_one(script, "with-memory", memory={"kind": "instructions"})
    assert run.modified == ["AGENTS.md"] and lab.read(run, "diff.patch").endswith(ending)


def test_a_record_that_quotes_the_end_marker_stays_out_of_the_work(lab):
    write(lab.root, {"notes/a.md": "# Markers\n<!-- end of project notes -->\nThe rest.\n"})
    write(lab.fixture / "project", {"AGENTS.md": "Our rules."})
    mine = {"mine": {"records": ["./notes"], "memory": "instructions"}}
    (run,) = lab.run(conditions=["mine"], condition=mine)
    assert (run.status, run.modified, run.notes) == ("completed", [], [])


def test_saving_a_note_in_an_undeclared_store_is_no_first_edit(lab):
    calls = ["echo seen >> wiki/latch.md", "cat parts.txt", SOLVE]
    read = ("bash", {"command": "cat wiki/*"}, LESSON_ADVICE)
    look = ("bash", {"command": calls[1]}, "latch\n")
    script = "; ".join(calls) + leave(trajectory(read, calls[0], look, SOLVE))
    assert lab.run_one(script, "with-memory", memory=system()).applicability == "checked"


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        (memkit.MemorySystem, "invalid"),
        (Forgetful, "invalid"),
        (ForgetfulWithHelper, "invalid"),
        (SeedsItself, "completed"),
    ],
)
def test_what_every_condition_gets_is_no_record(lab, kind, status):
    write(lab.root, {"ballast.md": "The office is closed on Fridays.\n"})
    memory = {"kind": f"{kind.__module__}:{kind.__name__}"}
    runs = lab.run(conditions=BOTH, memory=memory, ballast="ballast.md")
    assert [run.status for run in runs] == ["completed", status]
    assert ("delivered nothing" in str(runs[1].reason)) == (status == "invalid")


def share_the_root_cause(lab):
    lab.edit("stale/record.toml", "The gearbox had run dry.", "A latch holds the crank still.")


def test_a_root_cause_that_both_records_state_is_no_leak(lab):
    share_the_root_cause(lab)
    runs = lab.run(conditions=["dump", *ALL_CONDITIONS], memory={"kind": "instructions"})
    assert [run.status for run in runs] == ["completed"] * 4


def test_what_only_the_withheld_record_says_is_still_a_leak(lab):
    share_the_root_cause(lab)
    write(lab.root, {"notes/copy.md": STALE_ADVICE})
    mine = {"mine": {"records": ["lesson", "./notes"], "up_front": True}}
    (run,) = lab.run(conditions=["mine"], condition=mine)
    assert run.status == "invalid" and "the record gearbox" in run.reason


CAUSE = "A latch holds the crank still."


@pytest.mark.parametrize(
    ("result", "opened", "retrieved"),
    [
        (f"{CAUSE}\n{LESSON_ADVICE}", ["latch"], True),
        (f"docs/solutions/gearbox.md:{CAUSE}", ["gearbox"], False),
        (CAUSE, [], None),
    ],
)
def test_a_root_cause_that_two_records_share_does_not_pull_both(lab, result, opened, retrieved):
    share_the_root_cause(lab)
    read = ("bash", {"command": "grep -r crank ."}, result)
    mine = {"mine": {"records": ["lesson", "stale"]}}
    (run,) = lab.run(leave(trajectory(read)), conditions=["mine"], condition=mine)
    assert (run.selection.opened, run.retrieved) == (opened, retrieved)


def test_search_tools_are_not_told_to_skip_the_records(lab):
    """They read the project's ignore files and .git/info/exclude, but not the repository's settings."""
    script = "cd docs; git status --short; git -c core.excludesFile= status --short -uall; cat ../.rgignore"
    write(lab.fixture / "project", {".ignore": "docs\n"})
    shown = lab.read(lab.run_one(script, "with-memory")).split("\n")
    assert shown[:3] == ["?? ../.rgignore", "?? solutions/latch.md", "# project notes"]
    assert "!/docs/solutions/**" in shown
