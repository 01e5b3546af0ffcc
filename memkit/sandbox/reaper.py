"""Runs a command where there is no process namespace, and ends all of its descendants afterwards.

Usage: reaper.py PSUTIL_FOLDER STATUS_FD COMMAND...
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import threading

if __name__ == "__main__":
    sys.path.append(sys.argv[1])  # the new HOME hides a psutil that was installed for the user

import psutil

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> bool:
    return sys.platform == "linux" and bool(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def processes_with_home(home: str) -> list[psutil.Process]:
    """Where orphans cannot be adopted, the session's unique HOME tells which ones are its own."""
    return [
        process
        for process in psutil.process_iter(["environ"])
        if process.pid != os.getpid() and (process.info["environ"] or {}).get("HOME") == home
    ]


def end_descendants(adopting: bool) -> None:
    # Repeated, since a process can fork between being listed and being killed.
    for _ in range(100):
        living = psutil.Process().children(recursive=True)
        living += [] if adopting else processes_with_home(os.environ["HOME"])
        if not living:
            return
        for process in living:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(living, timeout=0.2)


def main(status_fd: int, command: list[str]) -> None:
    adopting = adopt_orphans()
    runner = os.getppid()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    child = subprocess.Popen(command, start_new_session=True)
    while child.poll() is None and not stop.is_set() and os.getppid() == runner:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(0.05)
    code = child.returncode if child.returncode is not None else -signal.SIGKILL
    end_descendants(adopting)
    os.write(status_fd, json.dumps({"exit-code": code if code >= 0 else 128 - code}).encode())


if __name__ == "__main__":
    main(int(sys.argv[2]), sys.argv[3:])
