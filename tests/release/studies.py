"""What is asked of each stored study, by the release when recording and by the tests since."""

import csv
import json
from pathlib import Path

import memkit
from tests.lab import RECALL, SOLVE, cli
from tests.model_server import say

RUN = ["scripted", "chat", "controls", "captured", "reviewed", "subclasses"]
STUDIES = [*RUN, "by-hand", "imported"]
OUTCOME = ["kind", "task", "condition", "repetition", "attempt", "status", "passed", "verdict", "retrieved"]


def printed(*arguments):
    return json.loads(cli(*arguments, "--format", "json").stdout)


def header(text):
    return next(csv.reader(text.removeprefix("\ufeff").splitlines()))


def readings(home):
    """The outputs that leave a study as it is."""
    study = home / "study"
    return {
        "runs": printed("runs", study),
        "report": printed("report", study),
        "headers": {name: header(cli(name, study, "--format", "csv").stdout) for name in ("runs", "report")},
    }


def proxy(server):
    """A study freezes its `base_url`, so the chat agent reaches a server on any free port as its proxy."""
    server.replies = [model]
    return {"http_proxy": server.url.removesuffix("/v1")}


def model(request):
    if "tool_call_id" in request:
        return say("Done.")
    commands = [f"{RECALL}; memory inspect --id latch", "cat parts.txt", SOLVE]
    return say("", *(("shell", {"command": command}) for command in commands))


def work_by_hand(home, *options):
    prepared = printed("prepare", home / "protocol.toml", "--out", home / "study", "--workspaces", "desk")
    (Path(prepared["workspace"]) / "app.txt").write_text("fixed\n")
    assert cli("finish", home / "study", prepared["run_id"], *options).exit_code == 0
    return prepared


def resume(home):
    """Does what the study lacks, and one more repetition."""
    protocol, study = home / "protocol.toml", home / "study"
    if home.name == "imported":
        with (home / "rows.csv").open("a") as rows:
            rows.write("t0,no-memory,pass,1,0.1,10\n")
        memkit.import_runs(home / "rows.csv", study)
    elif home.name == "controls":
        memkit.run_controls(protocol, study, only=["no-match"], repetitions=2)
    else:
        protocol.write_text(protocol.read_text().replace("repetitions = 1", "repetitions = 2"))
        if home.name == "by-hand":
            for _ in range(2):
                work_by_hand(home)
        else:
            memkit.run_study(protocol, study)
    report = printed("report", study)
    return {
        "runs": [{key: run[key] for key in OUTCOME} for run in printed("runs", study)],
        **{key: report[key] for key in ("agent_versions", "protocol_fingerprint", "warnings")},
    }
