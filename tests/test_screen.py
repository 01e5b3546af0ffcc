"""The report on one screen, and the per-task table as LaTeX."""

import pytest

import memkit
from tests.lab import REPOSITORY, cli, imported, tasks
from tests.systems_study import SYSTEMS, systems_study

MANY = {f"a-memory-system-with-a-long-name-{n}": (n / 40, 1 + n / 10) for n in range(14)}


@pytest.mark.parametrize(
    "options",
    [{}, {"stale": list(SYSTEMS)}, {"systems": MANY, "stale": list(MANY), "tasks": 12, "repetitions": 3}],
)
def test_the_answer_comes_first_and_all_but_the_tasks_fit_on_one_screen(options):
    report = memkit.build_report(systems_study(**options))
    lines = cli("report", "study").stdout.splitlines()
    rows = [line for line in lines if " holdout  " in line]
    assert len(rows) == options.get("tasks", 40)
    assert len(lines) - len(rows) <= 40 and max(map(len, lines)) <= 100
    assert report.headline.startswith(lines[0])
    starts = [
        "- Next:",
        "Ranking",
        "Was the task solved?",
        "Controls:",
        f"{len(report.all_warnings)} warnings",
    ]
    places = [next(n for n, line in enumerate(lines) if line.startswith(start)) for start in starts]
    assert places == sorted(places)


def test_the_full_report_has_the_rest_and_no_empty_section():
    imported(tasks(8, "FFF", "PPP"))
    short, full = (cli("report", "study", *option).stdout for option in ((), ["--full"]))
    assert "Does it help across tasks?" in full and "Does it help across tasks?" not in short
    assert "Does it save effort?" not in full and "Head to head" not in full
    assert full == memkit.render_report(memkit.build_report("study"))


def test_the_readme_shows_real_output():
    systems_study(systems={"store-a": (0.3, 2), "store-b": (0.25, 0.7), "store-c": (0, 1)})
    shown = (REPOSITORY / "README.md").read_text().partition("```text\n")[2].partition("```")[0]
    printed = cli("report", "study").stdout
    assert [passage in printed for passage in shown.split("...\n")] == [True, True]


def test_latex_splits_a_wide_or_long_table_and_loses_no_cell():
    systems_study(tasks=41, repetitions=1)
    text = cli("report", "study", "--format", "latex").stdout
    assert text.count("\\begin{table}") == text.count("no-memory  ") == 4
    assert text.count("/1 ") == 41 * (2 + len(SYSTEMS))


def test_latex_keeps_text_as_text():
    imported(
        {(r"[a]_b & 50% \input{x} --", name): "PF" for name in ("no-memory", "with-memory")}, agent="scripted"
    )
    text = cli("report", "study", "--format", "latex").stdout
    assert r"{[}a]\_b \& 50\% \textbackslash{}input\{x\} -{}- & dev" in text
    assert text.count("& 1/2") == 2 and "CALIBRATION" in text and text.startswith("\\begin{table}")
