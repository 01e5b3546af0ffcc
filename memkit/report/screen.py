"""The report on one screen: the answer, the ranking, the per-task table, the controls and the warnings."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tabulate import tabulate

from memkit.analysis.cells import Cell
from memkit.analysis.ranking import Ranked
from memkit.report import ranking, sections
from memkit.report.claims import difference_text
from memkit.report.headline import names_text
from memkit.report.model import Report
from memkit.report.summary import what_was_run
from memkit.report.text import TextFormatter, one_line
from memkit.words import plural

WIDTH, HEIGHT = 100, 40  # the task rows do not count towards the height
SHORTEST_NAME = 14
CALIBRATION = "CALIBRATION: the agent is scripted. These results test memkit and say nothing about any model."
SHORT_VERDICTS = {"no-meaningful-difference": "negligible"}


@dataclass(frozen=True)
class Room:
    """How much of each part is shown. What is left out is counted, and is in the full report."""

    warnings: int
    ranked: int
    sentences: int
    lines: int = HEIGHT  # of one warning
    paragraph: int = HEIGHT  # lines of any other text
    gaps: bool = True


def render_screen(report: Report) -> str:
    for room in _rooms(report):
        lines, task_rows = _draw(report, room)
        if len(lines) - task_rows <= HEIGHT:
            break
    return "\n".join(lines) + "\n"


def render_controls(report: Report) -> str:
    """The screen, and after it the tables that `memkit controls` was run for."""
    blocks = TextFormatter(as_markdown=False).sections([sections.controls(report), sections.unjudged(report)])
    return "\n\n".join([render_screen(report).rstrip("\n"), *blocks]) + "\n"


def _rooms(report: Report) -> Iterator[Room]:
    """From everything to the least that makes sense, giving up what matters least first."""
    room = Room(min(len(report.all_warnings), HEIGHT), len(report.ranking), len(report.answer))
    needed = 1 + len(report.candidates)
    steps: list[dict[str, Any]] = [
        *({"warnings": count} for count in range(room.warnings, 3, -1)),
        {"lines": 2},
        {"gaps": False},
        {"lines": 1},
        *({"ranked": count} for count in range(room.ranked, needed - 1, -1)),
        {"warnings": 2},
        {"paragraph": 2},
        *({"sentences": count} for count in range(room.sentences, 3, -1)),
        *({"ranked": count} for count in range(needed, 1, -1)),
    ]
    yield room
    for step in steps:
        yield (room := replace(room, **step))


def _draw(report: Report, room: Room) -> tuple[list[str], int]:
    """The lines, and how many of them are task rows."""

    def wrap(text: str, bullet: str = "", most: int = room.paragraph) -> list[str]:
        return textwrap.wrap(
            bullet + one_line(text),
            WIDTH,
            subsequent_indent=" " * len(bullet),
            break_on_hyphens=False,
            max_lines=most,
        )

    group = next((one for one in report.groups[:1] if one.runs), None)
    about = (
        what_was_run(group) if group else f"{report.graded} of {plural(report.attempts, 'attempt')} graded."
    )
    answer = report.answer
    if len(answer) > room.sentences:
        answer = [*answer[: room.sentences - 3], "The full report has the rest.", *answer[-2:]]
    headline = wrap(report.headline, most=room.paragraph + 1)
    shown = _shown(report, room.ranked)
    ranked = _ranking(report, shown)
    for text in (ranking.told_apart(report), ranking.stops(report)):
        ranked += wrap(text)
    legend, table = _tasks(report, shown) if group and report.tasks else ("", [])
    warnings = report.all_warnings
    last = wrap(controls_line(report))
    if warnings:
        rest = f", of which the first {room.warnings} are" if len(warnings) > room.warnings else ""
        last.append(f"{plural(len(warnings), 'warning')}{rest}:")
        last += [line for text in warnings[: room.warnings] for line in wrap(text, "- ", room.lines)]
    parts = [
        [*([CALIBRATION] if report.calibration else []), *headline, "=" * max(map(len, headline), default=0)],
        [line for text in answer for line in wrap(text, "- ")],
        ranked,
        [*wrap(legend), *table],
        last,
        [
            line
            for text in (
                *_apart(report),
                f"Study: {report.name}. {about} `memkit report STUDY --full` has the rest.",
            )
            for line in wrap(text)
        ],
    ]
    lines = parts[0] + parts[1]
    for part in filter(None, parts[2:]):
        lines += ["", *part] if room.gaps else part
    return lines, max(len(table) - 1, 0)


def controls_line(report: Report) -> str:
    counted = [one for one in report.controls if not one.not_applicable]
    if not any(one.graded or one.ungraded for one in counted):
        return "Controls: not run. `memkit controls` tests whether the agent uses its memory with care."
    counts = {
        "passed": sum(one.pass_ for one in counted),
        "failed": sum(one.fail for one in counted),
        "not exercised": sum(one.not_exercised for one in counted),
        "to review": sum(one.needs_review for one in counted),
        "ungraded": sum(one.ungraded for one in counted),
    }
    text = "Controls: " + ", ".join(
        f"{count} {name}" for name, count in counts.items() if count or name in ("passed", "failed")
    )
    several = len({one.memory_system for one in counted}) > 1
    names = {one.memory_system.split()[0] if several else one.control: None for one in counted if one.fail}
    failed = f"{text}. Failed{' with' if several else ''}: {names_text(list(names))}."
    return failed if names and len(failed) <= WIDTH else f"{text}."


def _apart(report: Report) -> Iterator[str]:
    if any(run.entered for group in report.groups[:1] for run in group.runs if run.source == "manual"):
        yield "Some figures were entered by hand, not measured by memkit."
    if others := [group.label for group in report.groups[1:]]:
        yield f"Not counted above: the runs of {'; '.join(others)}."
    claims = {"record": len({one.record_id for one in report.record_claims}), "receipt": len(report.receipts)}
    if said := [plural(count, name) for name, count in claims.items() if count]:
        yield f"Self-reported, and not counted above: the claims in {' and '.join(said)}."


def _shown(report: Report, most: int) -> dict[int, Ranked]:
    """By place. The baseline is the last to be left out, and the conditions that test others the first."""
    places = sorted(
        enumerate(report.ranking, 1), key=lambda one: (one[1].verdict != "baseline", not one[1].candidate)
    )
    return dict(sorted(places[:most]))


def _ranking(report: Report, shown: dict[int, Ranked]) -> list[str]:
    if not shown:
        return []
    counts_calls = any(one.effort_measure == "tool-calls" for one in report.ranked_comparisons.values())
    wanted = ["tokens", "cost", "calls" if counts_calls else "time"]
    ratios = {name: key for name, key in ranking.ratios_known(report).items() if name in wanted}
    rows = [
        [
            *(
                str(place),
                ranking.name_of(one, report),
                "-" if one.pass_rate is None else f"{one.pass_rate:.0%}",
            ),
            difference_text(one.difference, one.interval) if one.interval else "",
            SHORT_VERDICTS.get(one.verdict, one.verdict),
            *(f"{ratio:.2f}x" if (ratio := getattr(one, key)) else "-" for key in ratios.values()),
            _effort_verdict(one, report),
        ]
        for place, one in shown.items()
    ]
    headers = ["#", "condition", "pass", "difference", "verdict", *ratios, "effort"]
    some = f" ({len(shown)} of {len(report.ranking)})" if len(shown) < len(report.ranking) else ""
    title = f"Ranking{some} {ranking.basis(report)}. Differences are in points, with 95% intervals."
    return [title, *_table(headers, rows, names=1)]


def _effort_verdict(one: Ranked, report: Report) -> str:
    """With its measure, if the row's other ratio points the other way."""
    if not (comparison := report.ranked_comparisons.get(one.condition)):
        return ""
    sides = {ratio < 1 for ratio in (one.tokens_ratio, one.cost_ratio) if ratio}
    if one.effort_verdict in ("saves", "costs") and sides - {one.effort_verdict == "saves"}:
        return f"{one.effort_verdict} ({comparison.effort_measure})"
    return SHORT_VERDICTS.get(one.effort_verdict, one.effort_verdict)


def _tasks(report: Report, shown: dict[int, Ranked]) -> tuple[str, list[str]]:
    """The legend and the table. If the conditions' names do not fit, their places stand for them."""
    part = sections.parts_of(report)[0][0]
    whole = sections.grid(part)
    legend = "Was the task solved? Entries are passed / graded runs"
    if part.tasks[0].source == "import":
        legend += ", as imported"
    if _width(lines := _table(whole.headers, whole.rows)) <= WIDTH:
        return f"{legend}.", lines
    names = {one.condition: f"#{place}" for place, one in shown.items()} or {
        name: name for name in part.conditions
    }
    cells = {(cell.task, cell.condition): cell for cell in part.tasks}
    splits = {cell.task: cell.split for cell in part.tasks}
    rows = [[task, split, *(_entry(cells[task, name]) for name in names)] for task, split in splits.items()]
    legend += ". #n is a place in the ranking." if shown else "."
    if any(cell.ungraded for cell in part.tasks):
        legend += " +n counts ungraded runs."
    if not all(cell.condition_met for cell in part.tasks):
        legend += " * means that the condition was not met."
    headers = ["task", "split", *names.values()]
    for end in range(len(headers), 3, -1):
        if _width(lines := _table(headers[:end], [row[:end] for row in rows], names=0)) <= WIDTH:
            return legend + (" The full report has more columns." if end < len(headers) else ""), lines
    return legend, _table(headers, rows, names=0)


def _entry(cell: Cell) -> str:
    text = f"{cell.passed}/{cell.graded}" if cell.graded else "-"
    return text + (f"+{cell.ungraded}" if cell.ungraded else "") + ("" if cell.condition_met else "*")


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]], names: int | None = None) -> list[str]:
    """If it is too wide, the texts in the column `names` lose their middles."""
    cells = [list(map(one_line, row)) for row in (headers, *rows)]
    lines = _aligned(cells)
    if names is None or (excess := _width(lines) - WIDTH) <= 0:
        return lines
    most = max(max(len(row[names]) for row in cells) - excess, SHORTEST_NAME)
    for row in (row for row in cells if len(row[names]) > most):
        end = (most - 2) // 2
        row[names] = f"{row[names][: most - 2 - end]}..{row[names][-end:]}"
    return _aligned(cells)


def _aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    return tabulate(cells, tablefmt="plain", disable_numparse=True).split("\n")


def _width(lines: Sequence[str]) -> int:
    return max(map(len, lines))
