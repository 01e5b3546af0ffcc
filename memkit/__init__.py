"""Find out whether a coding agent's memory helps, does nothing, or misleads."""

import importlib
from typing import TYPE_CHECKING, Any

from memkit.errors import MemkitError
from memkit.version import __version__

if TYPE_CHECKING:
    from memkit.agents.base import Agent, Brief, Launch
    from memkit.agents.reading import read_transcript
    from memkit.agents.transcript import Transcript
    from memkit.analysis.gate import Assessment
    from memkit.authoring.candidates import Candidate, suggest_commits
    from memkit.authoring.from_git import fixture_from_git
    from memkit.authoring.starters import init_project, new_fixture
    from memkit.context.systems import Delivery, MemorySystem
    from memkit.fixture.evidence import Proof
    from memkit.fixture.model import Fixture, load_fixture
    from memkit.fixture.proof import check_fixture
    from memkit.measures.row import Run
    from memkit.report.assessment import assess, render_assessment
    from memkit.report.building import build_report
    from memkit.report.model import Report
    from memkit.report.plan import Plan, plan_study, render_plan
    from memkit.report.proof import render_proof
    from memkit.report.runs import render_run, render_runs
    from memkit.report.tables import render_report
    from memkit.report.transcript import render_transcript
    from memkit.review.session import Review
    from memkit.review.sheets import export_review, import_review
    from memkit.study.battery import run_controls, run_demo
    from memkit.study.by_hand import Prepared, prepare_run
    from memkit.study.doctor import Diagnosis, diagnose
    from memkit.study.finishing import finish_run
    from memkit.study.importing import Imported, import_runs
    from memkit.study.progress import Progress
    from memkit.study.protocol import Protocol, load_protocol
    from memkit.study.rescoring import Rescored, rescore
    from memkit.study.runner import run_study
    from memkit.study.store import Study, open_study

__all__ = [
    "Agent",
    "Assessment",
    "Brief",
    "Candidate",
    "Delivery",
    "Diagnosis",
    "Fixture",
    "Imported",
    "Launch",
    "MemkitError",
    "MemorySystem",
    "Plan",
    "Prepared",
    "Progress",
    "Proof",
    "Protocol",
    "Report",
    "Rescored",
    "Review",
    "Run",
    "Study",
    "Transcript",
    "__version__",
    "assess",
    "build_report",
    "check_fixture",
    "diagnose",
    "export_review",
    "finish_run",
    "fixture_from_git",
    "import_review",
    "import_runs",
    "init_project",
    "load_fixture",
    "load_protocol",
    "new_fixture",
    "open_study",
    "plan_study",
    "prepare_run",
    "read_transcript",
    "render_assessment",
    "render_plan",
    "render_proof",
    "render_report",
    "render_run",
    "render_runs",
    "render_transcript",
    "rescore",
    "run_controls",
    "run_demo",
    "run_study",
    "suggest_commits",
]

# Loaded on first use, so that `memkit --help` does not wait for pydantic and sqlite-utils.
_MODULES = {
    "context.systems": ("Delivery", "MemorySystem"),
    "authoring.candidates": ("Candidate", "suggest_commits"),
    "authoring.from_git": ("fixture_from_git",),
    "authoring.starters": ("init_project", "new_fixture"),
    "review.sheets": ("export_review", "import_review"),
    "review.session": ("Review",),
    "study.rescoring": ("Rescored", "rescore"),
    "report.plan": ("Plan", "plan_study", "render_plan"),
    "report.assessment": ("assess", "render_assessment"),
    "analysis.gate": ("Assessment",),
    "study.importing": ("Imported", "import_runs"),
    "study.doctor": ("Diagnosis", "diagnose"),
    "study.by_hand": ("Prepared", "prepare_run"),
    "study.finishing": ("finish_run",),
    "report.transcript": ("render_transcript",),
    "agents.transcript": ("Transcript",),
    "agents.reading": ("read_transcript",),
    "agents.base": ("Agent", "Brief", "Launch"),
    "fixture.model": ("Fixture", "load_fixture"),
    "fixture.evidence": ("Proof",),
    "fixture.proof": ("check_fixture",),
    "measures.row": ("Run",),
    "report.model": ("Report",),
    "report.building": ("build_report",),
    "report.proof": ("render_proof",),
    "report.runs": ("render_run", "render_runs"),
    "report.tables": ("render_report",),
    "study.protocol": ("Protocol", "load_protocol"),
    "study.progress": ("Progress",),
    "study.battery": ("run_controls", "run_demo"),
    "study.runner": ("run_study",),
    "study.store": ("Study", "open_study"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"memkit.{module}"), name)
        raise AttributeError(f"module 'memkit' has no attribute '{name}'")
