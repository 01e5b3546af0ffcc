"""How a caller hears of a study's progress."""

from memkit.models.run import Run


class Progress:
    """Hears how a study is going. This one says nothing; subclass it."""

    def caution(self, message: str) -> None: ...

    def proving(self, fixtures: int) -> None: ...

    def checking_saved_work(self, runs: int) -> None: ...

    def planned(self, to_do: int, done: int) -> None: ...

    def finished(self, run: Run) -> None: ...
