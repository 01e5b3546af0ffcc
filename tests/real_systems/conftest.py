import pytest

from tests.real_agents.conftest import agent, cut_off_from_the_world, known_version, program  # noqa: F401
from tests.real_agents.programs import INSTALLED


@pytest.fixture(autouse=True)
def installed_systems(away_from_the_user, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(INSTALLED / "cache"))
