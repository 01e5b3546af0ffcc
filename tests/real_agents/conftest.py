import os
import socket
import sys
import types

import pytest

from memkit.agents import VENDORS
from tests.real_agents.programs import INSTALLED, PROGRAMS

KEY = "dummy-key-0123456789"


@pytest.fixture(autouse=True)
def cut_off_from_the_world():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these with `make test-agents`"


@pytest.fixture(params=PROGRAMS)
def kind(request):
    return request.param


@pytest.fixture
def program(kind, monkeypatch):
    program = PROGRAMS[kind]
    monkeypatch.setenv("PATH", f"{(INSTALLED / program.path).parent}:{os.environ['PATH']}")
    monkeypatch.setenv(program.key, KEY)
    return program


@pytest.fixture
def known_version(kind, program, monkeypatch):
    """Spares a start of the program. The tests of three conditions and of `doctor` ask for its version."""
    monkeypatch.setattr(VENDORS[kind], "version", lambda *_: program.version)


@pytest.fixture
def agent(kind, program, server):
    return {"kind": kind, "model": program.model, "base_url": server.url}


@pytest.fixture
def harbor_trajectory(monkeypatch):
    # Its own __init__ files import the rest of Harbor, which is not installed.
    for name in ("harbor", "harbor.models"):
        package = types.ModuleType(name)
        package.__path__ = [str(INSTALLED / "harbor" / name.replace(".", "/"))]
        monkeypatch.setitem(sys.modules, name, package)
    from harbor.models.trajectories import Trajectory

    return Trajectory
