"""Counts the processes, mounts and file operations of one run of the 300-session benchmark, with strace."""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import workloads
from tabulate import tabulate

MEMKIT = Path(sys.executable).with_name("memkit")
FEW, MANY = 5, 25  # sessions; what a study does only once drops out of the difference
# Each pattern is matched with the start of a system call that succeeded.
KINDS = {
    "Processes": r"v?fork|clone3?\((?!.*CLONE_THREAD)",
    "Programs started": r"execve",
    "Calls of `mount`": r"mount\(",
    "Folders made": r"mkdir",
    "Files opened for writing": r"open.*O_(WRONLY|RDWR)|creat\(",
    "Files opened otherwise": r"open(?!.*O_(WRONLY|RDWR))",
    "Hard links": r"link(at)?\(",
    "Files and folders deleted": r"unlink|rmdir",
}
ALL = "All system calls"


def count(space: Path, sessions: int, gateway_to: str | None) -> Counter[str]:
    protocol = workloads.protocol(workloads.fixture(space / "small", 21), sessions, gateway_to=gateway_to)
    folder = Path(tempfile.mkdtemp(dir=space))
    strace = ["strace", "-ff", "-qq", "-e", "signal=none", "-o", str(folder / "trace")]
    subprocess.run(
        [*strace, MEMKIT, "run", protocol, "--out", folder / "study", "--jobs", "2"],
        env={**os.environ, "XDG_CACHE_HOME": str(folder / "cache")},
        capture_output=True,
        check=True,
    )
    calls = [line for file in folder.glob("trace.*") for line in file.read_text().splitlines()]
    done = [call for call in calls if " = -1 E" not in call]
    found = {kind: sum(bool(re.match(pattern, call)) for call in done) for kind, pattern in KINDS.items()}
    return Counter({**found, ALL: len(calls)})


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="memkit-bench-") as space, workloads.idle_model() as url:
        count(Path(space), 1, url)  # Python compiles what it has not imported before
        columns = [count(Path(space), MANY, to) - count(Path(space), FEW, to) for to in (None, url)]
    rows = [[kind, *(round(column[kind] / (MANY - FEW)) for column in columns)] for kind in (*KINDS, ALL)]
    sys.stdout.write(tabulate(rows, ["One run", "Gateway off", "Gateway on"], "github", intfmt=",") + "\n")


if __name__ == "__main__":
    main()
