"""How large things may be. Each limit is above real use; docs/limits.md has them with the others."""

from dataclasses import dataclass

from memkit.errors import MemkitError

GIB = 1024**3
LARGE_FILE_BYTES = GIB  # a larger file is never read
SHIPMENT_BYTES = GIB  # what each worker of a cluster is sent
FREE_BYTES = 1024 * 1024  # with less, the disk is full
PATH_BYTES = 2048  # half of what the kernel takes, so that a copy elsewhere still fits


class TooLarge(MemkitError):
    def __init__(self, folder: object, cause: str) -> None:
        super().__init__(f"{folder} {cause}; remove what the task does not need, or have 'setup' install it.")
        self.cause = cause


@dataclass(frozen=True)
class Limit:
    entries: int
    total_bytes: int
    large_files: bool  # True: they are allowed, and do not count


FIXTURE = Limit(entries=250_000, total_bytes=4 * GIB, large_files=False)
WORK = Limit(entries=500_000, total_bytes=16 * GIB, large_files=True)
