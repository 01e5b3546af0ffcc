"""The Executor interface: where a run is performed."""

from abc import ABC, abstractmethod
from typing import ClassVar

from memkit.models.progress import Progress
from memkit.models.run_spec import RunSpec
from memkit.session.settings import StudySettings
from memkit.storage.run_folder import RunFolder


class Executor(ABC):
    """It is made before the fixtures are proved, so one that cannot work should refuse at once."""

    runs_here: ClassVar[bool]  # False: this machine needs neither the agent's key nor its login files
    default_jobs: ClassVar[int]

    def __init__(self, address: str | None, progress: Progress) -> None:
        self.address, self.progress = address, progress

    @staticmethod
    @abstractmethod
    def serves(address: str | None) -> bool:
        """Whether it is the executor for this value of --scheduler."""

    def start(self, settings: StudySettings) -> None:
        """Returns once it can perform a run of this study."""
        self.settings = settings

    def capacity(self, jobs: int) -> int:
        """How many runs it can perform at once just now. It raises MemkitError if it never will again."""
        return jobs

    @abstractmethod
    def perform(self, spec: RunSpec, folder: RunFolder) -> None:
        """Leaves a finished run in `folder`, however it ends. Each call has a thread of its own."""

    def close(self) -> None:  # noqa: B027 - most have nothing to release
        """Releases what it holds."""
