"""`memkit fixture mine`, on small repositories with a known history."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import memkit
from memkit import tree
from memkit.fixtures.authoring.history import History
from memkit.fixtures.authoring.pairing import rank_pairs
from memkit.fixtures.check import Checker
from memkit.fixtures.protection import TESTS
from memkit.fixtures.source_code import definition_around
from tests.lab import LESSON_ADVICE, REPOSITORY, cli, contents, toml, write
from tests.model_server import say

# The project is a shell script, so that a check takes a few milliseconds.
CHECK = "for one in {tests}; do sh -e $one || exit 1; done"
START = {"greet": "echo nothing-yet", "total": "echo 0", "other": "echo untouched"}


class Repository:
    def __init__(self):
        self.root, self.functions = Path("shop").absolute(), dict(START)
        self.root.mkdir()
        self.git("init", "--initial-branch=main")
        self.commit("Start")

    def git(self, *arguments):
        identity = ["-c", "user.name=Developer", "-c", "user.email=developer@example.invalid"]
        command = ["git", *identity, *arguments]
        return subprocess.run(
            command, cwd=self.root, capture_output=True, check=True, text=True
        ).stdout.strip()

    def commit(self, message, test=None, files=None, **functions):
        self.functions |= functions
        bodies = {name: body.replace("; ", "\n    ") for name, body in self.functions.items()}
        code = "".join(f"{name}() {{\n    {body}\n}}\n\n" for name, body in bodies.items())
        tests = {f"tests/test_{test[0]}.sh": f". ./shop.sh\n{test[1]}\n"} if test else {}
        write(self.root, {"shop.sh": code, **tests, **(files or {})})
        self.git("add", "--all")
        self.git("commit", "--message", message)
        return self.git("rev-parse", "HEAD")

    def fix(self, message, function, line, *, replacing=False):
        """Adds a line of output to a function, with a test of it."""
        body = f"echo {line}" if replacing else f"{self.functions[function]}; echo {line}"
        return self.commit(message, (line, f"{function} | grep -q {line}"), **{function: body})

    def with_one_task(self):
        self.first = self.fix("Fix the greeting\n\nGuests arrive without any salutation.", "greet", "welcome")
        self.second = self.fix("Fix the greeting at night", "greet", "good-evening")
        return self

    def with_two_tasks(self):
        self.with_one_task().fix("Fix the total", "total", "subtotal")
        self.last = self.fix("Fix the tax in the total", "total", "tax-rate")
        return self

    def pairs(self):
        history = History.at(self.root)
        return {
            one.task.commit.subject: {link.earlier.commit.subject: link.reason for link in one.links}
            for one in rank_pairs(history, history.head(), TESTS)
        }

    def mine(self, *options):
        return cli("fixture", "mine", self.root, "mined", "--check", CHECK, *options)


real_run, results = Checker.run, {}


def run_once(checker, command, check_files, work, *others):
    """These checks depend on the files alone, and most tests mine the same commits."""
    key = command, tree.fingerprint(check_files), tree.fingerprint(work)
    if key not in results:
        results[key] = real_run(checker, command, check_files, work, *others)
    return results[key]


@pytest.fixture
def repository(monkeypatch):
    monkeypatch.setattr(Checker, "run", run_once)
    return Repository()


def mined():
    return [memkit.load_fixture(folder) for folder in sorted(Path("mined/fixtures").iterdir())]


def test_pairs_need_a_real_connection_and_chores_are_left_out(repository):
    first = repository.fix("Greet guests (#12)", "greet", "welcome")
    repository.fix("Count items", "total", "counted")  # it only shares the file
    repository.fix("Fix a typo in the greeting", "greet", "wellcome")
    repository.commit("Tidy", ("tidy", "true"), total="echo   '0' # none; echo counted")
    repository.commit(
        "Greet by name", ("name", "true"), greet="echo nothing-yet; echo welcome $1; echo wellcome"
    )
    repository.fix("Finish #12", "other", "finished")
    repository.commit(
        f"Revert it\n\nThis reverts commit {first}.", ("gone", "true"), greet="echo nothing-yet"
    )
    pairs = repository.pairs()
    assert pairs.keys() == {"Greet by name", "Finish #12", "Revert it"}
    assert pairs["Greet by name"] == {
        "Greet guests (#12)": "the task changes 1 line that it wrote; both change greet"
    }
    assert pairs["Finish #12"] == {"Greet guests (#12)": "the task follows it up, as both mention #12"}
    assert pairs["Revert it"]["Greet guests (#12)"].startswith("the task reverts it")


def test_a_pull_request_is_one_change_also_on_a_merged_maintenance_branch(repository):
    repository.fix("Greet guests", "greet", "welcome")
    repository.git("checkout", "-b", "stable")
    repository.git("checkout", "-b", "topic")
    repository.commit("Add the test", ("night", "greet | grep -q night"))
    repository.commit("Add the code", greet="echo nothing-yet; echo welcome; echo night")
    repository.git("checkout", "stable")
    repository.git("merge", "--no-ff", "topic", "--message", "Merge pull request #3\n\nGreet at night")
    repository.git("checkout", "main")
    repository.git("merge", "--no-ff", "stable", "--message", "Merge branch 'stable'")
    assert repository.pairs() == {"Greet at night": {"Greet guests": "both change greet"}}


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("class A:\n  def f(\n    x,\n  ):\n    def inner():\n      HERE", "A.f"),
        ("def f():\n  pass\nif x:\n  HERE", None),
        ("TABLE = [\n  HERE", "TABLE"),
        ("export class A {\n  async go(x) {\n    if (x) {\n      HERE", "A.go"),
        ("exports.go = function (x) {\n  HERE", "go"),
        ("func (s *Server) Serve() error {\n\tHERE", "Serve"),
    ],
)
def test_the_function_around_a_line(code, name):
    assert definition_around(code.split("\n"), code.count("\n")) == name


def test_the_documented_commands_give_proved_fixtures_and_a_table(repository):
    old = repository.fix("Fix the shouting", "greet", "shouted-hello", replacing=True)
    repository.git("rm", "tests/test_shouted-hello.sh")
    repository.commit("Be quiet", greet="echo politely")
    repository.with_two_tasks()
    repository.commit(
        "Fix nothing in the total", ("idle", "true"), total=f"{repository.functions['total']}; true"
    )
    before = contents(repository.root)
    page = (REPOSITORY / "docs/mining.md").read_text()
    commands = [shlex.split(line)[1:] for line in re.search(r"```sh\n(.*?)```", page, re.S)[1].splitlines()]
    names = {"REPO": repository.root, "unittest-junit {tests}": CHECK}
    printed = cli(*(names.get(word, word) for word in commands[0])).stdout
    assert "Proved 2 fixtures: 1 holdout, 1 with a stale record" in printed
    assert "fewer than the 30 asked for" in printed and "1 task: its tests pass without its fix" in printed
    assert "is a commit message" in printed and "the lesson record teaches nothing" in printed
    dev, holdout = (one.settings for one in mined())
    assert [(one.split, one.series) for one in (dev, holdout)] == [
        ("dev", "shop-dev"),
        ("holdout", "shop-holdout"),
    ]
    commits = [dev.history.stale, dev.history.lesson, dev.history.task, holdout.history.task]
    assert [one.commit for one in commits] == [old, repository.first, repository.second, repository.last]
    assert [one.order for one in commits] == [1, 3, 4, 6]
    assert mined()[0].problems["lesson"].prompt.startswith("Fix the greeting\n")

    protocol = Path("mined/protocol.toml")
    assert len(memkit.load_protocol(protocol).slots()) == 15
    fewer = 'repetitions = 1\nconditions = ["stale-memory"]'  # to save time
    protocol.write_text(protocol.read_text().replace("repetitions = 3", fewer))
    assert cli(*commands[1]).exit_code == 0
    assert [run.status for run in memkit.open_study("mined/study").runs()] == ["completed"]
    assert "has been edited" in repository.mine().stdout and "repetitions = 1" in protocol.read_text()
    assert contents(repository.root) == before


def test_one_environment_serves_all_and_leads_to_the_workspace(repository, bubblewrap):
    repository.with_two_tasks().commit("Describe", files={"README": "Name: shop\n\nThe tax is fixed now.\n"})
    # As an editable install does, it keeps the path of the project, and its README.
    setup = """cd "$MEMKIT_SETUP"; mkdir bin shop.egg-info; cp "$OLDPWD/README" shop.egg-info/PKG-INFO
    printf '#!/bin/sh\\ncd %s && for one; do sh -e $one || exit 1; done' "$OLDPWD" > bin/judge
    chmod +x bin/judge"""
    result = memkit.mine_fixtures(repository.root, "mined", check="judge {tests}", setup=setup)
    assert len(result.fixtures) == 2
    assert memkit.check_fixture(result.fixtures[0].folder, repeat=1).ok
    assert [file.read_text() for file in Path("user/.cache").rglob("PKG-INFO")] == ["Name: shop\n"]


def test_an_environment_that_holds_the_latest_code_is_refused(repository):
    result = repository.with_one_task().mine("--setup", 'cp shop.sh "$MEMKIT_SETUP"')
    assert result.exit_code == 1 and "installs a copy of shop.sh" in result.stderr


def test_it_resumes_after_a_kill_and_the_holdout_line_stays(repository, bubblewrap):
    repository.with_two_tasks()
    command = [
        sys.executable,
        "-m",
        "memkit",
        "fixture",
        "mine",
        repository.root,
        "mined",
        "--check",
        CHECK,
        "-j1",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        proved = next(line for line in process.stderr if line.startswith("Proved 1 of")).split()[-1]
        os.killpg(process.pid, signal.SIGKILL)
    repository.fix("Fix the total once more", "total", "discount")  # the folder keeps to its own history
    result = repository.mine()
    assert proved not in result.stderr and proved in result.stdout
    assert [one.settings.split for one in mined()] == ["dev", "holdout"]
    assert "another --check" in cli("fixture", "mine", repository.root, "mined", "--check", "true").stderr


def test_bad_input_is_explained_and_a_wrong_check_can_be_corrected(repository):
    assert "no two connected commits" in repository.mine().stderr
    repository.with_one_task()
    assert "not made by mining" in cli("fixture", "mine", repository.root, ".", "--check", CHECK).stderr
    assert "scripted agent cannot" in repository.mine("--draft-with", drafting({"kind": "scripted"})).stderr
    wrong = repository.mine("--check", "no-such-runner {tests}")
    assert wrong.exit_code == 1 and "no-such-runner: not found" in wrong.stderr
    assert "Proved 1 fixture:" in repository.mine().stdout


def drafting(agent, **settings):
    values = {"fixtures": ["memkit:small/template-path"], "network": "model", "agent": agent, **settings}
    write(Path("own"), {"mine.toml": "".join(f"{key} = {toml(value)}\n" for key, value in values.items())})
    return "own/mine.toml"


RECORD = {
    "title": "A greeting left guests out",
    "tags": ["greeting", "total"],
    "problem": "Nobody was greeted.",
    "root_cause": "Each line of output is printed separately.",
    "resolution": "Another branch prints whatever visitors expect.",
    "when_to_use": "For any output.",
    "prompt": "The greeting or the total lacks a line.",
}


def test_the_agent_drafts_through_the_gateway_and_a_records_writer_never_sees_the_task(
    repository, bubblewrap, server, monkeypatch
):
    repository.with_one_task()

    def reply(request):
        if json.loads(request)["messages"][-1]["role"] == "tool":
            return say("Done.")
        look = f"cat shop.sh tests/*; git log; env; cat {repository.root}/shop.sh; ls {Path.cwd()}/mined/*"
        return say("", ("shell", {"command": f"echo '{json.dumps(RECORD)}' > memkit-draft.json; {look}"}))

    monkeypatch.setenv("MODEL_KEY", "sk-the-real-key-of-the-user")
    protocol = drafting(server.agent(pass_env=["MODEL_KEY"], mode="tools"))
    server.replies = [(503, {"error": "down"})]
    stopped = repository.mine("--draft-with", protocol)
    assert stopped.exit_code == 1 and "repeat the command" in stopped.stderr
    server.replies, server.requests[:] = [reply], []
    assert (
        "A model wrote the prompts and records of 1 fixture"
        in repository.mine("--draft-with", protocol).stdout
    )
    for_record = [text for text in map(json.dumps, server.requests) if 'root_cause\\": \\"why' in text]
    assert len(for_record) == 2 and "echo welcome" in for_record[1]
    assert not re.search("good-evening|at.night|sk-the-real", "".join(for_record))
    assert all("sk-the-real" in key for key in server.keys)
    (fixture,) = mined()
    assert (fixture.prompt.strip(), fixture.problems["lesson"].record.title) == (
        RECORD["prompt"],
        RECORD["title"],
    )
    for name in ("task/prompt.md", "lesson/prompt.md", "lesson/record.toml"):
        assert "Written by a model (chat, asked-for)" in (fixture.folder / name).read_text().split("\n")[0]
    assert memkit.load_protocol("mined/protocol.toml").agent == memkit.load_protocol(protocol).agent
    assert repository.mine("--draft-with", protocol).exit_code == 0 and len(server.requests) == 4


def test_a_useless_draft_is_reported_and_the_agents_script_is_still_found(repository, bubblewrap):
    repository.with_two_tasks()
    write(
        Path("own"), {"agent.sh": """grep -q root_cause && echo '{"title": 1}' > memkit-draft.json; true"""}
    )
    protocol = drafting({"kind": "command", "command": ["sh", "agent.sh"]})
    printed = repository.mine("--draft-with", protocol).stdout
    assert "wrote no memkit-draft.json" in printed and "malformed (title:" in printed
    assert "A model wrote" not in printed
    assert memkit.load_protocol("mined/protocol.toml").agent.command == [
        "sh",
        str(Path("own/agent.sh").absolute()),
    ]


SOLUTION = "def shout(text, loudly=False):\n    return _upper_case(text)\n\ndef _upper_case(text): ...\n"


def test_strict_fails_an_empty_lesson_and_a_prompt_with_the_wrong_names(lab):
    files = {"task/solution/voice.py": SOLUTION, "task/check/test_voice.py": "shout('a', loudly=True)\n"}
    write(lab.fixture, {**files, "task/prompt.md": "The widget jams. Add shout(), with _upper_case."})
    lab.edit("lesson/record.toml", "A latch holds the crank still.", "Closes #1234")
    lab.edit("lesson/record.toml", LESSON_ADVICE, "It was fixed in parts.txt.")
    result = cli("fixture", "check", "--strict", "--repeat=1", lab.fixture)
    printed = " ".join(result.stdout.split())
    assert result.exit_code == 1 and "lesson record teaches nothing" in printed
    assert "the prompt lacks loudly, which" in printed and "it names _upper_case, which" in printed
    assert "stale record teaches nothing" not in printed
