"""Shows on standard error how a study is going: a bar in a terminal, plain lines in a log."""

import signal
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import rich.progress
from rich.console import Console

from memkit.errors import MemkitError
from memkit.models.progress import Progress
from memkit.models.run import Run
from memkit.report.text import one_line
from memkit.words import plural

LOG_EVERY_S = 10


class ProgressBar(Progress):
    def __init__(self, bar: rich.progress.Progress) -> None:
        self._bar = bar
        self._line = bar.add_task("Starting", total=None, visible=False, status="")
        self._tally: Counter[str] = Counter()
        self._to_do = self._done_before = 0
        self._began = self._logged = time.monotonic()

    def caution(self, message: str) -> None:
        self._say(f"Warning: {message}")

    def installing(self, message: str) -> None:
        self._say(message)

    def mining(self, message: str) -> None:
        self._say(message)

    def looked(self, message: str) -> None:
        self._say(message)

    def proving(self, fixtures: int) -> None:
        self._say(
            f"Proving {plural(fixtures, 'task')}: testing that the checks fail and pass where they should."
        )

    def checking_saved_work(self, runs: int) -> None:
        self._say(f"Checking the saved work of {plural(runs, 'session')} that had already ended.")

    def planned(self, to_do: int, done: int) -> None:
        self._to_do, self._done_before, self._began = to_do, done, time.monotonic()
        self._tally.clear()
        message = f"Sessions to run: {to_do}."
        if done:
            message += f" Sessions kept from earlier: {done}."
        self._say(message)
        self._bar.update(
            self._line, description="Running", total=to_do + done, completed=done, visible=bool(to_do)
        )

    def finished(self, run: Run) -> None:
        if run.status != "completed":
            self._say(f"Run {run.run_id} ({run.task}, {run.condition}) ended as {run.status}: {run.reason}")
        if run.status == "interrupted":  # it will be attempted again, and is counted then
            return
        solved = "passed" if run.passed else "failed"
        # A control's verdict is not shown yet, because it can depend on a control that has not run.
        self._tally[solved if run.graded and run.kind == "task" else run.status] += 1
        finished, now = self._tally.total(), time.monotonic()
        left = timedelta(seconds=round((now - self._began) / finished * (self._to_do - finished)))
        status = f"{left} left; " + ", ".join(f"{count} {name}" for name, count in self._tally.items())
        self._bar.update(self._line, advance=1, status=status)
        if self._bar.disable and (now - self._logged > LOG_EVERY_S or finished == self._to_do):
            self._logged = now
            self._say(f"{self._done_before + finished}/{self._done_before + self._to_do} done, {status}")

    def _say(self, message: str) -> None:
        self._bar.console.print(one_line(message), markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def show_progress(kept: str = "Finished runs") -> Iterator[Progress]:
    """Shows progress for the length of the block. SIGTERM then stops the study in the same way as Ctrl-C."""
    console = Console(stderr=True)
    columns = (
        "{task.description}",
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        "{task.fields[status]}",
    )
    bar = rich.progress.Progress(
        *columns, console=console, disable=not console.is_terminal, refresh_per_second=4
    )
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with bar:
            yield ProgressBar(bar)
    except KeyboardInterrupt:
        raise MemkitError(f"Interrupted. {kept} are kept; repeat the command to resume.") from None
    finally:
        signal.signal(signal.SIGTERM, previous)
