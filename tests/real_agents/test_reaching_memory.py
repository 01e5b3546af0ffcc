"""Each real program can reach the records, with its own tools and through its instruction files."""

import json

import pytest

from tests.lab import LESSON_ADVICE, write
from tests.real_agents.programs import PROGRAMS
from tests.wire import Turn

pytestmark = pytest.mark.usefixtures("known_version")

RECORD = "docs/solutions/latch.md"
SKILL = "Consult the notes first."
RULES = "Indent with four spaces.\n"
LONG = RULES + "Keep each function short and plain.\n" * 2000  # over the limits of Codex and dsh
PROJECTS = {
    "plain": {},
    "ignored": {".gitignore": "docs/\n*.md\n", ".ignore": "docs\n", ".geminiignore": "docs/\n"},
    "allow-list": {".gitignore": "*\n!*/\n!*.txt\n!*.md\n!.*\n"},
}


@pytest.mark.parametrize(
    ("kind", "project"),
    [(kind, name) for kind in PROGRAMS for name in PROJECTS if name != "plain" or kind == "gemini-cli"],
)
def test_its_own_tools_find_and_read_a_record_that_git_does_not_show(lab, server, program, agent, project):
    write(lab.fixture / "project", PROJECTS[project])
    status = program.shell("echo changes:$(git status --short | wc -l)")
    turns = [Turn(calls=(call,)) for call in (status, program.find, program.read(RECORD))]
    server.replies = [*turns, Turn("Done.", program.ending)]
    run = lab.run_one(condition="with-memory", agent=agent)
    _, after_status, after_find, after_read = map(json.dumps, server.requests)
    assert "changes:0" in after_status
    assert "latch.md" not in after_status and "latch.md" in after_find
    assert LESSON_ADVICE not in after_find and LESSON_ADVICE in after_read
    assert (run.status, run.retrieved, run.created, run.modified) == ("completed", True, [], [])


@pytest.mark.parametrize(
    ("kind", "own", "keys"),
    [
        ("claude-code", {"AGENTS.md": LONG}, {}),
        ("claude-code", {}, {"args": ["--bare"]}),
        ("claude-code", {}, {"args": ["--setting-sources", "user"]}),
        ("claude-code", {}, {"args": ["--setting-sources", "project"]}),
        ("codex", {"AGENTS.override.md": LONG, "AGENTS.md": ""}, {}),
        ("gemini-cli", {"GEMINI.md": LONG, ".gitignore": "*.md\n"}, {}),
        ("opencode", {"CLAUDE.md": LONG}, {}),
        ("mini-swe-agent", {}, {}),
        ("dsh", {"AGENTS.md": LONG}, {}),
        ("dsh", {}, {"config": {"agent-instructions": {"disabled": True}}}),
    ],
)
def test_its_model_gets_the_records_the_skill_and_the_projects_rules(lab, server, program, agent, own, keys):
    write(lab.fixture / "project", own)
    write(lab.root, {"skill.md": SKILL})
    server.replies = [Turn("Done.", program.ending)]
    memory = {"kind": "instructions", "skill": "skill.md"}
    run = lab.run_one(condition="with-memory", agent=agent | keys, memory=memory)
    request = json.dumps(server.requests[0])
    assert [request.count(text) for text in (LESSON_ADVICE, SKILL, RULES.strip())] == [1, 1, bool(own)]
    assert (run.status, run.retrieved, run.created, run.modified) == ("completed", True, [], [])
