import csv
import io
import json
import shutil

import memkit
from memkit.report.text import markdown
from tests.lab import ALL_CONDITIONS, RECALL, SOLVE, cli, contents, leave, trajectory, write
from tests.model_server import say

RUN_KEYS = """
    run_id session_id task condition repetition attempt folder kind source control variant verdict status
    passed record_ids evidence_status retrieved false_matches applicability created modified deleted
    elapsed_s cost_usd interventions input_tokens cache_read_tokens cache_write_tokens output_tokens
    reasoning_tokens agent agent_version model skill_version settings revision
"""


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_runs_has_every_key_and_unknown_is_never_zero(lab):
    lab.run(SOLVE)
    (run,) = json.loads(cli("runs", lab.out, "--format", "json").stdout)
    (row,) = rows(cli("runs", lab.out, "--format", "CSV").stdout)
    assert set(RUN_KEYS.split()) <= set(run) == set(row)
    assert (run["kind"], run["source"], run["passed"], run["interventions"]) == ("task", "run", True, 0)
    assert (run["input_tokens"], row["input_tokens"]) == (None, "not available")
    assert {"prompt.md", "stdout.txt", "stderr.txt"} <= {
        path.name for path in (lab.out / run["folder"]).iterdir()
    }
    assert rows(cli("report", lab.out, "--format", "csv").stdout)[0]["tokens_median"] == "not available"


def test_counts_and_spread_come_from_the_graded_rows(lab, server):
    def reply(text, tokens):
        return say(f"```\n{text}\n```", usage=tokens and {"prompt_tokens": tokens, "completion_tokens": 0})

    server.replies = [reply("fixed", 10), reply("no", 90), (500, {}), reply("fixed", 20), reply("no", None)]
    lab.run(agent=server.agent(mode="rewrite"), repetitions=5)
    (cell,) = json.loads(cli("report", lab.out, "--format", "json").stdout)["tasks"]
    assert (cell["runs"], cell["graded"], cell["passed"], cell["ungraded"]) == (5, 4, 2, 1)
    assert cell["tokens"] == {"min": 10, "median": 20, "max": 90, "n": 3}
    assert cell["elapsed_s"]["n"] == 4
    text = cli("report", lab.out, "--full").stdout
    assert (
        "2/4 (+1 ungraded)" in text and "10 / 20 / 90 (n=3)" in text and "1 run ended as infra-error" in text
    )
    (row,) = rows(cli("report", lab.out, "--format", "csv").stdout)
    assert (row["passed"], row["graded"], row["tokens_min"], row["tokens_n"]) == ("2", "4", "10", "3")


def test_a_cell_with_no_graded_run_is_not_zero_passes(lab):
    lab.run("exit 75")
    assert "widget dev not available (+1 ungraded)" in lines(cli("report", lab.out).stdout)


def test_a_fixture_without_a_stale_record_runs_the_other_conditions(lab):
    shutil.rmtree(lab.fixture / "stale")
    lab.edit("fixture.toml", "[stale]\ncheck = 'grep -q oiled parts.txt'", "")
    assert len(lab.run(SOLVE, conditions=ALL_CONDITIONS)) == 2
    assert "widget dev 1/1 1/1 not available" in lines(cli("report", lab.out).stdout)
    assert memkit.build_report(lab.out).tasks[2].passed is None


def test_the_baselines_rates_stand_beside_the_others(lab):
    lab.run(
        f"{RECALL}; echo oil > app.txt" + leave(trajectory("cat parts.txt", RECALL, SOLVE)),
        conditions=ALL_CONDITIONS,
    )
    # The transcript has no times, so the order of a read and an edit is inferred.
    row = "widget stale-memory 1/1 1 misapplied 0/1 [1 inferred] (1/1 [1 inferred]) 1/1 (1/1)"
    assert row in lines(cli("report", lab.out, "--full").stdout)


def test_what_is_self_reported_stands_apart_and_a_calibration_says_so_first(lab):
    (run, *_) = lab.run(agent={"kind": "scripted"}, conditions=ALL_CONDITIONS)
    report = json.loads(cli("report", lab.out, "--format", "json").stdout)
    assert [entry["evidence_status"] for entry in report.pop("self_reported")] == [
        {"unchanged": 1},
        {"changed": 1},
    ]
    assert "changed" not in json.dumps(report) and "grep -q latch" not in json.dumps(report)
    observed, _, claimed = cli("report", lab.out, "--full").stdout.partition("Self-reported")
    assert "unchanged" in claimed and "grep -q latch" in claimed and "unchanged" not in observed
    for command in (["report"], ["report", "--format", "markdown"], ["runs"], ["show", run.run_id]):
        assert "CALIBRATION" in cli(command[0], lab.out, *command[1:]).stdout.splitlines()[0]
    assert (
        report["calibration"]
        and rows(cli("report", lab.out, "--format", "csv").stdout)[0]["calibration"] == "true"
    )


def test_an_agent_that_never_got_going_is_pointed_out(lab):
    lab.run("echo 'ImportError: no brain' >&2; exit 1")
    report = memkit.build_report(lab.out)
    assert (
        "ImportError: no brain" in report.notes[0]
        and "failed before changing any file" in report.warnings[-2]
    )


def test_show_gives_the_evidence(lab):
    run = lab.run_one(f"{RECALL} >/dev/null; echo thinking; {SOLVE}", "with-memory")
    text = cli("show", lab.out, run.run_id[:5]).stdout
    assert all(part in text for part in ("Mend app.txt", "->  latch", "+fixed", "mended state", "thinking"))
    missing = cli("show", lab.out, "nope")
    assert missing.exit_code == 1 and "no run 'nope'" in missing.stderr


def test_text_stays_text(lab):
    lab.fixture.rename(lab.fixture.with_name("=1+1|<b>"))
    run = lab.run_one("printf '\\033[2Jboo' >&2; exit 1")
    for command in ("runs", "report"):
        assert rows(cli(command, lab.out, "--format", "csv").stdout)[0]["task"] == "'=1+1|<b>"
    assert "=1+1\\|\\<b\\>" in cli("report", lab.out, "--format", "markdown").stdout
    assert "\x1b" not in memkit.render_run(lab.out, run.run_id) + memkit.render_report(
        memkit.build_report(lab.out)
    )
    assert markdown("_a_ snake_case [x](y)") == "\\_a\\_ snake_case \\[x\\](y)"


def test_output_goes_to_a_file_but_never_over_the_evidence(lab):
    lab.run()
    before = contents(lab.out)
    assert cli("report", lab.out, "--output", lab.out / "runs.db").exit_code == 1
    assert cli("report", lab.out, "--output", lab.root).exit_code == 1
    assert cli("report", lab.out, "--output", lab.root / "new/table.txt").stdout == ""
    assert (lab.root / "new/table.txt").read_text() == cli("report", lab.out).stdout
    assert contents(lab.out) == before


def test_tasks_are_never_pooled(lab):
    write(lab.add_fixture("gadget"), {"project/easy": ""})
    lab.run(f"if [ -e easy ]; then {SOLVE}; fi", repetitions=2)
    cells = memkit.build_report(lab.out).tasks
    assert [(cell.task, cell.passed, cell.graded) for cell in cells] == [("gadget", 2, 2), ("widget", 0, 2)]
