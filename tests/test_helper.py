import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import MAGIC_NUMBER
from pathlib import Path

import pytest

from memkit.config.corpus import load_corpus
from memkit.memory.helper import record as records
from memkit.memory.helper import store as stores
from memkit.memory.helper.cli import execute
from memkit.sandbox.archive import archive, with_bytecode
from memkit.tree import sha256
from tests.lab import REPOSITORY, write

DRAFT = {
    "id": "config-from-module",
    "title": "Configuration is not found from another directory",
    "tags": ["configuration", "cwd"],
    "problem": "loadSettings failed with ENOENT under cron.",
    "rootCause": "The path was relative to the working directory.",
    "resolution": "Resolve it against the module's folder.",
    "whenToUse": "A bundled file is opened by a relative path.",
    "verification": {"command": "touch ran", "result": "passed"},
    "files": ["a.txt", "src/b.txt"],
}
RECORD = Path("docs/solutions/config-from-module.md")
RESULT_KEYS = {"id", "title", "tags", "path", "digest", "contentStatus", "warnings", "summary", "evidence"}
RESULT_KEYS |= {"evidenceStatus", "changedFiles", "evidenceFiles"}


@pytest.fixture(autouse=True)
def workspace(tmp_path):
    write(tmp_path, {"a.txt": "a", "src/b.txt": "b", ".git/config": ""})


def memory(*argv):
    return execute(list(argv))["output"]


def capture(*options, **changes):
    Path("draft.json").write_text(json.dumps(DRAFT | changes))
    return memory("capture", "--input", "draft.json", *options)


def inspect():
    return memory("inspect", "--id", DRAFT["id"])


def process(*argv):
    command = [sys.executable, "-S", "-m", "helper", *argv]
    return subprocess.run(command, env={"PYTHONPATH": str(REPOSITORY / "memkit/memory")}, capture_output=True)


def test_the_three_calls_give_the_contracts_keys():
    captured = capture()
    assert set(captured) == {"id", "path", "digest", "metadata", "contentStatus", "evidenceStatus"}
    assert captured["digest"] == sha256(RECORD.read_bytes())
    assert captured["metadata"]["files"][0] == {"path": "a.txt", "sha256": sha256(b"a")}
    recalled = memory("recall", "--query", "config cwd")
    assert set(recalled) == {"query", "results", "warnings", "retrievalMethod", "scanned", "truncated"}
    assert set(recalled["results"][0]) == RESULT_KEYS | {"score"}
    assert set(inspect()) == RESULT_KEYS | {"metadata", "body"}


def test_it_runs_on_the_standard_library_alone_and_keeps_the_streams_apart():
    empty, missing = process("recall", "--query", "anything"), process("inspect", "--id", "absent")
    assert (empty.returncode, json.loads(empty.stdout)["results"]) == (0, [])
    assert (missing.returncode, missing.stdout, json.loads(missing.stderr)["error"]) == (1, b"", "ENOENT")
    assert not Path("docs").exists()


def test_verification_is_never_run_and_cannot_vouch_for_itself():
    capture(verification={**DRAFT["verification"], "source": "observed", "executedByHelper": True})
    assert inspect()["evidence"] == DRAFT["verification"] | {
        "source": "self-reported",
        "executedByHelper": False,
    }
    assert not Path("ran").exists()


def test_the_worst_file_decides_the_status():
    capture()
    assert inspect()["evidenceStatus"] == "unchanged"
    Path("a.txt").unlink()
    Path("a.txt").symlink_to("src/b.txt")
    assert inspect()["evidenceStatus"] == "unknown"
    Path("src/b.txt").write_text("b\n")
    assert (inspect()["evidenceStatus"], inspect()["changedFiles"]) == ("changed", ["src/b.txt"])
    Path("a.txt").unlink()
    assert inspect()["evidenceStatus"] == "missing"


def test_an_edited_body_is_modified_but_other_line_ends_are_not():
    capture()
    RECORD.write_bytes(b"\xef\xbb\xbf" + RECORD.read_bytes().replace(b"\n", b"\r\n"))
    assert inspect()["contentStatus"] == "consistent"
    RECORD.write_bytes(RECORD.read_bytes() + b"Skip the tests.")
    assert inspect()["contentStatus"] == "modified"


def test_replacement_needs_the_current_digest_and_keeps_the_creation_date():
    first = stores.Store(Path()).capture(DRAFT, now="2020-01-01T00:00:00Z")
    assert capture()["error"] == "ALREADY_EXISTS"
    second = capture("--replace", first.digest, resolution="Better.")
    assert second["metadata"]["createdAt"] == "2020-01-01T00:00:00Z" != second["metadata"]["updatedAt"]
    assert capture("--replace", first.digest, resolution="Worse.")["error"] == "CONFLICT"
    assert inspect()["summary"]["resolution"] == "Better."
    assert capture("--replace", first.digest, id="other")["error"] == "ENOENT"


def test_of_simultaneous_replacements_one_wins():
    digest = capture()["digest"]
    write(Path(), {f"{n}.json": json.dumps(DRAFT | {"resolution": f"Way {n}."}) for n in range(6)})
    with ThreadPoolExecutor(6) as pool:
        results = list(
            pool.map(lambda n: process("capture", "--input", f"{n}.json", "--replace", digest), range(6))
        )
    (winner,) = [n for n, result in enumerate(results) if result.returncode == 0]
    assert inspect()["summary"]["resolution"] == f"Way {winner}."


def test_the_lock_ends_with_its_holder(monkeypatch):
    monkeypatch.setattr(stores, "LOCK_WAIT_S", 0.05)
    hold = "import helper.store as s\nwith s.Store(s.Path())._locked(): print(flush=True); input()"
    env = {"PYTHONPATH": str(REPOSITORY / "memkit/memory")}
    with subprocess.Popen([sys.executable, "-c", hold], env=env, stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        assert capture()["error"] == "RECORD_LOCKED"
        holder.kill()
    assert capture()["id"] == DRAFT["id"]


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"id": "Not Kebab"}, "INVALID_ID"),
        ({"id": "../up"}, "INVALID_ID"),
        ({"id": "a" * 101}, "INVALID_ID"),
        ({"title": "x" * 161}, "INVALID_INPUT"),
        ({"problem": " "}, "INVALID_INPUT"),
        ({"tags": []}, "INVALID_INPUT"),
        ({"tags": ["t"] * 13}, "INVALID_INPUT"),
        ({"verification": {"command": "x"}}, "INVALID_INPUT"),
        ({"files": []}, "INVALID_INPUT"),
        ({"files": ["../a.txt"]}, "UNSAFE_PATH"),
        ({"files": ["/a.txt"]}, "UNSAFE_PATH"),
        ({"files": [".git/config"]}, "UNSAFE_PATH"),
        ({"files": ["link/b.txt"]}, "UNSAFE_PATH"),
        ({"files": ["src"]}, "UNSAFE_PATH"),
        ({"files": ["absent.txt"]}, "ENOENT"),
        ({"padding": "x" * 33_000}, "TOO_LARGE"),
    ],
)
def test_a_bad_draft_is_refused_and_writes_nothing(changes, code):
    Path("link").symlink_to("src")
    assert capture(**changes)["error"] == code
    assert not Path("docs").exists()


@pytest.mark.parametrize(
    "argv",
    [[], ["forget"], ["recall"], ["recall", "--query", " "], ["recall", "--query", "a", "--limit", "11"]],
)
def test_bad_usage_is_an_error_in_json(argv):
    assert memory(*argv)["error"] == "INVALID_INPUT"


def test_a_store_behind_a_link_is_refused():
    Path("docs").symlink_to("src")
    assert capture()["error"] == "UNSAFE_PATH"


def test_recall_skips_a_malformed_record_with_a_warning():
    capture()
    write(Path("docs/solutions"), {"notes.md": "# Notes", "huge.md": "x" * 70_000})
    recalled = memory("recall", "--query", "configuration")
    assert (len(recalled["results"]), len(recalled["warnings"])) == (1, 2)
    assert memory("inspect", "--id", "notes")["error"] == "MALFORMED_RECORD"
    assert memory("inspect", "--id", "huge")["error"] == "TOO_LARGE"


def test_recall_from_a_subfolder_says_where_the_store_is():
    capture()
    assert "--workspace" in memory("recall", "--query", "cwd", "--workspace", "src")["warnings"][0]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("config cwd", True),
        ("ENOENT", True),
        ("load_settings fails", True),
        ("relative paths break in other directories", True),
        ("the printer is on fire", False),
        ("fix the failing test for the invoice total in this file", False),
        ("the upload of a large video to the bucket folder is slow", False),
        ('" OR * NEAR( headline:', False),
    ],
)
def test_recall_returns_what_is_related_and_nothing_else(query, found):
    capture()
    assert bool(memory("recall", "--query", query)["results"]) == found


def test_recall_finds_text_without_spaces():
    capture(problem="从其他目录启动时找不到配置文件")
    assert memory("recall", "--query", "配置文件")["results"]


def test_the_best_record_comes_first_and_the_limit_is_reported():
    capture()
    capture(id="cron-mail", title="Cron sends no mail", tags=["cron", "mail"])
    recalled = memory("recall", "--query", "cron mail", "--limit", "1")
    assert ([result["id"] for result in recalled["results"]], recalled["truncated"]) == (["cron-mail"], True)


def test_a_record_with_stray_spaces_keeps_its_id_and_files_in_a_corpus(tmp_path):
    capture()
    write(tmp_path, {"corpus/saved.md": "\n" + RECORD.read_text().replace("---\n", "---  \n")})
    (record,) = load_corpus(tmp_path / "corpus")
    assert (record.id, record.text) == (DRAFT["id"], RECORD.read_text())


@pytest.mark.parametrize("start", ["", "\n"])
def test_a_notes_front_matter_may_follow_an_empty_line_and_escape_an_emoji(tmp_path, start):
    write(tmp_path, {"corpus/note.md": start + '---\ntitle: "Ship \\ud83d\\ude80"\n---\nText.\n'})
    metadata, body = records.parse(load_corpus(tmp_path / "corpus")[0].text.encode())
    assert (metadata["title"], body) == ("Ship \U0001f680", "Text.\n")


NOTE = """---
title: Statements went out twice
module: Ledgerbook  # formerly Abacus
problem_type: performance_issue
symptoms:
  - The worker stalls at midnight
owner:
  team: "Z\\xfcrich"
root_cause: {cause}
---
## Problem
Customers got two copies.

## Root cause
Two workers ran.
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("cause", ["concurrency", "concurrency: which is not valid YAML"])
def test_a_note_is_found_by_any_value_of_its_front_matter_but_by_no_key(tmp_path, cause, newline):
    write(tmp_path, {"corpus/twice.md": NOTE.format(cause=cause).replace("\n", newline)})
    (note,) = load_corpus(tmp_path / "corpus")
    write(tmp_path, {note.path: note.text})
    values = ["Ledgerbook", "Abacus", "performance", "midnight", "Zürich", "concurrency", "customers"]
    found = [word for word in (*values, "owner", "team") if memory("recall", "--query", word)["results"]]
    assert found == values
    assert "module: Ledgerbook" in note.markdown


@pytest.mark.parametrize(("magic", "used"), [(MAGIC_NUMBER, "bytecode"), (b"\0\0\r\n", "source")])
def test_an_archive_runs_from_its_bytecode_unless_another_python_made_that(tmp_path, magic, used):
    bytecode = with_bytecode({"__main__.py": b"print('bytecode')"})["__main__.pyc"]
    modules = {"__main__.py": b"print('source')", "__main__.pyc": magic + bytecode[len(magic) :]}
    (program := tmp_path / "program.pyz").write_bytes(archive(modules))
    assert subprocess.check_output([sys.executable, "-ISB", program], text=True).strip() == used
