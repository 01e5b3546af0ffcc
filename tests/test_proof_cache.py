"""A kept proof is used only while nothing has changed that could alter it."""

import os
import resource
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

import memkit
from memkit.cache import proofs_folder
from memkit.fixtures import dependencies, proof_cache
from memkit.fixtures.check import programs_in
from memkit.fixtures.definition import load_fixture
from memkit.fixtures.proof import commands_of, prove
from memkit.fixtures.proof_cache import ProofCache
from memkit.sandbox import fingerprint
from memkit.sandbox.bubblewrap import Bubblewrap
from memkit.sandbox.container.engine import Engine, Image
from memkit.sandbox.container.sandbox import Container
from memkit.sandbox.local import Local
from memkit.sandbox.workspace import scratch
from tests.lab import MEMKIT, SOLVE, Lab, cli, write

pytestmark = pytest.mark.usefixtures("bubblewrap")

# The check prints something new each time, so two proofs are equal only if one was kept.
SMALL = {
    "fixture.toml": """title = "Small"\n[task]\ncheck = 'date +%s%N; judge'\n""",
    "project/app.txt": "broken\n",
    "task/prompt.md": "Fix app.txt.\n",
    "task/solution/app.txt": "fixed\n",
}
JUDGE = {
    "bin/judge": '#!/bin/sh\n. "${0%/*}/../lib/rules.sh"\n',
    "lib/rules.sh": "grep -q fixed app.txt\n",
}
FIXTURE, TOOLS = Path("lab/fixtures/small"), Path("opt/judge")


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch):
    write(FIXTURE, SMALL)
    write(TOOLS, JUDGE)
    monkeypatch.setenv("PATH", f"{tmp_path / TOOLS}/bin:/usr/bin:/bin")
    # Listing this machine's own software is slow, and other programs may change it meanwhile.
    monkeypatch.setattr(fingerprint, "UNPACKAGED", ())
    monkeypatch.setattr(fingerprint, "PACKAGE_DATABASES", (tmp_path / "packages",))
    (tmp_path / "packages").write_text("grep 3.8\n")


def task_of(folder=FIXTURE, kind=Bubblewrap):
    """As a new command would prove it."""
    fixture = load_fixture(folder)
    view = kind.view_of([folder], tools=programs_in(commands_of(fixture)))
    with scratch() as space:
        return prove(fixture, kind(view), space, cache=ProofCache())


def proof(kind=Bubblewrap):
    return task_of(kind=kind).proof


def kept():
    return list(proofs_folder().glob("*"))


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def set_check(command, settings=""):
    write(FIXTURE, {"fixture.toml": f"title = 'Small'\n{settings}\n[task]\ncheck = '{command}'\n"})


def test_a_kept_proof_gives_the_same_task(lab):
    write(lab.fixture, {"project/tests/visible.sh": "true\n"})
    edit(lab.fixture / "task/check/check.sh", "grep", "date +%s%N; sh tests/visible.sh || exit 1\ngrep")
    first = task_of(lab.fixture)
    assert first.proof.ok and first.proof.records and first.protection.covers("tests/visible.sh")
    assert replace(task_of(lab.fixture), checker=first.checker) == first


def test_any_change_to_the_fixture_or_its_tools_proves_again():
    settings, rules = FIXTURE / "fixture.toml", TOOLS / "lib/rules.sh"

    def edit_keeping_size_and_date():
        before = rules.stat()
        edit(rules, "fixed", "fixe.")
        os.utime(rules, ns=(before.st_atime_ns, before.st_mtime_ns))

    changes = {
        "project": lambda: edit(FIXTURE / "project/app.txt", "broken", "faulty"),
        "executable bit": lambda: (FIXTURE / "project/app.txt").chmod(0o755),
        "empty folder": (FIXTURE / "project/empty").mkdir,
        "solution": lambda: edit(FIXTURE / "task/solution/app.txt", "fixed", "fixed now"),
        "hidden file": lambda: write(FIXTURE, {"task/check/data.txt": "1"}),
        "check": lambda: edit(settings, "judge", "judge now"),
        "timeout": lambda: edit(settings, "[task]", "check_timeout = 99\n[task]"),
        "setup": lambda: edit(settings, "[task]", "setup = 'date > $MEMKIT_SETUP/made'\n[task]"),
        "installed again": lambda: shutil.rmtree(dependencies.cache_folder()),
        "program": lambda: edit(TOOLS / "bin/judge", "\n.", "\n\n."),
        "its library": edit_keeping_size_and_date,
        "system package": lambda: edit(Path("packages"), "3.8", "3.11"),
    }
    last = proof()
    for name, change in changes.items():
        change()
        before, last = last, proof()
        assert last.ok and last.steps[0].check.output != before.steps[0].check.output, name
    assert proof() == last


def test_another_memkit_or_other_limits_prove_again(monkeypatch):
    first = proof()
    monkeypatch.setattr(proof_cache, "__version__", "99.0")
    second = proof()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft - 1, hard))
    try:
        assert first != second != proof()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_container_is_known_by_its_image():
    def of(digest, *arguments):
        images = {"tag": Image("tag", digest, [], {}, [], None)}
        box = Container(Container.view_of([]), engine=Engine("/bin/true", arguments), known_images=images)
        return fingerprint.Fingerprints().of_sandbox(box.with_image("tag"))

    assert of("sha256:1") == of("sha256:1") != of("sha256:2")
    assert of("sha256:1", "--volume=/data:/data") is None


def test_nothing_is_kept_or_used_where_checks_may_see_anything():
    class Wider(Bubblewrap):
        pass

    for kind in (Local, Wider):
        assert proof() != proof(kind) and not kept()


def test_a_failed_proof_is_not_kept():
    assert proof().ok and kept()
    write(TOOLS, {"lib/rules.sh": "false\n"})
    assert not proof().ok and not kept()


def test_a_proof_with_a_time_out_is_not_kept():
    set_check("judge || timeout 0.01 sleep 60")
    assert proof().ok and not kept()


def test_an_old_proof_is_not_used_and_is_cleared_away():
    first, long_ago = proof(), time.time() - proof_cache.KEPT_S - 60
    write(proofs_folder(), {"of-another-fixture": "-"})
    for file in kept():
        os.utime(file, (long_ago, long_ago))
    assert proof() != first and len(kept()) == 1


def test_a_damaged_entry_is_replaced():
    last, (file,) = proof(), kept()
    whole = file.read_bytes()
    for content in (b"", whole[:-20], whole.replace(b"exit 1", b"exit 2")):
        file.write_bytes(content)
        before, last = last, proof()
        assert last.ok and last.steps[0].check != before.steps[0].check
    assert proof() == last


def test_a_cache_that_cannot_be_written_only_costs_time():
    write(Path.home(), {".cache": "a file, where a folder is needed"})
    assert proof().ok


@pytest.mark.parametrize("command", ["fixture check", "doctor"])
def test_these_commands_always_prove_and_discard_the_kept_proof(command):
    first, lab = proof(), Lab(Path("lab").absolute(), "bubblewrap")
    if command == "doctor":
        assert cli("doctor", lab.protocol(fixtures=["fixtures/small"])).exit_code == 0
    else:
        assert memkit.check_fixture(FIXTURE, repeat=1).steps != first.steps
    assert not kept()


def test_a_study_uses_a_kept_proof_which_its_agent_can_neither_read_nor_change(tmp_path):
    (tmp_path / "disk/memkit").mkdir(parents=True)
    (Path.home() / ".cache").mkdir()
    (Path.home() / ".cache/memkit").symlink_to(tmp_path / "disk/memkit")
    lab, folder = Lab(tmp_path / "lab", "bubblewrap"), tmp_path / "disk/memkit/proofs"
    script = f"test -d {folder} && ls {folder} && ! touch {folder}/new && {SOLVE}"
    protocol = lab.protocol(script, fixtures=["fixtures/small"], agent={"read_paths": [f"{tmp_path}/disk"]})
    studies = [memkit.run_study(protocol, tmp_path / name) for name in ("first", "second")]
    assert studies[0].proofs() == studies[1].proofs() and len(kept()) == 1
    for study in studies:
        (run,) = study.runs()
        assert run.passed and not (study.path / run.folder / "stdout.txt").read_text()


def test_resuming_stops_if_a_tool_has_broken_the_check(tmp_path):
    lab = Lab(tmp_path / "lab", "bubblewrap")
    command = [*MEMKIT, "run", lab.protocol(SOLVE, fixtures=["fixtures/small"]), "--out", lab.out]
    assert subprocess.run(command, capture_output=True).returncode == 0 and kept()
    write(TOOLS, {"lib/rules.sh": "false\n"})
    assert subprocess.run(command, capture_output=True).returncode == 0  # it has no run left to check
    lab.protocol(SOLVE, fixtures=["fixtures/small"], repetitions=2)
    assert "failed its proof" in subprocess.run(command, capture_output=True, text=True).stderr
