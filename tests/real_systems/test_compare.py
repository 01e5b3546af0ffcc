"""The shipped comparison, with real Claude Code and every real system. The model is scripted."""

import json
import tomllib

import pytest
import tomli_w

import memkit
from memkit.passages import normalise
from tests.lab import REPOSITORY
from tests.real_systems.calls import NOTHING, OTHER, turns_to_find
from tests.wire import Turn

pytestmark = [pytest.mark.heavy, pytest.mark.parametrize("kind", ["claude-code"])]
SYSTEMS = ["solutions", "mcp-memory", "basic-memory", "mem0", "native"]


@pytest.fixture
def protocol(lab, server, program):
    """As shipped, with one of its tasks and a tenth of its filler."""
    table = tomllib.loads((REPOSITORY / "protocols/compare.toml").read_text())
    table |= {"fixtures": ["memkit:recall/crm-sync"], "filler": 10}
    table["agent"]["base_url"] = server.url
    lab.path.write_text(tomli_w.dumps(table))
    return memkit.load_protocol(lab.path)


def test_each_system_shows_a_hit_a_miss_and_a_false_match(lab, server, protocol):
    problems, last_requests, server.replies = protocol.fixtures[0].problems, [], []
    for slot in protocol.slots():
        system, own = (
            slot.condition.removesuffix("-stale"),
            problems["stale" if "stale" in slot.condition else "lesson"].record,
        )
        wanted = [(own.title.replace("'", " "), own.id), (NOTHING, None), (OTHER.metadata["title"], OTHER.id)]
        title, name = wanted[slot.repetition - 1]
        server.replies += [
            *(turns_to_find(system, "claude-code", title, name) if system in SYSTEMS else []),
            Turn("Done."),
        ]
        last_requests.append(len(server.replies) - 1)
    runs = memkit.run_study(protocol, lab.out, jobs=1).runs()

    assert [run.condition for run in runs[:11]] == [
        "no-memory",
        *SYSTEMS,
        *(f"{name}-stale" for name in SYSTEMS),
    ]
    for run, last in zip(runs, last_requests, strict=True):
        sent = json.dumps(server.requests[last])
        assert (run.status, run.reason) == ("completed", None)
        if run.condition == "no-memory":
            assert (run.memory_system, run.retrieved) == ("none", None)
            assert "mcp__memory" not in sent and "Project memory" not in sent and ".claude/memory" not in sent
            continue
        own = problems["stale" if "stale" in run.condition else "lesson"].record
        expected = [(True, []), (False, []), (False, [OTHER.id])][run.repetition - 1]
        assert (run.retrieved, run.false_matches) == expected, (run.condition, run.repetition)
        arrived = [normalise(text) in normalise(sent) for text in (own.resolution, OTHER.knowledge[1])]
        assert arrived == list(map(bool, expected))
        assert run.memory_system == run.condition.removesuffix("-stale")
    assert "basic-memory" in memkit.render_report(memkit.build_report(lab.out))


def test_doctor_proves_each_system(protocol):
    findings = memkit.diagnose(protocol)
    assert [one for one in findings if one.ok is False] == []
    assert [one.detail.split()[0] for one in findings if one.subject == "system" and one.ok] == SYSTEMS
