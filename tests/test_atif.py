"""Trajectories as other writers leave them: with sub-agents, their own ways to count, and newer versions."""

import json

import pytest

from memkit.transcripts.reading import read_native
from tests.lab import trajectory
from tests.test_transcripts import counts


def read(document):
    return read_native("atif", [json.dumps(document)])


def spending(prompt, completion, cost, **fields):
    document = trajectory("ls", **fields)
    metrics = {"prompt_tokens": prompt, "completion_tokens": completion, "cost_usd": cost}
    document["steps"][0]["metrics"] = metrics
    return document


def result_of(document):
    return document["steps"][0]["observation"]["results"][0]


@pytest.mark.parametrize(
    "totals", [None, (1000, 50, 1), (1000, 50, 7), (5200, 780, 7)], ids=["none", "own", "own tokens", "all"]
)
def test_sub_agents_count_once_whatever_the_totals_hold(totals):
    grandchild = spending(200, 30, 2, trajectory_id="grandchild")
    child = spending(4000, 700, 4, trajectory_id="child", subagent_trajectories=[grandchild])
    parent = spending(1000, 50, 1, subagent_trajectories=[child])
    if totals:
        keys = ("total_prompt_tokens", "total_completion_tokens", "total_cost_usd")
        parent["final_metrics"] = dict(zip(keys, totals, strict=True))
    transcript = read(parent)
    usage = transcript.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cost_usd) == (5200, 780, 7)
    assert len(transcript.tool_calls) == 3 and not (transcript.usage_partial or transcript.calls_missing)


@pytest.mark.parametrize("continued", [False, True])
def test_a_part_in_another_file_is_said_to_be_missing(continued):
    document = spending(1000, 50, 1)
    if continued:
        document["continued_trajectory_ref"] = "next.json"
    else:
        result_of(document)["subagent_trajectory_ref"] = [{"trajectory_path": "child.json"}]
    transcript = read(document)
    assert transcript.usage_partial and transcript.calls_missing and "sub-agent" in transcript.notes[0]


@pytest.mark.parametrize(
    ("name", "prompt", "completion", "extra"),
    [
        ("opencode", 7000, 300, {"reasoning_tokens": 120, "cache_write_tokens": 2000}),
        ("openclaw", 7000, 420, {"reasoning_tokens": 120, "cache_write_tokens": 2000}),
        ("codex", 9000, 420, {"reasoning_output_tokens": 120, "cache_write_input_tokens": 2000}),
        ("cursor-cli", 9000, 420, {"reasoning_tokens": 120, "usage_totals": {"cacheWriteTokens": 2000}}),
    ],
)
def test_each_writers_way_to_count_gives_the_same_five_counts(name, prompt, completion, extra):
    metrics = {"prompt_tokens": prompt, "completion_tokens": completion, "cached_tokens": 6000}
    totals = {f"total_{key}": count for key, count in metrics.items()}
    document = trajectory("ls", agent={"name": name}, final_metrics=totals)
    document["steps"][0]["metrics"] = metrics | {"extra": extra}
    assert counts(read(document)) == [1000, 6000, 2000, 300, 120]


@pytest.mark.parametrize(
    ("extra", "outcome"),
    [
        ({"tool_result_is_error": True}, "failed"),
        ({"error": "File not found"}, "failed"),
        ({"tool_result_is_error": False}, None),
        ("anything", None),
    ],
)
def test_a_result_that_is_marked_as_an_error_is_a_failed_call(extra, outcome):
    document = trajectory("ls")
    result_of(document)["extra"] = extra
    assert read(document).tool_calls[0].outcome == outcome


def test_a_result_is_only_what_the_model_was_shown():
    document = trajectory(("Edit", {}, 'Updated.\n\n[metadata] {"originalFile": "TICKS = 100"}'))
    result_of(document)["extra"] = {"tool_result_metadata": {"raw_tool_result": {"content": "Updated."}}}
    assert read(document).tool_calls[0].result == "Updated."


@pytest.mark.parametrize(
    ("version", "more", "understood"),
    [("ATIF-v1.9", {}, True), ("ATIF-v1.9", {"branches": []}, False), ("ATIF-v2.0", {}, False)],
)
def test_a_newer_version_is_read_only_if_it_uses_nothing_new(version, more, understood):
    assert bool(read(trajectory("ls", schema_version=version, **more))) == understood
