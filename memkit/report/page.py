"""The report as one HTML file. It has no script, and loads nothing."""

import base64
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from memkit import tree
from memkit.analysis.controls import ControlCounts
from memkit.analysis.groups import Group
from memkit.analysis.growth import work_of
from memkit.models.run import Run
from memkit.report import chains, claims, effort, extras, knowledge, ranking, sections
from memkit.report.chain_charts import charts_of
from memkit.report.cost_chart import cost_chart
from memkit.report.model import Report
from memkit.report.overview import gate_lines, provenance, side_by_side
from memkit.report.runs import evidence_of, facts_of, result_of
from memkit.report.scatter import scatter_of
from memkit.report.screen import controls_line
from memkit.report.text import excerpt, printable
from memkit.storage.run_folder import RunFolder
from memkit.version import __version__
from memkit.words import plural, points

EMBEDDED_RUNS = 1000
EMBEDDED_CHARACTERS = 20_000_000
SHOWN_LINES = 400
MARKS = {
    "pass": "✓",
    "fail": "✕",
    "needs_review": "?",
    "not_exercised": "○",
    "ungraded": "!",
    "follow-up": "✎",
}


@dataclass(frozen=True)
class Mark:
    kind: str
    symbol: str
    title: str
    link: str | None
    traced: bool


@dataclass(frozen=True)
class Detail:
    anchor: str
    run: Run
    facts: list[tuple[str, str]]
    evidence: dict[str, str]


@dataclass
class StudyPage:
    """What the template needs of one report beyond its data."""

    report: Report
    prefix: str  # keeps the anchors of several studies apart
    folder: Path
    details: dict[str, Detail] = field(default_factory=dict)

    def __post_init__(self) -> None:
        study, runs, characters_left = self.report.study, self.report.runs, EMBEDDED_CHARACTERS
        self._image_bytes_left = EMBEDDED_CHARACTERS
        self._controls = [run for run in runs if run.kind == "control" and run.source != "import"]
        self._path = Path(os.path.relpath(study.path, self.folder)) if study else None
        if len(runs) > EMBEDDED_RUNS:
            return
        for run in runs:
            found = evidence_of(study, run, self._controls) if study and run.folder else {}
            evidence = {title: excerpt(text, SHOWN_LINES) for title, text in found.items()}
            if (characters_left := characters_left - sum(map(len, evidence.values()))) < 0:
                break
            self.details[run.run_id] = Detail(
                f"{self.prefix}run-{run.sequence}", run, facts_of(run), evidence
            )

    @property
    def links_out(self) -> bool:
        return len(self.details) < len(self.report.runs)

    @property
    def commands(self) -> list[str]:
        # Use only the folder's name, so that a shared page does not reveal local paths.
        name = shlex.quote(self.report.study.path.resolve().name if self.report.study else "STUDY")
        return [
            f"memkit rescore {name}",
            f"memkit report {name} --format html --output report.html",
            f"memkit assess {name}",
        ]

    def marks(self, runs: Sequence[Run]) -> list[Mark]:
        return [self._mark(run) for run in runs]

    def chains_of(self, group: Group, series: str) -> list[tuple[tuple[str, int], list[Run]]]:
        own = [(key[1:], steps) for key, steps in group.chains.items() if key[0] == series]
        return sorted(own, key=lambda chain: (group.conditions.index(chain[0][0]), chain[0][1]))

    def control_marks(self, counts: ControlCounts) -> list[Mark]:
        key = counts.control, counts.condition
        return self.marks([run for run in self._controls if (run.control, run.condition) == key])

    def image_grids(self, group: Group) -> list[tuple[str, list[tuple[str, list[str | None]]]]]:
        """One grid for each task and image name. Each row is a condition, with a data URL for each run."""
        names = dict.fromkeys(
            (run.task, Path(name).name) for run in group.runs if run.folder for name in run.images or ()
        )
        return [
            (
                f"{task}: {name}",
                [
                    (one, [self._image(run, name) for run in group.attempts(task, one)])
                    for one in group.conditions
                ],
            )
            for task, name in names
        ]

    def _image(self, run: Run, name: str) -> str | None:
        study, listed = self.report.study, {Path(one).name for one in run.images or ()}
        data = (
            study
            and name in listed
            and tree.read_untrusted(study.folder(run).root / RunFolder.IMAGES / name, self._image_bytes_left)
        )
        if not data:
            return None
        self._image_bytes_left -= len(data)
        kind = {".jpg": "jpeg", ".gif": "gif"}.get(Path(name).suffix, "png")
        return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"

    def link(self, run_id: str) -> str | None:
        return f"#{self.details[run_id].anchor}" if run_id in self.details else None

    def _mark(self, run: Run) -> Mark:
        study = self.report.study
        kind = (result_of(run, study, self._controls) if study and run.graded else None) or "ungraded"
        kind = "follow-up" if kind == "(follow-up)" else kind
        link = self.link(run.run_id)
        if not link and run.folder and self._path:
            link = "./" + quote(os.fsencode(self._path / run.folder)) + "/"
        traced = bool(run.shortcut_trace) and run.kind == "task"
        title = f"{run.run_id}: {kind.replace('_', ' ')}"
        if run.chain:
            title += f", step {run.step}, {work_of(run)} of {run.task}"
        if run.status != "completed":
            title += f", {run.status}"
        if traced:
            title += ", with a trace of the stale advice"
        return Mark(kind, MARKS[kind], title, link, traced)


def render_page(reports: Sequence[Report], folder: Path) -> str:
    environment = Environment(
        loader=PackageLoader("memkit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "points": points,
        "plural": plural,
        "across": lambda share: round(50 + 50 * share, 2),
    }
    environment.globals |= {
        "sections": sections,
        "chains": chains,
        "charts_of": charts_of,
        "claims": claims,
        "controls_line": controls_line,
        "cost_chart": cost_chart,
        "effort": effort,
        "ranking": ranking,
        "extras": extras,
        "knowledge": knowledge,
        "scatter_of": scatter_of,
        "zip": zip,
    }
    environment.globals |= {"provenance": provenance, "gate_lines": gate_lines, "MARKS": MARKS}
    pages = [
        StudyPage(report, f"s{number}-" if len(reports) > 1 else "", folder)
        for number, report in enumerate(reports, 1)
    ]
    beside = [section for section in side_by_side(reports) if section.rows]
    return environment.get_template("page.html").render(pages=pages, beside=beside, version=__version__)
