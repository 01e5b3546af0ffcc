"""The JSON outputs that `studies.readings` leaves out. Each takes the folder with the unpacked studies."""

import json
from pathlib import Path

from tests.lab import cli
from tests.release.recorded import masked
from tests.release.studies import header, printed, work_by_hand


def plan(root):
    return printed("plan", root / "chat/protocol.toml", "--pilot", root / "chat/study", "--effect", "0.4")


def assess(root):
    return [printed("assess", root / name / "study") for name in ("reviewed", "imported")]


def several_reports(root):
    both = printed("report", root / "chat/study", root / "scripted/study")
    return both | {"studies": [{"name": one["name"]} for one in both["studies"]]}


def transcript(root):
    return printed("transcript", root / "by-hand/session.jsonl")


def prepare(root):
    prepared = work_by_hand(root / "by-hand")
    return masked(prepared, {"run_id", "workspace", "prompt", "prompt_file", "helper", "path"})


def review_export(root):
    for name in ("sheet.json", "sheet.csv"):
        cli("review", root / "reviewed/study", "--export", name)
    rows = masked(json.loads(Path("sheet.json").read_text()), {"asks", "gives_condition_away"})
    return {"rows": rows, "header": header(Path("sheet.csv").read_text(encoding="utf-8"))}


def proof(root):
    cli("fixture", "check", root / "scripted/fixtures/widget", "--out", "proofs", "--repeat", 1)
    (file,) = Path("proofs").rglob("*.json")
    saved = json.loads(file.read_text())
    saved["steps"] = next(step for step in saved["steps"] if step["check"])  # steps may be added
    return masked(saved, {"name", "proved_at", "sandbox", *saved["tools"]})


OUTPUTS = {
    one.__name__: one for one in (plan, assess, several_reports, transcript, prepare, review_export, proof)
}
