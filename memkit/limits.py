"""Size limits. Each is well above normal use; docs/limits.md lists these and the other limits."""

from dataclasses import dataclass

from memkit.errors import MemkitError

GIB = 1024**3
LARGE_FILE_BYTES = GIB  # a larger file is never read
KEPT_FILE_BYTES = 4 * 1024 * 1024  # a larger new file is not kept in the study
IGNORED_BYTES = 16 * 1024 * 1024  # the most that a check gets of new files that git ignores
SHIPMENT_BYTES = GIB  # the most that is sent to each worker of a cluster
FREE_BYTES = 1024 * 1024  # with less free disk space than this, the disk counts as full
PATH_BYTES = 2048  # half of the kernel's limit, so that the path still fits when copied to another folder


class TooLarge(MemkitError):
    def __init__(self, folder: object, cause: str) -> None:
        super().__init__(
            f"{folder} {cause}, which is more than memkit allows; remove what the task does not need, or "
            "install it with the fixture's 'setup' command."
        )
        self.cause = cause


@dataclass(frozen=True)
class Limit:
    entries: int
    total_bytes: int
    large_files: bool  # if True, files over LARGE_FILE_BYTES are allowed, and do not count


FIXTURE = Limit(entries=250_000, total_bytes=4 * GIB, large_files=False)
CHAIN_STORE = Limit(entries=20_000, total_bytes=GIB // 4, large_files=False)  # what one step hands on
WORK = Limit(entries=500_000, total_bytes=16 * GIB, large_files=True)
