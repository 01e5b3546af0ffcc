"""Proves a small fixture once, and grades what shell commands do to its project, without a study."""

import json
import subprocess
import tempfile
from pathlib import Path

from memkit import tree
from memkit.fixtures.check import programs_in
from memkit.fixtures.definition import load_fixture
from memkit.fixtures.proof import prove
from memkit.limits import WORK
from memkit.models.outcome import Outcome
from memkit.sandbox import sandbox_if_available
from memkit.sandbox.view import build_view
from memkit.session.changes import keep_work, rebuild_work
from memkit.session.grading import run_checks
from memkit.storage.run_folder import RunFolder
from tests.lab import write


class Grader:
    def __init__(self, check, files, top="", task="", sandbox="auto", shown=()):
        root = self._new_folder()
        settings = f'title = "A value is wrong"\n{top}\n[task]\ncheck = {json.dumps(check)}\n{task}'
        write(root, {"fixture.toml": settings, "task/prompt.md": "Make the value 2.", **files})
        view = build_view([root], programs_in([check]), shown)
        self.task = prove(load_fixture(root), sandbox_if_available(sandbox)(view), self._new_folder())
        assert self.task.proof.ok, self.task.proof.explain_failure()

    def _new_folder(self):
        return Path(tempfile.mkdtemp(dir=Path.cwd()))

    def work(self, script):
        """Leaves the evidence in `self.folder`."""
        self.workspace, self.folder = self._new_folder(), RunFolder(self._new_folder())
        self.task.checker.repository.check_out(self.task.project, self.workspace)
        subprocess.run(["sh", "-ec", script], cwd=self.workspace, check=True, capture_output=True)
        work, self.outcome = tree.scan(self.workspace, WORK), Outcome()
        keep_work(self.folder, self.task.project, work, self.outcome, self.task.protection)
        self.folder.finish(self.outcome)
        return work

    def _passes(self, work, reuse=None):
        run_checks(self.task, work, self.folder.redactor, self.outcome, reuse)
        return self.outcome.check.passes(self.task.proof.required_tests)

    def passes(self, script):
        return self._passes(self.work(script), self.workspace)

    def passes_both_ways(self, script):
        """From the workspace and from the saved work, which must agree."""
        passed = self.passes(script)
        assert self._passes(rebuild_work(self.folder, self.task.project, self._new_folder())) == passed
        return passed


def put(name, text):
    return f"cat > {name} <<'END'\n{text}\nEND\n"
