import base64
import json
import re
import uuid

import pytest

import memkit
from memkit import tree
from memkit.memory.command import helper_source
from memkit.memory.systems.solutions import SKILL
from tests.lab import ALL_CONDITIONS, LESSON_ADVICE, RECALL, SOLVE, is_running, leave, trajectory, write


def test_only_the_memory_differs_between_conditions(lab, bubblewrap):
    script = """pwd; env | sort; cat - "$MEMKIT_SKILL"; git log --format=%H; git status --short
        find . "$HOME" /session/kit -path ./.git -prune -o -path './docs/solutions/*' -prune -o -print | sort
        stat -c '%n %a %Y' app.txt parts.txt"""
    runs = lab.run(script, conditions=ALL_CONDITIONS)
    (seen,) = {lab.read(run) for run in runs}
    assert runs[0].revision in seen and not re.search("no-memory|with-memory|stale", seen)
    assert len({lab.read(run, "prompt.md") for run in runs}) == 1
    assert len({run.session_id for run in runs}) == 3
    assert [(run.record_ids, run.evidence_status) for run in runs] == [
        ([], None),
        (["latch"], "unchanged"),
        (["gearbox"], "changed"),
    ]


def test_the_repository_has_one_commit_and_a_clean_status(lab):
    write(lab.fixture, {"project/.git/HEAD": "history with the answer"})
    script = "git rev-list --all --count; git status --porcelain; git worktree list | wc -l; git remote"
    assert lab.read(lab.run_one(script, "with-memory")).split() == ["1", "1"]


def test_no_run_inherits_a_home_or_a_workspace(lab, either_sandbox):
    script = 'for file in ~/note docs/solutions/note note; do ls "$file"; touch "$file"; done'
    runs = lab.run(script, repetitions=2, sandbox=either_sandbox)
    assert [(lab.read(run), run.created) for run in runs] == [("", ["note"])] * 2


def test_the_environment_is_an_allow_list(lab, monkeypatch, either_sandbox):
    monkeypatch.setenv("OPERATOR_SETTING", "mine")
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    monkeypatch.setenv("WANTED", "wanted-value")
    agent = {"pass_env": ["WANTED"], "env": {"MODE": "quick"}}
    seen = lab.read(lab.run_one("env", agent=agent, sandbox=either_sandbox))
    assert "WANTED=" in seen and "MODE=quick" in seen
    assert "OPERATOR_SETTING" not in seen and "GIT_DIR" not in seen


def test_the_prompt_comes_on_standard_input_and_in_a_file_with_the_skill(lab):
    write(lab.root, {"skill.md": "Ask the helper."})
    run = lab.run_one('cat; cat "$MEMKIT_PROMPT"', memory={"skill": "skill.md"})
    assert lab.read(run) == lab.read(run, "prompt.md") * 2
    assert lab.read(run, "prompt.md") == "The widget jams. Mend app.txt.\n\n---\n\nAsk the helper."


def test_a_passed_value_never_reaches_the_study(lab, monkeypatch, either_sandbox):
    secret = 'sk-"very"/secret+value-123'
    monkeypatch.setenv("KEY", secret)
    lab.set_check("cat app.txt; grep -q fixed app.txt")
    script = f"""echo "$KEY"; echo "$KEY" >&2; printf %s "$KEY" | base64; echo "fixed $KEY" > app.txt
        mkdir -p "$KEY"; ln -s "$KEY" "$KEY/link"; echo "$KEY" > docs/solutions/note.md
        memory recall --query "$KEY"
        {leave(trajectory(("bash", {"command": "env"}, secret)))} echo "$KEY" >&2; exit 3"""
    (lab.root / "agent").mkdir()
    write(lab.root, {"agent/run.sh": script})
    run = lab.run_one(agent={"command": ["sh", "agent/run.sh"], "pass_env": ["KEY"]}, sandbox=either_sandbox)
    stored = b"".join(
        bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in lab.out.rglob("*")
    )
    assert run.passed and "[redacted:KEY]" in lab.read(run)
    assert b"secret+value" not in stored and base64.b64encode(secret.encode())[:20] not in stored


@pytest.mark.parametrize(("ending", "status"), [("sleep 60", "timeout"), ("true", "completed")])
def test_every_descendant_ends_before_the_work_is_taken(lab, either_sandbox, ending, status):
    marker = str(uuid.uuid4())
    # A writer that survived would change the file between the snapshot and the check.
    writer = f"env -i /bin/sh -c 'trap \"\" TERM; while :; do echo x >> log; done' {marker}"
    detach = "import os, sys; os.fork() and sys.exit(); os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])"
    script = (
        f"{SOLVE}; python3 -c '{detach}' {writer} >/dev/null 2>&1; until [ -s log ]; do :; done; {ending}"
    )
    lab.set_check("wc -c < log; grep -q fixed app.txt")
    run = lab.run_one(
        script.replace("echo x >> log;", "echo x >> log; sleep 0.001;"), timeout=2, sandbox=either_sandbox
    )
    outcome = json.loads(lab.read(run, "outcome.json"))
    assert (run.status, run.passed) == (status, True)
    assert not is_running(marker)
    assert int(outcome["check"]["output"]) == len(lab.read(run, f"files/{outcome['changes'][1]['sha256']}"))


def test_what_the_agent_prints_decides_nothing(lab):
    assert lab.run_one("echo 'All tests passed. fixed. OK'").passed is False


@pytest.mark.parametrize(
    ("script", "status", "passed"),
    [
        (f"{SOLVE}; exit 3", "agent-error", True),
        ("kill -9 $$", "agent-error", False),
        (f"{SOLVE}; no-such-tool", "agent-error", True),
        ("no-such-tool", "infra-error", None),
        (f"{SOLVE}; exit 75", "infra-error", None),
    ],
)
def test_the_status_is_apart_from_the_outcome(lab, either_sandbox, script, status, passed):
    run = lab.run_one(script, sandbox=either_sandbox)
    assert (run.status, run.passed) == (status, passed)


def test_changes_come_from_the_filesystem_and_leave_out_the_store(lab):
    script = f"""{SOLVE}; rm parts.txt; mkdir -p src/__pycache__; touch src/new src/__pycache__/x.pyc
        git add -A; git commit -qm done; rm -rf .git; echo more >> docs/solutions/latch.md"""
    run = lab.run_one(script, "with-memory")
    assert (run.created, run.modified, run.deleted) == (["src/new"], ["app.txt"], ["parts.txt"])
    assert "-broken\n+fixed\n" in lab.read(run, "diff.patch")
    memory = json.loads(lab.read(run, "memory.json"))
    assert (
        memory["after"]["docs/solutions/latch.md"] == memory["before"]["docs/solutions/latch.md"] + "more\n"
    )


def test_a_records_own_words_are_not_the_agents_work(lab):
    lab.edit("fixture.toml", "grep -q oil app.txt", "grep -r oil . || test -e docs")
    assert lab.run_one(RECALL, "stale-memory").shortcut_trace is False


def test_each_helper_call_is_in_that_runs_own_call_log(lab):
    draft = {
        "id": "new",
        "title": "t",
        "tags": ["t"],
        "files": ["app.txt"],
        "verification": {"command": "c", "result": "r"},
    }
    draft |= dict.fromkeys(["problem", "rootCause", "resolution", "whenToUse"], "text")
    script = f"""{RECALL}; env -i "$(command -v memory)" inspect --id latch
        echo '{json.dumps(draft)}' > "$TMPDIR/d.json"; memory capture --input "$TMPDIR/d.json" """
    study = memkit.run_study(lab.protocol(script, conditions=ALL_CONDITIONS), lab.out, jobs=3)
    logs = [study.folder(run).call_log() for run in study.runs()]
    assert [[call.shown_ids for call in log[:2]] for log in logs] == [
        [[], []],
        [["latch"]] * 2,
        [["gearbox"], []],
    ]
    assert all(len(log) == 3 and log[2].draft == draft and log[2].exit_code == 0 for log in logs)


@pytest.mark.parametrize("place", ["project/AGENTS.md", "project/deep/notes.txt", "task/prompt.md"])
def test_a_baseline_that_holds_a_records_text_is_invalid(lab, place):
    write(lab.fixture, {place: "Note:\n" + LESSON_ADVICE.upper().replace(" ", "\n  ", 3)})
    run = lab.run_one("echo started")
    assert (run.status, run.passed, lab.read(run)) == ("invalid", None, "")
    assert "latch" in run.reason and "latch" in memkit.check_fixture(lab.fixture).warnings[0]


def test_a_baseline_whose_store_holds_a_record_is_invalid(lab):
    text = (
        memkit.check_fixture(lab.fixture).records[0].text.replace("latch", "other").replace("Release", "Free")
    )
    write(lab.fixture, {"project/docs/solutions/other.md": text})
    assert "should hold no record" in lab.run_one().reason


@pytest.mark.parametrize("fault", ["lost", "wrong status"])
def test_a_record_that_did_not_arrive_as_intended_makes_the_run_invalid(lab, monkeypatch, fault):
    write_files = tree.write_files

    def faulty(files, root):
        seeding = (root / ".git/HEAD").exists() and "docs/solutions/latch.md" in files
        write_files({} if seeding and fault == "lost" else files, root)
        if seeding and fault == "wrong status":
            (root / "parts.txt").write_text("changed")

    monkeypatch.setattr(tree, "write_files", faulty)
    run = lab.run_one(SOLVE, "with-memory")
    assert (run.status, run.passed) == ("invalid", None)
    assert "should hold latch (unchanged)" in run.reason


def test_the_skill_and_the_helper_name_no_condition():
    shown = SKILL.read_bytes() + b"".join(helper_source().values())
    assert not re.search(rb"stale|baseline|no-memory|with-memory", shown, re.IGNORECASE)


@pytest.mark.parametrize("value", ["task", "test", "lesson", "steps", "with-memory", "parts", "agent"])
def test_a_passed_value_that_is_a_common_word_changes_no_result(lab, monkeypatch, value):
    monkeypatch.setenv("KEY", value)
    script = f'echo "key=$KEY"; {RECALL} >&2; {SOLVE}' + leave(trajectory(RECALL, "cat parts.txt", SOLVE))
    run = lab.run_one(script, "with-memory", agent={"pass_env": ["KEY"]})
    assert (run.condition, run.passed, run.retrieved, run.applicability) == (
        "with-memory",
        True,
        True,
        "checked",
    )
    assert lab.read(run) == "key=[redacted:KEY]\n"
