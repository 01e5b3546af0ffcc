import os
import shutil
import signal
import uuid

import pytest
from hypothesis import settings

from memkit.sandbox.bubblewrap import Bubblewrap
from tests import known_checks
from tests.lab import Lab
from tests.model_server import ModelServer

pytest_plugins = ["tests.containers.engine"]

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")

# A test run in the background ignores SIGINT, and so would every process that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

WHY_NOT = Bubblewrap.unavailable()
BUBBLEWRAP = not WHY_NOT


@pytest.fixture(autouse=True)
def away_from_the_user(tmp_path, monkeypatch):
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def bubblewrap():
    if not BUBBLEWRAP:
        (pytest.fail if os.environ.get("MEMKIT_TESTS_NEED_SANDBOX") else pytest.skip)(WHY_NOT)


@pytest.fixture(params=["bubblewrap", "none"])
def either_sandbox(request):
    if request.param == "bubblewrap":
        request.getfixturevalue("bubblewrap")
    return request.param


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr("memkit.session.preflight.prove_all", known_checks.prove_all)
    return Lab(tmp_path / "lab", "bubblewrap" if BUBBLEWRAP else "none")


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("MEMKIT_TESTS_NEED_SANDBOX") else pytest.skip)(
            "chromium is not installed"
        )
    return program


@pytest.fixture
def marker():
    """A time to sleep for, by which the process can be found."""
    return f"600.{uuid.uuid4().int % 10**9}"
