"""The container sandbox's refusals that need no engine. `make test-containers` runs those that do."""

import re
import shutil

import pytest

import memkit
from tests.lab import REPOSITORY, cli, write

IN_IMAGE = {"sandbox": "container", "container": {"image": "any"}}


@pytest.fixture(autouse=True)
def no_engine(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("git", "sh", "grep"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"container": {}}, "'container.image' is missing"),
        ({"sandbox": "none"}, 'works only with sandbox = "container"'),
        ({"container": {"image": "--privileged"}}, "give the name of an image"),
        ({"container": {"image": "any", "args": ["--network=host"]}}, "memkit decides on --network=host"),
        ({"container": {"image": "any", "args": ["-it"]}}, "memkit decides on -it"),
        ({"container": {"image": "any", "engine": "Docker"}}, "docker is not installed. Install docker"),
        ({}, "podman is not installed, and docker is not installed"),
        ({"agent": {"read_paths": ["/usr"]}}, "would replace the image's own programs"),
        ({"agent": {"command": [".venv/bin/python", "-V"]}}, "write 'python'"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(lab, settings, words):
    with pytest.raises(memkit.MemkitError, match=re.escape(words)):
        lab.run(**(IN_IMAGE | settings))
    assert not lab.out.exists()


def test_doctor_quotes_an_engine_that_does_not_work(lab, tmp_path):
    write(tmp_path, {"bin/docker": "#!/bin/sh\necho 'Is the docker daemon running?' >&2; exit 1\n"})
    last = memkit.diagnose(lab.protocol(**IN_IMAGE))[-1]
    assert last.ok is False and "docker does not work (Is the docker daemon running?)" in last.detail


@pytest.mark.parametrize(
    ("command", "mounted"),
    [
        (["only-in-the-image", "agent.py"], []),
        (["/opt/only/in/the/image"], []),
        (["/usr/bin/python3", "agent.py"], ["agent.py"]),
        (["node", "/opt/in/the/image.js"], []),
        (["node", "{root}/bin/tool"], ["bin/tool"]),
        (["{root}/bin/tool"], []),
        (["./agent.py"], ["agent.py"]),
        (["{root}/agent.py"], ["agent.py"]),
    ],
)
def test_only_the_protocols_own_files_are_taken_from_this_machine(lab, command, mounted):
    write(lab.root, {"agent.py": "#!/usr/bin/env python-of-the-image\n", "bin/tool": "#!/bin/sh\n"})
    agent = {"command": [word.format(root=lab.root) for word in command]}
    protocol = memkit.load_protocol(lab.protocol(agent=agent, **IN_IMAGE))
    assert protocol.agent.programs(protocol.folder) == [lab.root / name for name in mounted]


def test_another_sandbox_says_that_it_ignores_a_fixtures_image_and_freezes_no_container(lab):
    lab.edit("fixture.toml", "[task]", 'image = "own"\n[task]')
    result = cli("run", lab.protocol(sandbox="none"), "--out", lab.out)
    assert result.exit_code == 0 and "widget names the image own" in result.stderr
    assert "container" not in memkit.open_study(lab.out).manifest.settings


def test_the_containerfile_has_the_tested_versions():
    files = (file for file in (REPOSITORY / "tests/real_agents/pins").iterdir() if file.stem != "harbor")
    pinned = {line for file in files for line in file.read_text().split()}
    assert set(re.findall(r"\S+(?:@|==)\d\S*", cli("containerfile").output)) == pinned
