"""Performs runs on this machine."""

from typing import ClassVar

from memkit.executors.base import Executor
from memkit.models.run_spec import RunSpec
from memkit.session.run import perform
from memkit.storage.run_folder import RunFolder


class LocalExecutor(Executor):
    runs_here: ClassVar[bool] = True
    default_jobs: ClassVar[int] = 1

    @staticmethod
    def serves(address: str | None) -> bool:
        return not address

    def perform(self, spec: RunSpec, folder: RunFolder) -> None:
        perform(spec, self.settings, folder)
