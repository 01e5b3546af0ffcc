"""Where a run is performed: on this machine, or on a Dask cluster."""

from memkit.executors.base import Executor
from memkit.executors.dask.executor import DaskExecutor
from memkit.executors.local import LocalExecutor

EXECUTORS: list[type[Executor]] = [LocalExecutor, DaskExecutor]


def executor_class(address: str | None) -> type[Executor]:
    return next(executor for executor in EXECUTORS if executor.serves(address))
