"""Each mistake gives one sentence before any session starts, and changes nothing."""

import shutil

import pytest

import memkit
from tests.lab import cli, contents, write


def refused(lab, *words, out=None):
    before = contents(lab.root)
    result = cli("run", lab.path, "--out", out or lab.out)
    (message,) = [line for line in result.stderr.splitlines() if not line.startswith("Proving")]
    assert (result.exit_code, result.stdout) == (1, "")
    assert all(word in message for word in words), message
    assert contents(lab.root) == before


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"repetitons": 2}, ["repetitons", "did you mean 'repetitions'"]),
        ({"repetitions": 0}, ["'repetitions'", "1"]),
        ({"repetitions": True}, ["'repetitions'", "integer"]),
        ({"repetitions": "3"}, ["'repetitions'", "remove the quotation marks"]),
        ({"timeout": "long"}, ["'timeout'", "number"]),
        ({"sandbox": "docker"}, ["'sandbox'", "bubblewrap"]),
        ({"conditions": ["with_memory"]}, ["did you mean 'with-memory'"]),
        ({"conditions": ["no-memory", "No-Memory"]}, ["twice"]),
        ({"fixtures": ["fixtures/*", "nowhere/*"]}, ["nowhere/*", "matches no folder"]),
        ({"memory": {"skill": "absent.md"}}, ["memory.skill", "absent.md"]),
        ({"memory": {"colour": "red"}}, ["'memory'", "colour"]),
        ({"agent": {"kind": "comand"}}, ["agent.kind", "did you mean 'command'"]),
        ({"agent": {"kind": "no_such_module:Agent"}}, ["cannot be imported"]),
        ({"agent": {"kind": "chat", "model": "m"}}, ["agent.base_url", "missing"]),
        ({"agent": {"kind": "chat", "model": "m", "base_url": "localhost:1"}}, ["agent.base_url", "http://"]),
        ({"agent": {"comand": ["x"]}}, ["'agent'", "comand"]),
        ({"agent": {"command": "my-agent"}}, ["agent.command", "list"]),
        ({"agent": {"command": ["no-such-agent"]}}, ["no-such-agent", "not found"]),
        ({"agent": {"command": ["sh", "absent.sh"]}}, ["absent.sh", "not found"]),
        ({"agent": {"pass_env": ["UNSET_KEY"]}}, ["UNSET_KEY", "not set"]),
        ({"agent": {"pass_env": ["HOME"]}}, ["HOME", "set by memkit"]),
        ({"agent": {"read_paths": ["fixtures/widget/task"]}}, ["no agent may see"]),
        ({"agent": {"read_paths": ["~typo"]}}, ["~typo", "does not exist"]),
        ({"agent": {"read_paths": ["~"]}}, ["no agent may see"]),
    ],
)
def test_in_the_protocol(lab, settings, words):
    lab.protocol(**settings)
    refused(lab, "protocol.toml", *words)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("protocol.toml", "name = ", ["not valid TOML"]),
        ("protocol.toml", b"name = '\xe9'", ["UTF-8"]),
        ("protocol.toml", "\nname =\xa0'a'", ["line 2", "no-break space"]),
        ("protocol.toml", "name = \u201ca\u201d", ["left double quotation mark"]),
        ("protocol.toml", "```toml\nname = 'a'\n```", ["Markdown fence"]),
        ("protocol.toml", "", ["'fixtures' is missing"]),
        ("fixtures/widget/fixture.toml", "[task\n", ["not valid TOML", "line 1"]),
        ("fixtures/widget/lesson/record.toml", "colour = 1", ["unknown key 'colour'"]),
        ("fixtures/widget/task/prompt.md", "\n", ["empty"]),
    ],
)
def test_in_a_file(lab, name, content, words):
    lab.protocol()
    write(lab.root, {name: content})
    refused(lab, name, *words)


@pytest.mark.parametrize("path", ["../secret.txt", "/secret.txt", "absent.txt"])
def test_a_tracked_file_that_is_not_in_the_project(lab, path):
    lab.protocol()
    lab.edit("lesson/record.toml", "parts.txt", path)
    refused(lab, "record.toml", path, "files")


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("project/up", "../../../protocol.toml"),
        ("project/answer", "../task/solution/app.txt"),
        ("task/check/absolute", "/nowhere"),
        ("task/solution/up", "../app.txt"),
        ("lesson/check", "../../.."),
    ],
)
def test_a_link_that_leaves_its_folder(lab, link, target):
    lab.protocol()
    (lab.fixture / link).symlink_to(target)
    refused(lab, link.rpartition("/")[2], "points outside its folder")


def test_a_link_that_stays_inside_is_kept(lab):
    (lab.fixture / "project/alias").symlink_to("parts.txt")
    assert lab.read(lab.run_one("readlink alias")) == "parts.txt\n"


@pytest.mark.parametrize("path", ["../escaped.txt", "app.txt"])
def test_a_patch_that_leaves_the_project_or_does_not_apply(lab, path):
    lab.protocol()
    shutil.rmtree(lab.fixture / "task/solution")
    write(lab.fixture, {"task/solution.patch": f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+fixed\n"})
    refused(lab, "solution.patch", "does not apply")


@pytest.mark.parametrize(
    ("content", "words"),
    [("--- a\n".encode("utf-16"), "UTF-16"), ("\n", "is empty"), ("\x1b[1mdiff --git", "--no-color")],
)
def test_a_patch_that_a_shell_spoiled(lab, content, words):
    lab.protocol()
    shutil.rmtree(lab.fixture / "task/solution")
    write(lab.fixture, {"task/solution.patch": content})
    refused(lab, "solution.patch", words)


def test_a_matched_folder_that_is_no_fixture_is_not_skipped(lab):
    lab.protocol()
    write(lab.root, {"fixtures/README.md": "Fine.", "fixtures/half/project/a": ""})
    refused(lab, "half", "fixture.toml")


def test_two_fixtures_of_one_name(lab):
    lab.protocol(fixtures=["fixtures/widget", "more/widget"])
    shutil.copytree(lab.fixture, lab.root / "more/widget")
    refused(lab, "both be the task 'widget'")


@pytest.mark.parametrize("name", ["study", "study/notes.txt", "study/runs.db", "study/study.json"])
def test_an_out_that_holds_something_else(lab, name):
    lab.protocol()
    write(lab.root, {name: "mine"})
    refused(lab, str(lab.out))


def test_an_out_inside_a_fixture(lab):
    lab.protocol()
    refused(lab, "inside the fixture", out=lab.fixture / "project/study")


@pytest.mark.parametrize("command", ["runs", "report"])
def test_a_folder_that_is_no_study(lab, command):
    result = cli(command, lab.root)
    assert result.exit_code == 1 and "is not a study" in result.stderr


def test_bad_usage_exits_2(lab):
    assert (
        cli("run", lab.protocol()).exit_code
        == cli("run", lab.path, "--out", "s", "--jobs", "0").exit_code
        == 2
    )


def test_a_protocol_as_windows_saves_it_is_the_same_protocol(lab):
    clean = memkit.load_protocol(lab.protocol())
    text = (
        lab.path.read_text().replace("no-memory", "No-Memory").replace('kind = "command"', 'Kind = "Command"')
    )
    lab.path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    saved = memkit.load_protocol(lab.path)
    assert (saved.agent, saved.settings.conditions) == (clean.agent, clean.settings.conditions)


@pytest.mark.parametrize(
    ("line", "words"), [("#!/bin/sh\r\n", "CRLF"), ("#!/usr/bin/env absent\n", "names absent")]
)
def test_an_agent_script_that_cannot_start(lab, line, words):
    write(lab.root, {"agent.sh": line})
    lab.protocol(agent={"command": ["./agent.sh"]})
    refused(lab, "agent.sh", words)
