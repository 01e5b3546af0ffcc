"""The adapters, with a shell script that replays a recording in place of the real program."""

import json
import subprocess
from pathlib import Path

import pytest

import memkit
from tests.lab import (
    ALL_CONDITIONS,
    LESSON_ADVICE,
    MEMKIT,
    REPOSITORY,
    SOLVE,
    cli,
    contents,
    leave,
    trajectory,
    wait_until,
    write,
)

KEY = "dummy-key-0123456789"
PRICES = {"input": 2, "output": 10, "cache_read": 1}


@pytest.fixture
def replay(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("CODEX_API_KEY", raising=False)

    def agent(case="success", before="", after="", kind="codex", **settings):
        output = (REPOSITORY / f"tests/recordings/{kind}/{case}.jsonl").read_text() if case else ""
        version = '[ "$1" = --version ] && echo "stand-in 1.2.3" && exit'
        script = f"#!/bin/sh\n{version}\n{before}\ncat <<'END'\n{output}END\n{after}\n"
        write(lab.root, {"tools/agent": script})
        return {"kind": kind, "model": "asked-for", "program": "tools/agent", **settings}

    return agent


def test_the_kind_the_model_and_a_key_are_enough(lab, replay):
    show = 'cat - "$CODEX_HOME/AGENTS.md" "$CODEX_HOME/config.toml" >&2; echo "$CODEX_API_KEY $*" >&2'
    runs = lab.run(agent=replay(before=show, after=SOLVE, args=["--more"]), conditions=ALL_CONDITIONS)
    assert {(run.status, run.passed, run.total_tokens, run.cost_usd, run.agent_version) for run in runs} == {
        ("completed", True, 5378, None, "1.2.3")
    }
    (shown,) = {lab.read(run, "stderr.txt") for run in runs}
    assert (
        shown.startswith("The widget jams. Mend app.txt.\n# Project memory") and "memories = false" in shown
    )
    assert "[redacted:CODEX_API_KEY] exec --json" in shown and "--more" in shown


def test_a_login_shell_still_finds_the_helper(lab, replay):
    run = lab.run_one(
        condition="with-memory", agent=replay(before="bash -lc 'memory recall --query widget' >&2")
    )
    assert run.retrieved


@pytest.mark.parametrize(
    ("prices", "cost", "source"),
    [(PRICES, (2 * 1783 + 3419 + 10 * 176) / 1e6, "prices"), ({"input": 2, "output": 10}, None, None)],
)
def test_cost_comes_from_prices_that_cover_every_count(lab, replay, prices, cost, source):
    run = lab.run_one(agent=replay(prices=prices))
    assert (run.cost_usd, run.cost_source) == (cost, source) and bool(run.notes) == (cost is None)


def test_unknown_output_is_graded_with_a_warning(lab, replay):
    run = lab.run_one(agent=replay(None, after=f"echo '{{\"new\": 1}}'; {SOLVE}"))
    assert (run.status, run.passed, run.total_tokens) == ("completed", True, None)
    assert any("no format that memkit knows" in warning for warning in memkit.build_report(lab.out).warnings)


@pytest.mark.parametrize(("place", "status"), [("before", "timeout"), ("after", "infra-error")])
def test_only_retries_after_the_last_event_make_a_time_out_an_outage(lab, replay, monkeypatch, place, status):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    retry = {
        place: "sleep 0.3; echo 'Attempt 1 failed with status 429. Retrying with backoff...' >&2; sleep 0.3"
    }
    retry["after"] = retry.get("after", "") + "\nsleep 60"
    assert lab.run_one(agent=replay("killed_sigkill", kind="gemini-cli", **retry), timeout=3).status == status


def test_the_kit_enforces_a_limit_of_cost_from_the_agents_own_log(lab, replay):
    log = (REPOSITORY / "tests/recordings/codex/killed_sigkill.session.jsonl").read_text()
    keep = f"d=$CODEX_HOME/sessions/1/2/3; mkdir -p $d; cat > $d/rollout-1.jsonl <<'END'\n{log}END\nsleep 60"
    run = lab.run_one(agent=replay("killed_sigkill", after=keep, prices=PRICES, max_cost_usd=0.001))
    assert (run.status, run.reason, run.input_tokens) == (
        "agent-error",
        "it was stopped at its limit of cost",
        1532,
    )
    assert run.usage_partial


def test_a_link_in_its_home_leads_to_none_of_the_users_logs(lab, replay):
    write(lab.root, {"private/1/2/3/rollout-1.jsonl": "private words"})
    lab.run_one(agent=replay(before=f'ln -s "{lab.root}/private" "$CODEX_HOME/sessions"'))
    assert not any(data and b"private words" in data for data in contents(lab.out).values())


def test_login_files_are_staged_and_never_reach_the_study(lab, replay, tmp_path):
    login = json.dumps({"tokens": {"access_token": "first-secret"}, "plan": "completed"})
    write(tmp_path, {"user/.codex/auth.json": login})
    renew = """printf '{"access_token": "renewed-%s"}' secret | tee ~/.codex/auth.json app.txt >&2"""
    leak = f'cp ~/.codex/auth.json copy.json; echo "key:$CODEX_API_KEY" >&2; {renew}'
    run = lab.run_one(agent=replay(before=leak, login_files=["~/.codex/auth.json"]))
    assert run.status == "completed" and "key:\n" in lab.read(run, "stderr.txt")
    assert lab.read(run, "diff.patch").count("[redacted:login]") == 2 and "log in again" in run.notes[0]
    assert not any(data and b"-secret" in data for data in contents(lab.out).values())
    assert (tmp_path / "user/.codex/auth.json").read_text() == login


def test_skills_are_frozen_and_may_not_hold_a_record(lab, replay):
    write(lab.root, {"mine/SKILL.md": "Be brief.\n"})
    agent = replay(before="cat ~/.agents/skills/mine/SKILL.md >&2", skills=["mine"])
    assert lab.read(lab.run_one(agent=agent), "stderr.txt") == "Be brief.\n"
    write(lab.root, {"mine/SKILL.md": LESSON_ADVICE})
    assert "skills or plug-ins differ" in cli("run", lab.path, "--out", lab.out).stderr
    lab.out = lab.root / "second"
    assert lab.run_one(agent=agent).status == "invalid"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"api_key_env": "NO_SUCH_KEY"}, "NO_SUCH_KEY is not set"),
        ({"program": "no-such-program"}, "npm install -g @openai/codex"),
        ({"login_files": ["~/none.json"]}, "which is not a file"),
        ({"login_files": ["/etc/passwd"]}, "not a path inside HOME"),
        ({"env": {"OPENAI_API_KEY": "secret"}}, "export it instead"),
        ({"max_cost_usd": 1}, "add [agent.prices]"),
        ({"plugins": ["x"]}, "cannot install plugins for codex"),
        ({"skills": ["none"]}, "SKILL.md"),
    ],
)
@pytest.mark.parametrize("command", [["doctor"], ["run", "--out", "study"]], ids=["doctor", "run"])
def test_what_is_missing_is_named_before_any_session(lab, replay, settings, words, command):
    result = cli(*command, lab.protocol(agent=replay(None, **settings)))
    assert result.exit_code == 1 and words in result.output and not Path("study").exists()


@pytest.mark.parametrize(("script", "code"), [("true", 0), ("no-such-program", 1)])
def test_doctor_starts_a_command_with_no_network(lab, server, bubblewrap, script, code):
    call = f"python3 -c \"import urllib.request as r; r.urlopen('{server.url}', b'{{}}')\" 2>/dev/null; "
    result = cli("doctor", lab.protocol(call + script))
    assert result.exit_code == code and "ok   helper" in result.stdout and server.requests == []


def test_a_study_stops_at_its_budget_and_resumes_with_a_larger_one(lab):
    script = leave(trajectory("ls", final_metrics={"total_cost_usd": 0.4}))
    for limit, done, code in ((1, 3, 1), (1, 3, 1), (2, 4, 0)):
        result = cli("run", lab.protocol(script, repetitions=4, max_cost_usd=limit), "--out", lab.out)
        assert (result.exit_code, len(lab.runs())) == (code, done)
        assert ("have cost $1.2000" in result.stderr) == bool(code)


def test_a_budget_that_cannot_be_kept_stops_the_study(lab):
    result = cli("run", lab.protocol(repetitions=3, max_cost_usd=1), "--out", lab.out)
    assert "no run has reported its cost" in result.stderr and len(lab.runs()) == 1


def test_what_a_killed_runner_had_spent_counts_towards_the_budget(lab, replay):
    log = (REPOSITORY / "tests/recordings/codex/killed_sigkill.session.jsonl").read_text()
    keep = f"d=$CODEX_HOME/sessions/1/2/3; mkdir -p $d; cat > $d/rollout-1.jsonl <<'END'\n{log}END"
    protocol = lab.protocol(
        agent=replay("killed_sigkill", keep, "sleep 60", prices=PRICES), max_cost_usd=0.001
    )
    with subprocess.Popen([*MEMKIT, "run", protocol, "--out", lab.out]) as runner:
        wait_until(lambda: any(file.stat().st_size for file in lab.out.glob("runs/*/stdout.txt")))
        runner.kill()
    assert "have cost $0.0060" in cli("run", protocol, "--out", lab.out).stderr
    assert [(run.status, run.input_tokens) for run in lab.runs()] == [("interrupted", 1532)]
