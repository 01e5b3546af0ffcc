"""Agents that wreck what they can reach, and the limits on size."""

import os

import pytest

import memkit
from memkit import limits
from memkit.sandbox.output import HEAD_BYTES, TAIL_BYTES
from memkit.session import work
from tests.lab import SOLVE, cli, contents, write

DEEP = "python3 -c \"import os\nfor _ in range(3000): os.mkdir('dd'); os.chdir('dd')\""


def stored_bytes(lab):
    return sum(map(len, filter(None, contents(lab.out / "runs").values())))


@pytest.mark.parametrize(
    "script",
    [
        "rm -rf ./* .git",
        'rm -rf "$PWD" "$HOME" "$TMPDIR"; true',
        'mkfifo pipe; ln -s /nowhere link; ln -s . loop; mkfifo "$MEMKIT_TRAJECTORY" "$MEMKIT_RECEIPT"',
        "rm app.txt; mkfifo app.txt docs/solutions/pipe.md",
        "mkdir shut; touch shut/file; chmod 000 shut/file shut app.txt .git .",
        "rm -r docs; ln -s /usr docs",
        "touch \"$(printf 'caf\\351\\n\\033[2J')\"",
    ],
)
def test_a_wrecked_workspace_is_still_graded(lab, either_sandbox, script):
    run = lab.run_one(script, sandbox=either_sandbox)
    assert run.graded and run.passed is False
    assert "\x1b" not in memkit.render_run(lab.out, run.run_id)


def test_the_check_has_the_projects_history_whatever_became_of_the_agents(lab):
    lab.set_check("git diff | grep -q '^+fixed' && git tag done && git commit -qam work && git gc -q")
    assert lab.run_one(f"{SOLVE}; rm -rf .git").passed


def test_a_check_spoils_neither_another_check_nor_the_next_run(lab):
    spoil = "grep -q latch parts.txt && echo oil > parts.txt && grep -q {} app.txt"
    lab.set_check(spoil.format("fixed"))
    lab.edit("fixture.toml", "grep -q oil app.txt", spoil.format("oil"))
    assert [run.passed for run in lab.run(SOLVE, repetitions=2)] == [True, True]


def test_the_check_sees_plain_files_however_the_agent_left_them(lab):
    modes, date = "$(stat -c %a parts.txt app.txt | uniq)", "$(stat -c %Y parts.txt)"
    lab.set_check(f'test "{modes} {date}" = "644 1735689600" && grep -q fixed app.txt')
    assert lab.run_one(f"{SOLVE}; chmod 400 parts.txt").passed


def test_a_link_to_outside_the_workspace_is_kept_as_a_link_and_never_read(lab, tmp_path, bubblewrap):
    write(tmp_path, {"private.txt": "fixed, and private"})
    names = 'app.txt README.md docs/solutions/a.md "$MEMKIT_RECEIPT" "$MEMKIT_TRAJECTORY"'
    run = lab.run_one(
        f"for name in {names}; do ln -sf {tmp_path}/private.txt $name; done; ln -s {tmp_path} up"
    )
    assert (run.status, run.passed, run.modified) == ("completed", False, ["app.txt"])
    assert not any(b"and private" in content for content in contents(lab.out).values() if content)
    assert (tmp_path / "private.txt").read_text() == "fixed, and private"


def test_output_that_is_not_utf8_is_kept_as_bytes(lab):
    run = lab.run_one(f"printf 'caf\\351\\377'; {SOLVE}")
    assert run.passed and (lab.out / run.folder / "stdout.txt").read_bytes() == b"caf\xe9\xff"
    assert "caf\ufffd" in memkit.render_run(lab.out, run.run_id)


def test_huge_output_is_capped_and_keeps_both_ends(lab, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-a-key-to-look-for")
    script = f"echo first; head -c 2100000000 /dev/zero; echo $MY_KEY; {SOLVE}"
    run = lab.run_one(script, agent={"pass_env": ["MY_KEY"]}, timeout=300)
    output = lab.read(run)
    assert run.passed and len(output) < HEAD_BYTES + TAIL_BYTES + 100
    assert (
        output.startswith("first") and output.endswith("[redacted:MY_KEY]\n") and "bytes left out" in output
    )


def test_a_huge_file_reaches_the_check_but_is_neither_read_nor_kept(lab):
    lab.set_check("grep -q fixed app.txt && { test ! -e asked || test $(stat -c %s huge) = 1099511627776; }")
    run = lab.run_one(f"truncate -s 1T huge; touch asked; {SOLVE}")
    assert run.passed and run.created == ["asked", "huge"] and stored_bytes(lab) < 50_000


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("for n in $(seq 20); do truncate -s 1G part$n; done", "over 16 GiB"),
        (DEEP, "a path of over 2,048 bytes"),
    ],
)
def test_work_over_a_limit_is_not_graded_and_is_cleared_away(lab, script, words):
    run = lab.run_one(f"pwd; {SOLVE}; {script}", sandbox="none")
    assert (run.status, run.passed) == ("invalid", None) and words in run.reason
    assert not os.path.lexists(lab.read(run).strip())


def test_too_many_files_are_not_graded(lab, monkeypatch):
    monkeypatch.setattr(work, "WORK", limits.Limit(50, limits.GIB, large_files=True))
    assert "over 50 files" in lab.run_one("seq 60 | xargs touch").reason


@pytest.mark.parametrize(
    ("gibibytes", "words"), [([2], "holds project/0, which is over 1 GiB"), ([1] * 5, "over 4 GiB")]
)
def test_a_fixture_over_a_limit_is_refused(lab, gibibytes, words):
    for number, size in enumerate(gibibytes):
        with (lab.fixture / "project" / str(number)).open("wb") as file:
            file.truncate(size * limits.GIB)
    result = cli("run", lab.protocol(), "--out", lab.out)
    assert result.exit_code == 1 and str(lab.fixture) in result.stderr and words in result.stderr


def test_work_that_hangs_the_check_fails_and_the_study_goes_on(lab):
    lab.edit("fixture.toml", "[task]", "check_timeout = 3\n[task]")
    lab.set_check("grep -q hang app.txt && { trap '' TERM; (sleep 600 &) ; yes; }; grep -q fixed app.txt")
    runs = memkit.run_study(lab.protocol("echo fixed hang > app.txt", repetitions=2), lab.out, jobs=2).runs()
    assert [(run.status, run.passed, run.notes) for run in runs] == [
        ("completed", False, ["the check timed out on its work"])
    ] * 2


def test_a_runs_stored_size_follows_its_diff(lab):
    write(lab.fixture / "project", {f"part/{number}": os.urandom(2000) for number in range(300)})
    assert lab.run_one(SOLVE).passed and stored_bytes(lab) < 10_000
