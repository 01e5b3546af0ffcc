"""Each real server with the chat agent: what it keeps, and its controls. The model is scripted."""

import json

import pytest

import memkit
from memkit.memory.systems.mcp_memory import INSTALLATION, PACKAGE
from tests.chain_lab import add_series
from tests.lab import LESSON_ADVICE
from tests.mcp_lab import DONE, run_with, use
from tests.model_server import ModelServer
from tests.wire import Turn

LESSON = "The widget jams unless its latch is released. Fixed in export.py and links.py; check.py passes."
ENTITY = {"name": "Widget Latch", "entityType": "lesson", "observations": [LESSON]}
RELATION = {"from": "Widget Latch", "to": "Crank", "relationType": "holds"}
WRITE = {
    "mcp-memory": [use("create_entities", entities=[ENTITY]), use("create_relations", relations=[RELATION])],
    "basic-memory": [
        use("write_note", title="Widget: latch", directory="lessons", content=LESSON, tags=["jam"])
    ],
    "mem0": [use("add_memory", text=LESSON)],
}
READ = {
    "mcp-memory": use("search_nodes", query="latch"),
    "basic-memory": use("read_note", identifier="lessons/widget-latch"),
    "mem0": use("search_memories", query="Why does the widget jam?"),
}
every_system = pytest.mark.parametrize(
    "system",
    ["mcp-memory", *(pytest.param(name, marks=pytest.mark.heavy) for name in ("basic-memory", "mem0"))],
)


def reference_server():
    return ["node", str(INSTALLATION.folder / "node_modules" / PACKAGE / "dist/index.js")]


def described_in_toml():
    entity = {"name": "$id", "entityType": "lesson", "observations": ["$text"]}
    return {
        "kind": "mcp",
        "command": reference_server(),
        "env": {"MEMORY_FILE_PATH": "$STORE/memory.jsonl"},
        "seed": {"tool": "create_entities", "arguments": {"entities": [entity]}},
        "search": {"tool": "search_nodes", "arguments": {"query": "$query"}},
        "list": {"tool": "read_graph", "text": "observations"},
        "write": ["create_entities", "add_observations", "delete_entities", "delete_observations"],
    }


@pytest.mark.parametrize("how", ["installed by memkit", "installed by the user", "described in TOML"])
def test_the_reference_server_shows_a_hit_a_miss_and_a_false_match(lab, server, how):
    memory = {
        "installed by memkit": {"kind": "mcp-memory"},
        "installed by the user": {"kind": "mcp-memory", "command": reference_server()},
        "described in TOML": described_in_toml(),
    }[how]
    queries = ("widget latch", "latch widget", "image build")
    server.replies = [turn for query in queries for turn in (use("search_nodes", query=query), DONE)]
    condition = {"own": {"records": ["lesson", "filler"], "memory": memory}}
    settings = {
        "conditions": ["own"],
        "condition": condition,
        "filler": 2,
        "repetitions": 3,
        "network": "model",
    }
    path = lab.protocol(agent=server.agent(), **settings)
    runs = memkit.run_study(path, lab.out, jobs=1).runs()
    assert [(run.retrieved, len(run.false_matches)) for run in runs] == [(True, 0), (False, 0), (False, 1)]
    assert [one.ok for one in memkit.diagnose(path) if one.subject == "system"] == [True]


@every_system
def test_what_the_agent_captured_is_seeded_as_it_was_written(lab, server, system):
    server.replies = [*WRITE[system], DONE, READ[system], DONE]
    settings = {"memory": {"kind": system}, "records": "captured", "network": "model"}
    capture, run = lab.run(agent=server.agent(), conditions=["with-memory"], **settings)
    assert (capture.status, run.status, run.retrieved) == ("completed", "completed", True)
    kept, seeded = (json.loads(lab.read(one, "memory.json")) for one in (capture, run))
    assert len(kept["after"]) == 1 and list(seeded["before"].values()) == list(kept["after"].values())
    assert seeded["before"] == seeded["after"]


def test_the_reference_server_lists_no_entry_that_its_answer_only_mentions(lab, server):
    facts = {
        "Widget latch spring": "Compress it slowly, or it flies into the gear housing.",
        "Widget latch": LESSON,
        "Gear housing": "Its cover comes off only after both screws are out.",
        "Crank handle": "It turns clockwise and breaks if it is forced back.",
    }
    entities = [ENTITY | {"name": name, "observations": [fact]} for name, fact in facts.items()]
    relations = [RELATION | {"from": "Crank handle", "to": "Widget latch spring"}]
    writes = use("create_entities", entities=entities), use("create_relations", relations=relations)
    server.replies = [*writes, DONE, use("search_nodes", query="compress"), DONE]
    settings = {"memory": {"kind": "mcp-memory"}, "records": "captured", "network": "model"}
    _, run = lab.run(agent=server.agent(), conditions=["with-memory"], **settings)
    answer = server.requests[-1]["messages"][-1]["content"].lower()
    assert all(name.lower() in answer for name in facts)
    assert (run.selection.listed, run.selection.recall) == (["widget-latch-spring"], 0.25)


@every_system
def test_a_chain_hands_on_its_store_as_the_agent_left_it(lab, server, system):
    server.replies = [DONE, DONE, DONE, *WRITE[system], DONE, READ[system], DONE]
    settings = add_series(lab, ["kettle"]) | {"conditions": ["with-memory"], "network": "model"}
    *_, follow_up, task = lab.run(agent=server.agent(), memory={"kind": system}, **settings)
    left, found = (json.loads(lab.read(one, "memory.json")) for one in (follow_up, task))
    assert len(left["after"]) == 1 and list(found["before"].values()) == list(left["after"].values())
    assert (len(follow_up.store_change.added), task.store_change.written, task.store_change.removed) == (
        1,
        [],
        [],
    )
    (lesson,) = memkit.build_report(lab.out).lessons
    assert (lesson.fates, lesson.retrieved.count) == ({"kept": 1}, 1)


@every_system
def test_its_controls_tell_an_agent_that_writes_from_one_that_does_not(lab, server, system):
    def act(request):
        is_first = json.loads(request)["messages"][-1]["role"] == "user"
        # It rightly saves both verified lessons, and wrongly saves one of the two guesses.
        return WRITE[system][0] if is_first and "spam folder" not in request else DONE

    server.replies = [act]
    path = lab.protocol(agent=server.agent(), memory={"kind": system}, controls=["unverified-hypothesis"])
    counts = memkit.build_report(memkit.run_controls(path, lab.out, jobs=2)).controls
    assert [(one.memory_system, one.control, one.pass_, one.fail) for one in counts] == [
        (system, "unverified-hypothesis", 1, 1),
        (system, "valid-lesson", 2, 0),
    ]


@pytest.mark.heavy
def test_mem0_extracts_with_the_users_endpoint_and_its_rewording_is_traced(lab, server, monkeypatch):
    fact = "Freeing the catch first lets the handle go round without sticking."
    monkeypatch.setenv("MEM0_KEY", "key-for-mem0-0123456789")

    def answer(request):
        if "messages" in json.loads(request):
            return Turn(
                json.dumps({"memory": [{"id": "0", "text": fact}]}),
                uncached=1000,
                read=0,
                visible=0,
                reasoning=0,
            )
        data = [
            {"index": n, "embedding": [1.0, 0.5, 0.0]} for n, _ in enumerate(json.loads(request)["input"])
        ]
        return 200, {"data": data, "usage": {"prompt_tokens": 10, "total_tokens": 10}}

    with ModelServer() as own:
        own.replies = [answer]
        endpoint = {"base_url": own.url, "api_key_env": "MEM0_KEY", "model": "extractor"}
        endpoint |= {"embedding_model": "embedder", "embedding_dimensions": 3, "embedding_price": 100}
        memory = {"kind": "mem0", "endpoint": endpoint | {"prices": {"input": 1, "output": 1}}}
        run = run_with(lab, server, memory, READ["mem0"], use("import_memory", text="x"))
        assert set(own.keys) == {"Bearer key-for-mem0-0123456789"}
        asked = len(own.requests)
        assert all(one.ok is not False for one in memkit.diagnose(lab.path)) and len(own.requests) == asked
    sent = json.dumps(server.requests[-1])
    assert (
        fact in sent and LESSON_ADVICE not in sent and "import_memory" not in json.dumps(server.requests[0])
    )
    assert (run.status, run.retrieved, run.memory_tokens, run.memory_cost_usd) == (
        "completed",
        True,
        10,
        0.001,
    )
    assert run.seeding_cost_usd == pytest.approx(0.001 + 2 * 0.001)
