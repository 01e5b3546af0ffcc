"""A check that times out is run again alone, and the solution shows whether the machine is to blame."""

import threading

import pytest

from memkit.errors import MemkitError
from memkit.fixtures.check_lock import CheckLock
from tests.grader import Grader
from tests.lab import SOLVE, wait_until

FILES = {"project/app.txt": "broken\n", "project/parts.txt": "latch\n", "task/solution/app.txt": "fixed\n"}
MOCHA = "echo 'Error: Timeout of 2000ms exceeded.'; exit 1"


@pytest.mark.parametrize("slowly", ["sleep 60", MOCHA])
def test_correct_work_that_was_slow_once_passes_on_untouched_files(tmp_path, slowly):
    busy = tmp_path / "busy"
    check = f"if rm {busy}; then echo > parts.txt; {slowly}; fi; grep latch parts.txt && grep fixed app.txt"
    grader = Grader(check, FILES, "check_timeout = 2", sandbox="none")
    busy.touch()
    assert grader.passes(SOLVE) and not busy.exists()


def test_a_runners_own_limit_fails_the_work_unless_the_solution_reaches_it_too(tmp_path):
    check = f"if [ -e slow ] || [ -e {tmp_path}/busy ]; then {MOCHA}; fi; grep fixed app.txt"
    grader = Grader(check, FILES, sandbox="none")
    assert not grader.passes(f"{SOLVE}; touch slow")
    (tmp_path / "busy").touch()
    with pytest.raises(MemkitError, match="own solution too"):
        grader.passes(SOLVE)


def test_a_machine_too_slow_for_the_solution_is_an_infra_error(lab, tmp_path):
    lab.edit("fixture.toml", "[task]", "check_timeout = 2\n[task]")
    lab.set_check(f"if [ -e {tmp_path}/busy ]; then sleep 60; fi; grep -q fixed app.txt")
    run = lab.run_one(f"{SOLVE}; touch {tmp_path}/busy", sandbox="none")
    assert (run.status, run.passed) == ("infra-error", None) and "--jobs" in run.reason


def test_a_check_that_runs_alone_waits_for_the_others_and_holds_back_new_ones():
    lock, order = CheckLock(), []

    def start(way):
        def check():
            with getattr(lock, way)():
                order.append(way)

        thread = threading.Thread(target=check)
        thread.start()
        return thread

    with lock.shared():
        alone = start("alone")
        wait_until(lambda: lock._wanting_quiet)
        later = start("shared")
        wait_until(lambda: lock.arrivals == 2)
        order.append("first")
    alone.join(), later.join()
    assert order == ["first", "alone", "shared"]
