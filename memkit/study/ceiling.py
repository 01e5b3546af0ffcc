"""Warns as soon as the baseline has passed every deciding task of the first round."""

from collections.abc import Iterable, Sequence

from memkit.models.deciding import deciding_split
from memkit.models.plan import Slot
from memkit.models.progress import Progress
from memkit.models.run import Run
from memkit.storage.manifest import Manifest
from memkit.words import plural


class CeilingWatch:
    def __init__(
        self, manifest: Manifest, slots: Sequence[Slot], runs: Iterable[Run], progress: Progress
    ) -> None:
        self._manifest, self._progress = manifest, progress
        self._split = deciding_split(task.split for task in manifest.tasks.values())
        self._waiting = {slot.task for slot in slots if self._counts(slot)}
        self._results: dict[str, bool | None] = {}
        self._done = manifest.repetitions == 1 or len(manifest.conditions) == 1
        for run in runs:
            self._done |= run.kind == "task" and run.source != "import" and run.repetition > 1
            self._note(run)

    def add(self, run: Run) -> None:
        self._note(run)
        if self._done or self._waiting:
            return
        self._done = True
        results = [passed for passed in self._results.values() if passed is not None]
        if results and all(results):
            advice = (
                "Press Ctrl-C to stop before more money is spent, and find harder tasks with `memkit fixture "
                'screen`, or begin a study with decide_on = "tokens".'
                if self._manifest.decide_on == "pass-rate"
                else "The study can still show a difference in effort."
            )
            self._progress.caution(
                f"Every baseline run of the first round passed ({plural(len(results), self._split + ' task')}"
                f"), so these tasks may be too easy to show a gain in pass rate. {advice}"
            )

    def _note(self, run: Run) -> None:
        if run.source != "import" and run.status not in ("pending", "interrupted") and self._counts(run):
            self._waiting.discard(run.task)
            self._results[run.task] = run.passed if run.graded else None

    def _counts(self, run: Slot | Run) -> bool:
        first = "task", self._manifest.conditions[0], 1
        is_first = (run.kind, run.condition, run.repetition) == first
        return is_first and self._manifest.tasks[run.task].split == self._split
