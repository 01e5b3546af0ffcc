"""Studies, fixtures, controls and protocols of the release stay whole."""

import json

import pytest

import memkit
from memkit.agents import chat, scripted
from memkit.study.freezing.behaviour import CHANGES
from tests.lab import REPOSITORY, cli, contents, write
from tests.release import recorded, studies, surface

BUILT_IN = {"chat": chat.PROGRAM, "scripted": scripted.PROGRAM}
# How many changes of behaviour since the release affect each study. Each adds a warning when it resumes.
DECLARED_CHANGES = {"chat": 2, "controls": 1, "subclasses": 2, "by-hand": 1}
ONE_REPETITION = {"scripted", "chat", "captured", "reviewed", "subclasses", "by-hand"}
DECLARED_FOR_ALL = 1  # that run sessions


@pytest.fixture(params=studies.STUDIES)
def home(request, tmp_path):
    return recorded.unpack(request.param, tmp_path)


@pytest.fixture
def answers(home, tmp_path):
    found = json.loads((recorded.unpack("answers", tmp_path) / f"{home.name}.json").read_text())
    allow_fewer_than_three_runs(found, home.name)
    return found


def allow_fewer_than_three_runs(answers, name):
    """The release withheld the comparisons of these studies, which planned one repetition of one task."""
    report = answers["read"]["report"]
    if name not in ONE_REPETITION:
        return
    for place, one in enumerate(report["comparisons"]):
        assert one["verdict"] == "withheld"
        if not any(cell["graded"] for cell in report["tasks"] if cell["condition"] == one["condition"]):
            continue
        kept = {key: one[key] for key in ("split", "baseline", "condition", "primary", "whole_system")}
        report["comparisons"][place] = kept | {"verdict": "inconclusive", "tasks": 1}
    if not report["calibration"]:
        report["support_health"] = "ok"
    if name == "reviewed":  # its stale condition failed, which the comparison now shows
        report["warnings"].append(recorded.TEXT)
        answers["resumed"]["warnings"].append(recorded.TEXT)


def test_a_study_reads_as_it_did_and_is_left_unchanged(home, answers):
    before, study = contents(home), home / "study"
    now = studies.readings(home)
    for name, old in answers["read"]["headers"].items():
        now["headers"][name] = [column for column in now["headers"][name] if column in old]
    assert recorded.lost(answers["read"], now) == []
    report = memkit.build_report(study)
    assert all(memkit.render_report(report, format) for format in ("table", "markdown", "html"))
    assert memkit.render_runs(study)
    assert all(run["run_id"] in cli("show", study, run["run_id"]).stdout for run in now["runs"][:6])
    assert contents(home) == before


def test_rescoring_a_study_changes_no_result_but_a_wrong_one(home, answers):
    # This model asked to read and to edit in one answer, so it edited blind. The release called that a look.
    corrected = ["applicability", "looked_first"] if home.name == "chat" else []
    changes = memkit.rescore(home / "study").changes
    # Sentences may be reworded, also those within findings and criteria; the rows are compared below.
    allowed = {*recorded.PROSE, "findings", "criteria", *corrected}
    assert {key for keys in changes.values() for key in keys} <= allowed
    for name in ("runs", "report"):
        lost = recorded.lost(answers["read"][name], studies.printed(name, home / "study"))
        assert [one for one in lost if not any(key in one for key in corrected)] == []
    if corrected:
        judged = [run for run in studies.printed("runs", home / "study") if run["applicability"]]
        assert [(run["applicability"], run["applicability_source"]) for run in judged] == [
            ("unchecked", "inferred")
        ]


def test_a_study_resumes(home, answers, server, monkeypatch, bubblewrap):
    if home.name == "chat":
        monkeypatch.setenv("http_proxy", studies.proxy(server)["http_proxy"])
    earlier = studies.printed("runs", home / "study")
    expected = answers["resumed"]
    if program := BUILT_IN.get(earlier[0]["agent"]):  # its version is a hash of today's source
        expected["agent_versions"] = sorted({*expected["agent_versions"], program.version})
    resumed = studies.resume(home)
    declared = [text for text in resumed["warnings"] if any(change.text in text for change in CHANGES)]
    general = 0 if home.name == "imported" else DECLARED_FOR_ALL
    assert len(declared) == general + DECLARED_CHANGES.get(home.name, 0)
    resumed["warnings"] = [text for text in resumed["warnings"] if text not in declared]
    assert recorded.lost(expected, resumed) == []
    runs = studies.printed("runs", home / "study")
    assert len(runs) > len(earlier) and runs[: len(earlier)] == earlier


def test_shipped_fixtures_and_controls_are_the_same_bytes():
    digests = recorded.load("shipped")
    assert {name: surface.digest(REPOSITORY / name) for name in digests} == digests


def test_the_shipped_protocols_load(tmp_path):
    root = recorded.unpack("shipped", tmp_path)
    (root / "fixtures").symlink_to(REPOSITORY / "fixtures")
    write(root, {"docs/note.md": "# A note\n\nOne protocol takes this folder as a corpus.\n"})
    files = sorted(root.glob("protocols/*.toml"))
    assert files and all(memkit.load_protocol(file).fixtures for file in files)
