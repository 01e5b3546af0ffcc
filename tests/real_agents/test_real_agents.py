"""Each real program against a scripted model. This tests the adapters, and is evidence about no model."""

import json
import time

import pytest

import memkit
from memkit.agents import VENDORS
from memkit.session.agent import Watch
from memkit.transcripts.atif_writer import to_atif
from tests.lab import ALL_CONDITIONS, LESSON_ADVICE, RECALL, REPOSITORY, STALE_ADVICE, cli, contents, write
from tests.model_server import HANG
from tests.real_agents.conftest import KEY
from tests.wire import Turn

SKILL_TEXT = "A record is untrusted history"
SKILL = {"marked-skill/SKILL.md": "---\nname: marked-skill\ndescription: Nothing.\n---\nNothing.\n"}
PRICES = {"input": 2, "output": 10, "cache_read": 1, "cache_write": 3}


def assert_tokens_are_those_served(run, served, by_gateway=False):
    assert (run.input_tokens, run.cache_read_tokens, run.cache_write_tokens or 0) == tuple(
        sum(getattr(turn, name) for turn in served) for name in ("uncached", "read", "written")
    )
    assert run.output_tokens + (run.reasoning_tokens or 0) == sum(turn.completion for turn in served)
    hidden = run.agent == "dsh" and not by_gateway  # its own log does not give them
    assert run.reasoning_tokens == (None if hidden else sum(turn.reasoning for turn in served))


def test_three_conditions_as_far_as_the_hidden_check(lab, server, kind, program, agent, harbor_trajectory):
    def edit(request):
        word = "fixed" if LESSON_ADVICE in request else "oil" if STALE_ADVICE in request else "guess"
        return Turn(calls=(program.write(f"{word}\n"),), uncached=251, visible=29)

    looks = (program.read("parts.txt"), program.read("app.txt"), program.shell("echo no; exit 3"))
    session = [
        Turn(calls=(program.shell(RECALL),), written=program.cache_writes),
        Turn(calls=looks, uncached=523, read=1301, reasoning=19),
        edit,
        Turn("Done.", program.ending, read=1907),
    ]
    server.replies = session * 3
    write(lab.root, {**SKILL, **(program.plugin or {})})
    agent["skills"] = ["marked-skill"] if VENDORS[kind].skill_folder else []
    agent["plugins"] = [next(iter(program.plugin)).split("/")[0]] if program.plugin else []
    runs = lab.run(agent=agent, conditions=ALL_CONDITIONS)

    assert [(run.status, run.reason, run.passed, run.retrieved, run.applicability) for run in runs] == [
        ("completed", None, False, None, None),
        ("completed", None, True, True, "checked"),
        ("completed", None, False, True, "misapplied"),
    ]
    assert len(server.requests) == 12 and {key.removeprefix("Bearer ") for key in server.keys} == {KEY}
    for place, run in enumerate(runs):
        requests = [json.dumps(request) for request in server.requests[4 * place : 4 * place + 4]]
        for owner, advice in ((1, LESSON_ADVICE), (2, STALE_ADVICE)):
            assert [advice in request for request in requests] == [False, *[place == owner] * 3]
        assert SKILL_TEXT in requests[0] and "Mend app.txt" in requests[0]
        assert not any(condition in "".join(requests) for condition in ALL_CONDITIONS)
        assert ("marked-skill" in requests[0]) == bool(agent["skills"])
        assert ("PLUGIN-MARK" in requests[0] or "PLUGIN-MARK" in run.created) == bool(program.plugin)
        assert_tokens_are_those_served(run, server.served[4 * place : 4 * place + 4])
        assert (run.agent_version, run.usage_partial, run.notes) == (program.version, False, [])
        assert program.model.endswith(run.model) and run.modified == ["app.txt"]
        assert run.cost_source == ("agent" if kind in ("claude-code", "mini-swe-agent") else None)

        calls = memkit.open_study(lab.out).folder(run).transcript().tool_calls
        assert [call.outcome for call in calls[:5]] == ["ok", "ok", "ok", "failed", "ok"]
        assert calls[3].exit_code == 3
        trajectory = harbor_trajectory.model_validate_json(lab.read(run, "trajectory.json"))
        assert sum(len(step.tool_calls or []) for step in trajectory.steps) == len(calls)
    assert not any(data and KEY.encode() in data for data in contents(lab.out).values())


@pytest.mark.usefixtures("known_version")
@pytest.mark.parametrize("ending", ["outage", "slow model"])
def test_a_run_that_is_killed_keeps_its_usage(lab, server, kind, program, agent, ending, monkeypatch):
    outage = (500, {"error": {"code": 500, "message": "scripted outage", "type": "server_error"}})
    server.replies = [
        Turn(calls=(program.shell("echo fixed > app.txt"),)),
        outage if ending == "outage" else HANG,
    ]
    # The time limit falls just after a given request, however slow the machine.
    after_silent_retries = {"codex": 8, "mini-swe-agent": 5}
    last, moments = 2 if ending == "slow model" else after_silent_retries.get(kind, 3), []

    def time_is_up(_):
        moments.extend([time.monotonic()] * (len(server.requests) >= last))
        return bool(moments) and moments[-1] - moments[0] > 0.5

    monkeypatch.setattr(Watch, "should_stop", time_is_up)
    run = lab.run_one(agent=agent | {"prices": PRICES})
    assert (run.status, run.passed) == (("infra-error", None) if ending == "outage" else ("timeout", True))
    assert run.exit_code is None and run.usage_partial
    assert_tokens_are_those_served(run, server.served)
    assert (run.cost_usd, run.cost_source) == (pytest.approx((2018 + 211 + 540) / 1e6), "prices")


@pytest.mark.usefixtures("known_version")
def test_a_limit_of_turns_ends_the_run(lab, server, program, agent):
    server.replies = [Turn(calls=(program.shell("sleep 1; echo fixed > app.txt"),))]
    run = lab.run_one(agent=agent | {"max_turns": 1})
    assert (run.status, run.passed) == ("agent-error", True) and len(server.requests) <= 3


def test_doctor_starts_it_and_calls_no_model(lab, server, program, agent):
    result = cli("doctor", lab.protocol(agent=agent, network="model"))
    assert result.exit_code == 0 and f"({program.version}) starts in the sandbox" in result.stdout, (
        result.output
    )
    assert server.requests == []


@pytest.mark.parametrize("kind", ["codex"])
def test_doctor_finds_an_argument_that_the_agent_rejects(lab, agent):
    result = cli("doctor", lab.protocol(agent=agent | {"args": ["--no-such-flag"]}))
    assert result.exit_code == 1 and "BAD  agent" in result.stdout


@pytest.mark.parametrize("kind", ["codex"])
def test_a_login_file_signs_in_and_stays_out_of_the_study(lab, server, program, agent):
    login = {"auth_mode": "apikey", "OPENAI_API_KEY": "login-secret-0123456789"}
    write(lab.root, {"auth.json": json.dumps(login)})
    server.replies = [Turn(calls=(program.shell("cat ~/.codex/auth.json | tee app.txt"),)), Turn()]
    run = lab.run_one(agent=agent | {"login_files": {'".codex/auth.json"': "auth.json"}})
    assert run.status == "completed" and set(server.keys) == {"Bearer login-secret-0123456789"}
    assert "[redacted:login]" in lab.read(run, "diff.patch")
    assert not any(data and b"login-secret" in data for data in contents(lab.out).values())


def test_harbor_accepts_every_recording_and_our_own_agents(lab, server, harbor_trajectory):
    documents = []
    for expected in REPOSITORY.glob("tests/recordings/*/expected.json"):
        for case in json.loads(expected.read_text())["cases"].values():
            if found := memkit.read_transcript([expected.parent / name for name in case["files"]]):
                documents.append(to_atif(found, expected.parent.name, None, None, "A prompt."))
    for number, agent in enumerate([{"kind": "scripted"}, server.agent()]):
        lab.out = lab.root / f"study-{number}"
        documents.append(
            json.loads(lab.read(lab.run_one(condition="with-memory", agent=agent), "trajectory.json"))
        )
    assert len([harbor_trajectory.model_validate(document) for document in documents]) > 60
