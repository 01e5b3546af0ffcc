"""Hundreds of tests prove the lab's fixture on the way to what they test, with ten sandboxes each time.

So in a study's proof, each of that fixture's own checks runs once a process on the same files. Any other
check runs every time, as do those of sessions, of `fixture check` and of a memkit in a process of its own.
Such a proof is not kept on disk: each test has a new cache, and its key would take longer than the proof.
"""

import re
from unittest import mock

from memkit import tree
from memkit.fixtures.check import Checker
from memkit.fixtures.proof_cache import ProofCache
from memkit.session import preflight
from tests.lab import FIXTURE

# What these do depends on the files alone.
COMMANDS = re.findall(r"check = '(.*)'", FIXTURE["fixture.toml"])
SCRIPT = {"check.sh": tree.sha256(FIXTURE["task/check/check.sh"].encode())}

real_prove_all, real_run = preflight.prove_all, Checker.run
results = {}


def run_once(checker, command, check_files, work):
    script = {name: entry.content for name, entry in check_files.items()}
    if command not in COMMANDS or script not in ({}, SCRIPT):
        return real_run(checker, command, check_files, work)
    where = checker.sandbox.name, checker.sandbox.image_name
    key = *where, checker.timeout_s, command, bool(script), tree.fingerprint(work)
    result = results.get(key) or real_run(checker, command, check_files, work)
    if result.exit_code in (0, 1):  # any other is no answer
        results[key] = result
    return result


def prove_all(*arguments):
    with mock.patch.object(Checker, "run", run_once), mock.patch.object(ProofCache, "key", return_value=None):
        return real_prove_all(*arguments)
