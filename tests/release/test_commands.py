"""A script that calls the release's commands, and reads their JSON, keeps working."""

import pytest

from tests.release import helper_calls, recorded, surface
from tests.release.outputs import OUTPUTS

COMMANDS = recorded.load("commands")


def test_every_command_takes_its_arguments_and_needs_no_more():
    now = surface.commands()
    assert recorded.lost(COMMANDS, now) == []
    added = [(name, key) for name, old in COMMANDS.items() for key in now[name].keys() - old.keys()]
    assert [(name, key) for name, key in added if now[name][key]["required"]] == []


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_has_its_keys_and_values(name, tmp_path, request):
    if name == "prepare":
        request.getfixturevalue("bubblewrap")
    for study in ("scripted", "chat", "reviewed", "by-hand", "imported"):
        recorded.unpack(study, tmp_path)
    old, new = recorded.load("outputs")[name], OUTPUTS[name](tmp_path)
    if name == "review_export":
        new["header"] = [column for column in new["header"] if column in old["header"]]
    if name == "plan":  # the release counted the tasks for three repetitions, even if one was planned
        old["needs"][0]["tasks"] = 28
    assert recorded.lost(old, new) == []


def test_the_helper_gives_the_same_answers(tmp_path):
    answers = helper_calls.converse(recorded.unpack("store", tmp_path))
    assert recorded.lost(recorded.load("helper"), answers) == []
