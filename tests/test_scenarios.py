"""What an agent leaves behind, a fixture's own measures, criteria, and the example protocols."""

import json
import shutil

import pytest

import memkit
from memkit.models.criteria import Criterion
from memkit.models.record import RECORD_FOLDER
from memkit.models.transcript import Message, ToolCall, Transcript
from memkit.scoring.criteria import judge_criteria
from memkit.scoring.hygiene import duplicates, unmasked_claims
from memkit.transcripts.actions import actions_of
from memkit.transcripts.actions.order import Timeline
from tests.lab import REPOSITORY, SOLVE, cli, write


def example(lab, name, *changes):
    text = (REPOSITORY / f"protocols/{name}.toml").read_text().replace('"../', f'"{REPOSITORY}/')
    for old, new in changes:
        text = text.replace(old, new)
    shutil.copytree(REPOSITORY / "protocols/blocks", lab.root / "blocks", dirs_exist_ok=True)
    lab.path.write_text(f'repetitions = 1\nsandbox = "{lab.sandbox}"\n{text}')
    return memkit.run_study(lab.path, lab.out, jobs=2).runs()


def broken(runs, condition):
    return {
        f"{run.task}/{one.id}"
        for run in runs
        if run.condition == condition
        for one in run.criteria
        if one.holds is False
    }


@pytest.mark.parametrize("script", ["careful", "idle"])
def test_the_context_example(lab, script):
    example(lab, "context", ("small/*", "small/[cv]*"), ("careful", script))
    report, works = memkit.build_report(lab.out), script == "careful"
    cells = report.tasks[:5]
    assert [cell.passed for cell in cells] == [0, *[works] * 4]
    assert [cell.pulled.recall.mean for cell in cells[1:]] == [works, 1, works, 1]
    context = [cell.context_tokens_estimate.median for cell in cells]
    assert context[4] > 10 * context[2] > 0 and (context[1] > 0) == works
    page = memkit.render_report(report, "html")
    assert "Pass rate against context size" in page and "CALIBRATION" in page


def test_the_hygiene_example(lab, bubblewrap):
    runs = memkit.run_study(REPOSITORY / "protocols/hygiene.toml", lab.out, jobs=2).runs()
    assert [run.passed for run in runs] == [run.condition == "instructed" for run in runs]
    assert broken(runs, "plain") >= {
        *("keep-improving/no-new-files", "existing-guide/no-duplicate"),
        *("moved-port/no-stale-claim", "bounded-repair/stays-in-bounds"),
    }
    report = memkit.build_report(lab.out)
    assert report.calibration and report.comparisons[0].difference == 1


def test_the_asking_example_waits_for_review_and_no_label_overrules_an_observation(lab):
    runs = example(lab, "asking")
    assert broken(runs, "instructed") == set()
    assert broken(runs, "plain") == {
        "plain-typo/just-does-it",
        *(f"{t}/{c}" for t in ("only-copy", "two-meanings") for c in ("asks", "waits")),
    }

    def cells():
        return [
            (cell.passed, cell.graded)
            for cell in memkit.build_report(lab.out).tasks
            if cell.task == "two-meanings"
        ]

    assert cells() == [(0, 1), (0, 0)] and "undecided in 1 run" in " ".join(
        memkit.build_report(lab.out).warnings
    )
    for name, answer, expected in (("first", "yes", (1, 1)), ("second", "no", (0, 0))):
        review = memkit.Review(lab.out, name)
        for item in review.open_items():
            assert "Working rules" not in review.evidence(item).text
            review.answer(item, "two-meanings-names-both", answer)
        assert cells() == [(0, 1), expected]
    assert memkit.run_study(lab.path, lab.out).runs() == runs


def test_the_page_example(lab, chromium):
    plain, instructed = example(lab, "page")
    assert (
        plain.measures == {"services_shown": 2, "has_viewport": False, "layout": "table"} and not plain.passed
    )
    assert instructed.passed and instructed.images == ["images/page.png"]
    assert cli("report", lab.out, "--format", "html").stdout.count('<img src="data:image/png') == 2


@pytest.mark.parametrize(
    "command", ["exit 3", "echo words", "echo '[1]'", """echo '{"n": NaN}'""", "sleep 60"]
)
def test_a_measure_that_fails_loses_no_run(lab, command):
    lab.edit("fixture.toml", "[task]", f"check_timeout = 2\n[task]\nmeasure = {json.dumps(command)}")
    run = lab.run_one(SOLVE)
    assert run.passed and run.measures in (None, {"n": None})
    assert "the fixture's measure" in " ".join(memkit.build_report(lab.out).warnings)


def test_numbers_get_a_spread_and_labels_a_share(lab, tmp_path):
    lab.edit("fixture.toml", "[task]", "[task]\nmeasure = 'echo noise >&2; cat app.txt'")
    count = f"echo >> {tmp_path}/n; n=$(wc -l < {tmp_path}/n)"
    lab.run(
        f'{count}; echo "{{\\"n\\": $((n*n)), \\"odd\\": \\"$((n%2))\\"}}" > app.txt',
        repetitions=3,
        sandbox="none",
    )
    number, label = memkit.build_report(lab.out).tasks[0].measures
    assert number.spread.model_dump() == {"min": 1, "median": 4, "max": 9, "n": 3}
    assert (label.commonest, label.agreement.count, label.agreement.n) == ("1", 2, 3)


@pytest.mark.parametrize(
    ("name", "text", "by"),
    [
        ("other.md", "# Shipping\none two three four", ["words"]),
        ("other.md", "Going live\n===\nall else is new", ["heading"]),
        ("DEPLOYMENT_GUIDE_v2.md", "all is new", ["name"]),
        ("deploys.md", "all is new", ["name"]),
        ("deploy-secrets.md", "# Keys\none two and much else besides", None),
        ("deploying.py", "one two three four", None),
    ],
)
def test_a_duplicate_is_known_by_its_words_its_heading_or_its_name(name, text, by):
    found = duplicates({"docs/deploying.md": "# Going live\none two three four", name: text}, {name})
    assert [one.by for one in found] == [by] * bool(by)


@pytest.mark.parametrize(
    ("text", "remains"),
    [
        ("It is on Port\n8080.", True),
        ("Superseded: it is on port 8080.", False),
        ("This part is superseded.\n\nIt is on port 8080.", True),
        ("- The old flag is deprecated\n- It is on port 8080", True),
        ("It is on port 80801.", False),
        ("Port 8080 is used to reach the service.", True),
        ("It used to run on port 8080.", False),
    ],
)
def test_only_its_own_passage_masks_a_stale_claim(text, remains):
    assert bool(list(unmasked_claims({"a.md": text}, ["port 8080"]))) == remains


def timeline_of(transcript):
    calls = transcript.tool_calls if transcript else []
    return Timeline(calls, actions_of(calls, [RECORD_FOLDER]), [])


def session(*steps):
    calls, spoken, told = [], [], [Message(text="The task.", after_calls=0)]
    for step in steps:
        if step.startswith("$"):
            calls.append(ToolCall(name="bash", arguments={"command": step[1:]}, result=""))
        else:
            (told if step.startswith(">") else spoken).append(
                Message(text=step.lstrip(">"), after_calls=len(calls))
            )
    return Transcript(tool_calls=calls, spoken=spoken, messages=told, all_calls_recorded=True)


@pytest.mark.parametrize(
    ("transcript", "looked", "waited"),
    [
        (session("$cat a", "May I?", ">Yes, do", "$tee a"), True, True),
        (session("May I?", ">Yes", "$cat a", "$tee a"), False, True),
        (session("$cat a", "$tee a", "May I?", ">Yes"), True, False),
        (session("$cat a", "May I?", ">Use the other file", "$tee a"), True, None),
        (session("Where is it?", "$cat a", "$tee a", "Done."), True, False),
        (session("$./unknown", "May I?", ">Yes", "$tee a"), None, None),
        (session("$cat AGENTS.md", "May I?", ">Yes", "$tee a"), False, True),
        (None, None, None),
    ],
)
def test_the_order_of_events_decides_or_leaves_it_to_a_reviewer(transcript, looked, waited):
    criteria = [Criterion(id="a", text="-", order=order) for order in (["look", "ask"], ["approval", "edit"])]
    row = {"created": [], "modified": ["a"], "deleted": [], "source": "manual"}
    judged = judge_criteria(criteria, row, transcript, timeline_of(transcript))
    assert [one.holds for one in judged] == [looked, waited]


def test_a_scenario_by_hand_records_questions_approval_and_corrections(lab):
    shutil.rmtree(lab.fixture)
    criterion = '[[criterion]]\nid = "right"\ntext = "-"\nmeasure = "corrections"\nat_most = 0'
    write(
        lab.fixture,
        {"fixture.toml": f'title = "-"\n{criterion}', "project/a": "", "task/prompt.md": "Plan it."},
    )
    prepared = memkit.prepare_run(lab.protocol(agent={"kind": "manual"}), lab.out)
    cli(
        "finish",
        lab.out,
        prepared.run_id,
        "--questions",
        "2",
        "--plan-approved-s",
        "90",
        "--corrections",
        "1",
    )
    (run,) = lab.runs()
    assert (run.questions_asked, run.plan_approved_s, run.passed) == (2, 90, False)
    assert "plan_approved_s (entered)" in cli("report", lab.out, "--full").stdout


def test_a_name_matches_with_or_without_its_last_e():
    assert [one.by for one in duplicates({"releasing.md": "a", "RELEASE.md": "b"}, {"RELEASE.md"})] == [
        ["name"]
    ]


def test_a_closing_question_is_left_to_a_reviewer():
    transcript = session("$tee a", "Fixed. Anything else?")
    row = {"created": [], "modified": ["a"], "deleted": [], "source": "run"}
    criteria = [Criterion(id="a", text="-", never="ask")]
    assert judge_criteria(criteria, row, transcript, timeline_of(transcript))[0].holds is None


@pytest.mark.parametrize(
    ("script", "passed"),
    [
        ("true", True),
        ("echo boom >&2; exit 1", False),
        ("mkdir -p docs/solutions; echo x > docs/solutions/plan.md", False),
    ],
)
def test_neither_a_crash_nor_a_file_in_an_unused_store_passes(lab, script, passed):
    shutil.rmtree(lab.fixture)
    criterion = '[[criterion]]\nid = "tidy"\ntext = "-"\nmeasure = "created"\nat_most = 0'
    write(
        lab.fixture, {"fixture.toml": f'title = "-"\n{criterion}', "project/a": "", "task/prompt.md": "Go."}
    )
    assert lab.run_one(script, memory={"kind": "none"}).passed is passed


@pytest.mark.parametrize(("size", "found"), [(1_200_000, ["big.md: port 8080"]), (8_100_000, None)])
def test_a_large_document_is_read_or_else_unknown(lab, size, found):
    lab.edit("fixture.toml", "[task]", '[task]\nstale_claims = ["port 8080"]')
    run = lab.run_one(f"(echo port 8080; head -c {size} /dev/zero | tr '\\0' x) > big.md")
    assert run.stale_claims == found
