"""Instructions go where the agent loads them. tests/real_agents holds the same against the real programs."""

import json
import tomllib

import pytest

from tests.lab import LESSON_ADVICE, write

SKILL = "Consult the notes first."
SHOW = """#!/bin/sh
[ "$1" = --version ] && echo 1.2.3 && exit
grep -rl 'Release the widget' . --exclude-dir=.git; cat ~/.codex/config.toml ~/.dsh/patch.yml >&2; true
"""


@pytest.fixture
def run_as(lab, monkeypatch):
    monkeypatch.setenv("DUMMY_KEY", "dummy-key-0123456789")
    write(lab.root, {"tools/agent": SHOW, "skill.md": SKILL})

    def run(kind, own=(), file=None, **keys):
        write(lab.fixture / "project", dict.fromkeys(own, "Our rules.\n"))
        agent = {"kind": kind, "model": "a/b", "program": "tools/agent", "api_key_env": "DUMMY_KEY", **keys}
        memory = {"kind": "instructions", "skill": "skill.md"} | ({"file": file} if file else {})
        return lab.run_one(condition="with-memory", agent=agent, memory=memory)

    return run


@pytest.mark.parametrize(
    ("kind", "own", "file"),
    [
        ("codex", ["AGENTS.md", "AGENTS.override.md"], "AGENTS.override.md"),
        ("claude-code", ["AGENTS.md"], "AGENTS.md"),
        ("claude-code", ["AGENTS.md", ".claude/CLAUDE.md"], "CLAUDE.md"),
        ("opencode", ["CLAUDE.md"], "CLAUDE.md"),
        ("dsh", ["CLAUDE.md"], "AGENTS.md"),
    ],
)
def test_the_file_is_loaded_and_hides_none_of_the_projects(lab, run_as, kind, own, file):
    run = run_as(kind, own)
    assert (lab.read(run), run.retrieved, run.modified, run.created) == (f"./{file}\n", True, [], [])


@pytest.mark.parametrize(
    ("kind", "keys", "in_prompt"),
    [
        ("claude-code", {"args": ["--bare"]}, (True, True)),
        ("claude-code", {"env": {"CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1"}}, (True, True)),
        ("claude-code", {"config": {"claudeMdExcludes": ["**/CLAUDE.md"]}}, (True, True)),
        ("claude-code", {"args": ["--setting-sources", "user"]}, (True, False)),
        ("claude-code", {"args": ["--setting-sources=project,local"]}, (False, True)),
        ("claude-code", {"env": {"CLAUDE_CODE_SIMPLE": "0"}}, (False, False)),
        ("codex", {"args": ["-c", "project_doc_max_bytes=0"]}, (True, False)),
        ("opencode", {"env": {"OPENCODE_DISABLE_PROJECT_CONFIG": "true"}}, (True, False)),
        ("dsh", {"config": {"agent-instructions": {"disabled": True}}}, (True, True)),
    ],
)
def test_what_its_settings_keep_it_from_loading_goes_into_the_prompt(lab, run_as, kind, keys, in_prompt):
    run = run_as(kind, **keys)
    prompt = lab.read(run, "prompt.md")
    assert (LESSON_ADVICE in prompt, SKILL in prompt) == in_prompt and run.retrieved
    assert bool(lab.read(run)) != in_prompt[0]


@pytest.mark.parametrize(
    ("kind", "keys", "retrieved"),
    [("codex", {}, None), ("gemini-cli", {"config": {"context": {"fileName": ["NOTES.md"]}}}, True)],
)
def test_a_file_of_ones_own_choice_is_retrieved_only_if_the_agent_loads_it(run_as, kind, keys, retrieved):
    assert run_as(kind, file="NOTES.md", **keys).retrieved is retrieved


def test_the_limit_of_codex_is_lifted(lab, run_as):
    settings = lab.read(run_as("codex"), "stderr.txt").partition("cat:")[0]
    assert tomllib.loads(settings)["project_doc_max_bytes"] > 10**7


def test_the_limit_of_dsh_is_lifted(lab, run_as):
    patch = json.loads(lab.read(run_as("dsh"), "stderr.txt").partition("\n")[2])
    assert next(one for one in patch if one["id"] == "agent-instructions")["config"]["maxBytes"] > 10**7


@pytest.mark.parametrize("limit", [300, 3000])
@pytest.mark.parametrize("kind", ["codex", "dsh"])
def test_a_limit_of_ones_own_may_not_cut_the_records(run_as, kind, limit):
    own = {"project_doc_max_bytes": limit}
    run = run_as(
        kind, config=own if kind == "codex" else {"agent-instructions": {"config": {"maxBytes": limit}}}
    )
    assert (run.status == "invalid") == (f"{kind} loads only 300;" in str(run.reason)) == (limit == 300)
