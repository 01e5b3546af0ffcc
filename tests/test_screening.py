"""`memkit fixture screen`: what it chooses, the protocol that it writes, and keeping its runs apart."""

import json
import tomllib
from pathlib import Path

import pytest

import memkit
from memkit.analysis.screening import judge
from memkit.config.screened import ScreenedTable
from memkit.screening.runner import _baseline_only, _needed_for_records
from memkit.screening.writing import write_protocol
from tests.lab import SOLVE, cli, contents, imported, leave, trajectory, write

TABLE = ScreenedTable(chosen=["widget"], screened=2, rule='A "rule".', agent="command")
SCRIPT = f"""case "$(cat)" in
*is?hard*) exit 0;;
*is?outage*) test -e {{repaired}} || exit 75; exit 0;;
*is?long*) {leave(trajectory("ls", "ls", "ls"))};;
esac
{SOLVE}
"""


@pytest.fixture(autouse=True)
def without_a_sandbox(lab):
    lab.sandbox = "none"  # it is faster, and screening does not depend on it


def add(lab, *names):
    for name in names:
        write(lab.add_fixture(name), {"task/prompt.md": f"This one is {name}. Mend app.txt.\n"})


def test_from_screening_to_a_report_on_the_chosen_tasks(lab):
    add(lab, "hard", "long", "outage")
    script = SCRIPT.replace("{repaired}", str(lab.root / "repaired"))
    lab.protocol(script, agent={"model": "m-1"}, conditions=["no-memory", "with-memory"])
    command = "fixture", "screen", lab.path, "--out", lab.out, "--tool-calls", 3
    printed = " ".join(cli(*command).stdout.split())
    assert "Chose 2 of 4 tasks" in printed and "may still leave room: outage" in printed
    assert sorted(run.task for run in lab.runs()) == ["hard", "long", "outage", "outage", "widget", "widget"]
    assert {run.condition for run in lab.runs()} == {"no-memory"}

    written = lab.root / "protocol-screened.toml"
    study = memkit.run_study(written, "real")
    report = memkit.build_report(study)
    assert [(cell.task, cell.runs) for cell in report.tasks] == [("hard", 1)] * 2 + [("long", 1)] * 2
    assert (report.screened.effort_only, report.screened.unjudged) == (1, 1)
    for format in ("table", "markdown", "html", "json"):
        text = " ".join(memkit.render_report(report, format).split())
        assert "Screening chose 2 of 4 tasks, using the agent command with m-1" in text
        assert "at least 3 tool calls" in text and "applies only to tasks that this rule" in text
        assert "another agent or model" not in text

    (lab.root / "repaired").touch()
    first = written.read_text()
    again = memkit.screen_fixtures(lab.path, lab.out, tool_calls=3, retry_errors=True)
    rooms = {"hard": "pass-rate", "long": "effort", "outage": "pass-rate", "widget": "none"}
    assert {one.task: one.room for one in again.tasks} == rooms and len(lab.runs()) == 7
    assert written.read_text() == first
    assert len(memkit.load_protocol(lab.root / "protocol-screened-2.toml").fixtures) == 3


def test_screening_runs_stay_out_of_every_verdict(lab):
    lab.protocol(controls=["no-match"])
    written = memkit.screen_fixtures(lab.path, lab.out).protocol
    before = contents(lab.out)
    Path("rows.csv").write_text("task,condition,passed\nwidget,with-memory,yes\n")
    for words in (["run", written], ["controls", lab.path], ["import", "rows.csv"]):
        assert "is a screening study" in cli(*words, "--out", lab.out).stderr
    assert "resume a screening" in cli("run", lab.out / "protocol.toml", "--out", "other").stderr
    assert "already chosen" in cli("fixture", "screen", written, "--out", "other").stderr
    assert contents(lab.out) == before

    for format in ("csv", "json"):
        Path(f"runs.{format}").write_text(memkit.render_runs(lab.out, format))
    rows = json.loads(Path("runs.json").read_text())
    for key in ("settings", "protocol_fingerprint"):
        Path(f"{key}.json").write_text(json.dumps([row | {key: None} for row in rows]))
    for file in ("runs.csv", "runs.json", "settings.json", "protocol_fingerprint.json"):
        assert "this is a screening run" in cli("import", file, "--out", "other").stderr
    assert not Path("other").exists()
    real = memkit.import_runs("rows.csv", "other").study.path
    assert "is not a screening study" in cli("fixture", "screen", lab.path, "--out", real).stderr

    report = memkit.build_report(lab.out)
    assert report.screening and not report.comparisons and not report.assessment.allows_deployment
    assert "gives no verdict" in report.summary[0] and not any("unfinished" in one for one in report.warnings)
    assert "Screening only" in memkit.render_report(report, "html")


@pytest.mark.parametrize(
    ("script", "code", "message"),
    [(SOLVE, 0, "No task leaves room"), ("exit 75", 1, "No task could be judged")],
)
def test_no_protocol_is_written_without_a_task_that_leaves_room(lab, script, code, message):
    result = cli("fixture", "screen", lab.protocol(script), "--out", lab.out, "--repetitions", 1)
    assert result.exit_code == code and message in result.output and len(lab.runs()) == 1
    assert list(lab.root.glob("*.toml")) == [lab.path]


def test_a_crash_is_not_a_hard_task_but_a_time_out_is():
    (run,) = imported({("t", "no-memory"): "F"}).runs()
    cases = {"status": "agent-error"}, {"status": "agent-error", "tool_calls": 2}, {"status": "timeout"}
    rooms = [judge("t", "dev", [run.model_copy(update=case)], 10).room for case in cases]
    assert rooms == ["unknown", "pass-rate", "pass-rate"]


def test_the_later_study_does_not_replay_the_seed_and_loses_no_named_record(lab):
    add(lab, "lender", "other")
    lab.edit("../lender/lesson/record.toml", 'id = "latch"', 'id = "lent"')
    lab.edit("fixture.toml", "[task]\n", '[task]\nexpect = ["lent"]\n')
    agent = {"kind": "chat", "model": "m", "base_url": "http://127.0.0.1:1/v1", "seed": 7}
    protocol = memkit.load_protocol(lab.protocol(agent=agent))
    assert _baseline_only(protocol).agent.seed > 7 + 1000
    assert _needed_for_records(protocol, ["widget"]) == ["lender"]


ORIGINAL = """# Why we test this.
Fixtures = [
  "fixtures/easy",
  "fixtures/*",  # all of ours
]
conditions = ["no-memory", "notes"]  # two will do
ballast = "texts/ballast.md"

[agent]
kind = "command"
command = ["sh", "agent.sh", "texts"]
read_paths = ["tools"]

[condition.notes]
records = ["lesson", "notes"]
preamble = "texts/ballast.md"
memory = { kind = "solutions", skill = "texts/ballast.md" }
# The end.
"""


@pytest.mark.parametrize("target", [None, Path("else where/new.toml")])
def test_the_written_protocol_keeps_settings_paths_and_comments(lab, target):
    add(lab, "easy")
    files = dict.fromkeys(
        ("texts/ballast.md", "notes/one.md", "tools/a.txt", "agent.sh"), "# Some\n\nText.\n"
    )
    write(lab.root, {**files, "protocol.toml": ORIGINAL.replace("\n", "\r\n").encode("utf-16")})
    lab.path.chmod(0o600)
    old = memkit.load_protocol(lab.path)
    file = write_protocol(old, {"widget"}, TABLE, target)
    new, text = memkit.load_protocol(file), file.read_text()
    assert [one.folder for one in new.fixtures] == [lab.fixture] and new.settings.screened == TABLE
    assert all(line.partition("#")[2] in text for line in ORIGINAL.splitlines())
    assert sorted(new.text_hashes.values()) == sorted(old.text_hashes.values())
    assert (
        new.agent.programs(new.folder) == old.agent.programs(old.folder) and new.agent.command[2] == "texts"
    )
    assert new.agent.shown_paths(new.folder) == old.agent.shown_paths(old.folder)
    assert file.stat().st_mode & 0o777 == 0o600
    if target:
        with pytest.raises(memkit.MemkitError, match="has other content"):
            write_protocol(old, {"easy"}, TABLE, target)
        assert file.read_text() == text
    else:
        assert text.partition("\n]\n")[2].startswith(ORIGINAL.partition("\n]\n")[2])


def test_a_shipped_protocol_is_written_to_the_current_folder():
    old = memkit.load_protocol("memkit:local")
    file = write_protocol(old, {old.fixtures[1].task}, TABLE, None)
    new = memkit.load_protocol(file)
    assert file == Path("local-screened.toml") and new.skill == old.skill
    assert [one.task for one in new.fixtures] == [old.fixtures[1].task]
    assert tomllib.loads(new.text)["agent"] == tomllib.loads(old.text)["agent"]


def test_a_bad_target_is_refused_before_any_run(lab):
    lab.protocol()
    for target in (lab.path, lab.root, lab.out / "new.toml", lab.fixture / "new.toml", lab.path / "new.toml"):
        result = cli("fixture", "screen", lab.path, "--out", lab.out, "--write", target)
        assert result.exit_code == 1 and "--write" in result.stderr and not lab.out.exists()
