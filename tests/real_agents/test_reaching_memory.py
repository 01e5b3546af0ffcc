"""Each real program can reach the records, with its own tools and through its instruction files."""

import json
import os

import pytest

from tests.lab import LESSON_ADVICE, write
from tests.real_agents.programs import INSTALLED, PROGRAMS
from tests.wire import Turn

pytestmark = pytest.mark.usefixtures("known_version")

RECORD = "docs/solutions/latch.md"
SKILL = "Consult the notes first."
RULES = "Indent with four spaces.\n"
LONG = RULES + "Keep each function short and plain.\n" * 2000  # over the limits of Codex and dsh
PROJECTS = {
    "plain": {},
    "ignored": {".gitignore": "docs/\n*.md\n", ".ignore": "docs\n", ".geminiignore": "docs/\n"},
    "unsearched": {".ignore": "docs\n"},
    "allow-list": {".gitignore": "*\n!*/\n!*.txt\n!*.md\n!.*\n"},
}


@pytest.fixture
def agent(agent, monkeypatch):
    """opencode would download ripgrep, so each agent gets the copy that comes with Codex."""
    (ripgrep,) = INSTALLED.resolve().glob("npm/node_modules/@openai/codex-*/vendor/*/*/rg")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{ripgrep.parent}")
    return agent | {"read_paths": [str(ripgrep.parent)]}


@pytest.mark.parametrize(
    ("kind", "project"),
    [
        *((kind, name) for kind in PROGRAMS for name in ("ignored", "allow-list")),
        ("gemini-cli", "plain"),
        ("opencode", "unsearched"),
    ],
)
def test_its_own_tools_find_and_read_a_record_that_git_does_not_show(lab, server, program, agent, project):
    write(lab.fixture / "project", PROJECTS[project])
    status = program.shell("echo changes:$(git status --short | wc -l)")
    turns = [Turn(calls=(call,)) for call in (status, program.find, program.read(RECORD))]
    server.replies = [*turns, Turn("Done.", program.ending)]
    run = lab.run_one(condition="with-memory", agent=agent)
    _, after_status, after_find, after_read = map(json.dumps, server.requests)
    assert "changes:0" in after_status
    assert after_find.count("latch.md") > after_status.count("latch.md")  # Gemini CLI starts with a listing
    assert LESSON_ADVICE not in after_find and LESSON_ADVICE in after_read
    assert (run.status, run.retrieved, run.created, run.modified) == ("completed", True, [], [])


@pytest.mark.parametrize(
    ("kind", "own", "keys"),
    [
        ("claude-code", {"AGENTS.md": LONG}, {}),
        ("claude-code", {}, {"args": ["--bare"]}),
        ("claude-code", {}, {"args": ["--setting-sources", "user"]}),
        ("claude-code", {}, {"args": ["--setting-sources", "project"]}),
        ("claude-code", {}, {"env": {"CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1"}}),
        ("codex", {}, {"args": ["-c", "project_doc_max_bytes=0"]}),
        ("codex", {"AGENTS.override.md": LONG, "AGENTS.md": ""}, {}),
        ("gemini-cli", {"GEMINI.md": LONG, ".gitignore": "*.md\n"}, {}),
        ("gemini-cli", {"NOTES.md": RULES}, {"config": {"context": {"fileName": "NOTES.md"}}}),
        ("opencode", {"CLAUDE.md": LONG}, {}),
        ("opencode", {}, {"env": {"OPENCODE_DISABLE_PROJECT_CONFIG": "true"}}),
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


@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_prompt_too_long_for_a_command_line_arrives_whole(lab, server, program, agent):
    write(lab.root, {"ballast.md": "BEGINNING \N{WRENCH}\n" + LONG * 2})
    server.replies = [Turn("Done.", program.ending)]
    run = lab.run_one(condition="dump", agent=agent, ballast="ballast.md")
    request = json.dumps(server.requests[0], ensure_ascii=False)
    assert "BEGINNING \N{WRENCH}" in request and LESSON_ADVICE in request
    assert request.count("Keep each function short") == 4000 and run.retrieved
