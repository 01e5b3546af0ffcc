"""Says when a study has spent what its protocol allows."""

from dataclasses import dataclass

from memkit.models.run import GRADED, Run
from memkit.words import plural

UNKNOWN_RUNS = 3  # an agent that is cut off may not report its cost, although the next run will


@dataclass
class Budget:
    limit_usd: float | None
    _known: float = 0
    _highest: float | None = None
    _unknown: int = 0  # runs that did work, and reported none or only part of its cost
    _unreported: int = 0  # those of them that could have been expected to report it
    _parts: float = 0  # what they did report
    _silent: bool = False  # a run came to its end and still had no cost

    def add(self, run: Run) -> None:
        if run.source != "run":
            return
        ended = run.status in GRADED
        self._known += run.seeding_cost_usd or 0
        if run.cost_usd is not None:
            if run.cost_usd or ended:
                self._highest = max(self._highest or 0, run.cost_usd)
            if run.usage_partial and (run.cost_usd or ended):
                self._unknown += 1
                self._parts += run.cost_usd
            else:
                self._known += run.cost_usd
        elif ended or run.total_tokens:
            self._unknown += 1
            self._unreported += 1
            self._silent |= run.status == "completed"
        elif run.created or run.modified or run.deleted:
            self._unknown += 1

    @property
    def exhausted(self) -> str | None:
        """A run whose full cost is unknown counts as the most expensive one. That guess is never stored."""
        if self.limit_usd is None:
            return None
        if self._highest is None and (self._silent or self._unreported >= UNKNOWN_RUNS):
            return (
                "no run has reported its cost, so 'max_cost_usd' cannot be enforced. "
                "Remove it and repeat the command, or begin a new study with [agent.prices]"
            )
        if round(self._known + self._unknown * (self._highest or 0), 9) < self.limit_usd:
            return None
        unknown = (
            f" or more (the full cost of {plural(self._unknown, 'run')} is unknown, so each counts as the "
            "most expensive)"
            if self._unknown
            else ""
        )
        return (
            f"its runs have cost ${self._known + self._parts:.4f}{unknown}, and 'max_cost_usd' is "
            f"{self.limit_usd:g}. Raise that and repeat the command to go on"
        )
