"""A podman of the tests' own. It shares no image, container or socket with the user's engines."""

import os
import shutil
import subprocess

import pytest

from tests.containers.images import base_files, make_image, podman
from tests.lab import wait_until

IMAGE = "localhost/small"
# These work where cgroups and limits are restricted, as they are in many CI machines.
SETTINGS = """[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "{folder}/tmp"
"""
STORAGE = """[storage]
driver = "overlay"
graphroot = "{folder}/graph"
rootless_storage_path = "{folder}/graph"
runroot = "{folder}/run"
"""


def engine_variables(folder):
    (folder / "containers.conf").write_text(SETTINGS.format(folder=folder))
    (folder / "storage.conf").write_text(STORAGE.format(folder=folder))
    return {
        "CONTAINERS_CONF": str(folder / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        "DOCKER_HOST": f"unix://{folder}/api.sock",
    }


def containers():
    return podman("ps", "--all", "--quiet").split()


@pytest.fixture(scope="session")
def podman_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("e")  # podman refuses a long path
    with pytest.MonkeyPatch.context() as patch:
        for name, value in engine_variables(folder).items():
            patch.setenv(name, value)
        make_image(IMAGE, base_files(), variables=["FROM_IMAGE=yes"])
        yield folder
        podman("rmi", "--all", "--force")


@pytest.fixture
def image(podman_folder):
    yield IMAGE
    assert containers() == []


@pytest.fixture(scope="session")
def docker_client(podman_folder):
    """Docker's own client, with podman answering in the place of Docker's daemon."""
    if not shutil.which("docker"):
        pytest.skip("Docker's client is not installed")
    with subprocess.Popen(["podman", "system", "service", "--time=0", os.environ["DOCKER_HOST"]]) as service:
        wait_until((podman_folder / "api.sock").exists)
        yield
        service.terminate()
