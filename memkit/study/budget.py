"""Says when a study has spent what its protocol allows."""

from dataclasses import dataclass

from memkit.models.run import Run

UNKNOWN_RUNS = 3  # an agent that is cut off may not report its cost, although the next run will


@dataclass
class Budget:
    limit_usd: float | None
    _known: float = 0
    _highest: float | None = None
    _unknown: int = 0
    _silent: bool = False  # a run came to its end and still had no cost

    def add(self, run: Run) -> None:
        if run.source != "run":
            return
        if run.cost_usd is not None:
            self._known += run.cost_usd
            self._highest = (
                max(self._highest or 0, run.cost_usd) if run.cost_usd or run.graded else self._highest
            )
        elif run.graded or run.total_tokens:
            self._unknown += 1
            self._silent |= run.status == "completed"

    @property
    def exhausted(self) -> str | None:
        """A run of unknown cost counts as the most expensive one. That guess is never stored."""
        if self.limit_usd is None:
            return None
        if self._highest is None and (self._silent or self._unknown >= UNKNOWN_RUNS):
            return (
                "no run has reported its cost, so 'max_cost_usd' cannot be enforced. "
                "Remove it and repeat the command, or begin a new study with [agent.prices]"
            )
        if round(self._known + self._unknown * (self._highest or 0), 9) < self.limit_usd:
            return None
        unknown = (
            f", plus {self._unknown} of unknown cost, each counted as the most expensive"
            if self._unknown
            else ""
        )
        return (
            f"its runs have cost ${self._known:.4f}{unknown}, and 'max_cost_usd' is {self.limit_usd:g}. "
            "Raise that and repeat the command to go on"
        )
