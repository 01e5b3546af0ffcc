"""Runs a study and kills the runner at seeded random moments. Usage: killer.py PROTOCOL STUDY KILLS [RUNS]

It forks, so that no moment is wasted on loading libraries. It prints what was finished after each kill.
With RUNS, each kill comes after one to that many runs have ended, and none hits the start of the study.
"""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

from memkit import run_study

protocol, study, kills = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
chance = random.Random(8)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)


for number in range(kills):
    begun = len(list(study.glob("runs/*")))
    if not (runner := os.fork()):
        run_study(protocol, study, jobs=2)
        os._exit(0)
    # Counted from an event, so that a slow machine is hit at the same stages as a quick one.
    if most_runs := int(sys.argv[4]) if sys.argv[4:] else 0:
        goal = begun + chance.randint(1, most_runs)
        wait_for(lambda goal=goal: len(list(study.glob("runs/*/outcome.json"))) >= goal)
        time.sleep(chance.uniform(0, 0.15))
    elif number < 10:
        wait_for(study.exists)
        time.sleep(chance.uniform(0, 0.03 * number))
    else:
        wait_for(lambda begun=begun: len(list(study.glob("runs/*"))) > begun)
        time.sleep(chance.uniform(0, 0.15))
    os.kill(runner, signal.SIGKILL)
    finished = {file.parent.name: file.read_text() for file in study.glob("runs/*/outcome.json")}
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(runner, 0)[1]), finished]), flush=True)
