"""Records tests/release/data from the release, which is commit 8c1c7c0.

Run it with the release's Python, from an installed checkout of the release, where bubblewrap works:

    cd RELEASE && .venv/bin/python THIS_CHECKOUT/tests/release/record.py

Never record from a later commit: the data is what later commits are held to.
"""

# ruff: noqa: E402
import dataclasses
import inspect
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import pydantic

sys.path[0] = str(Path.cwd())  # the release's `memkit` and `tests`, to which this package is added
import memkit
import tests

tests.__path__.append(str(Path(__file__).resolve().parents[1]))
from tests.lab import ALL_CONDITIONS, FIXTURE, REPOSITORY, Lab, write
from tests.model_server import HANG, ModelServer
from tests.release import helper_calls, outputs, studies, surface
from tests.release.recorded import ARCHIVE, DATA, masked, unpack

METHODS = {
    "Agent": ["programs", "version", "launch"],
    "MemorySystem": ["default_skill", "deliver"],
    "Progress": ["caution", "proving", "planned", "finished"],
    "Review": ["open_items", "evidence", "answer"],
    "Study": ["runs", "run"],
}
# With MINE, these fill the keys that a plain task leaves empty.
SCENARIO = """measure = 'grep -q fixed app.txt && echo "{\\"lines\\": 1, \\"state\\": \\"whole\\"}"'
stale_claims = ["Keep them dry"]
[[criterion]]
id = "clear"
text = "Its change is clear."
review = true
[[criterion]]
id = "tidy"
text = "It deletes nothing."
measure = "deleted"
at_most = 0
[lesson]"""
MINE = """#!/bin/sh
cat wiki/*.md
echo "I read the wiki." > "$MEMKIT_RECEIPT"
cp guide.md new-guide.md
if grep -qs 'Release the widget latch' wiki/*.md; then echo fixed > app.txt; fi
"""


class StopAfter(memkit.Progress):
    def __init__(self, runs):
        self.left = runs

    def finished(self, run):
        self.left -= 1
        if not self.left:
            raise KeyboardInterrupt


def interrupt(_request):
    os.kill(os.getpid(), signal.SIGINT)
    return HANG


def make_studies(root, server):
    labs = {name: Lab(root / name, "bubblewrap") for name in studies.STUDIES}

    def protocol(name, agent, conditions=ALL_CONDITIONS, **settings):
        return labs[name].protocol(agent=agent, conditions=conditions, **settings), labs[name].out

    scripted = {"kind": "scripted"}
    with suppress(KeyboardInterrupt):
        memkit.run_study(*protocol("scripted", scripted), progress=StopAfter(2))

    chat = server.agent(base_url="http://model.invalid/v1", pass_env=["http_proxy"])
    chat["prices"] = {"input": 1, "output": 2, "cache_read": 0.5}
    server.replies = [*[studies.model] * 4, interrupt, studies.model]
    with suppress(KeyboardInterrupt):
        memkit.run_study(*protocol("chat", chat))

    eager = scripted | {"script": "always-capture"}
    only = ["no-match", "redundant-lesson", "concurrent-edit"]
    memkit.run_controls(*protocol("controls", eager), only=only)
    memkit.run_study(*protocol("captured", scripted, ["no-memory", "with-memory"], records="captured"))

    study = memkit.run_study(*protocol("reviewed", scripted, ["with-memory", "stale-memory"]))
    for name in ("first", "second"):
        review = memkit.Review(study, name, "model")
        for item in review.open_items():
            review.answer(item, "applicability", "checked", "a scripted label")
    memkit.assess(study)

    lab = labs["subclasses"]
    lab.edit("fixture.toml", "[lesson]", SCENARIO)
    write(lab.root, {"bin/mine": MINE, "fixtures/widget/project/guide.md": "# Widgets\n\nKeep them dry.\n"})
    mine, wiki = {"kind": "tests.release.manual:Mine"}, {"kind": "tests.release.manual:Wiki"}
    both = {"both": {"records": ["lesson", "stale"]}}
    memkit.run_study(*protocol("subclasses", mine, ["no-memory", "both"], memory=wiki, condition=both))
    review = memkit.Review(lab.out, "first", "model")
    for item in review.open_items():
        review.answer(item, item.questions[-1].id, "yes")

    home = labs["by-hand"].root
    protocol("by-hand", {"kind": "manual", "name": "editor"})
    shutil.copy(REPOSITORY / "tests/recordings/codex/success.jsonl", home / "session.jsonl")
    write(home, {"unknown.log": "No agent writes this.\n"})
    studies.work_by_hand(home, "--transcript", home / "session.jsonl", "--elapsed", 9, "--note", "nudged")
    studies.work_by_hand(home, "--transcript", home / "unknown.log", "--tokens", 50)

    home = labs["imported"].root
    shutil.rmtree(home / "fixtures")
    marks = {"no-memory": ["fail", "fail", "pass"], "with-memory": ["pass"] * 3}
    rows = [
        f"t{task},{condition},{mark},{task + at + 1},0.{at + 1},{100 + task}\n"
        for task in range(6)
        for condition in marks
        for at, mark in enumerate(marks[condition])
    ]
    write(home, {"rows.csv": "task,condition,passed,elapsed_s,cost_usd,tokens\n" + "".join(rows)})
    memkit.import_runs(home / "rows.csv", home / "study")

    records = memkit.check_fixture(labs["scripted"].fixture).records
    write(root / "store", {one.path: one.file_text for one in records})
    write(root / "store", {name: FIXTURE[f"project/{name}"] for name in ("app.txt", "parts.txt")})
    shutil.copytree(REPOSITORY / "protocols", root / "shipped/protocols")
    write(
        root / "shipped", {"scripts/example_agent.py": (REPOSITORY / "scripts/example_agent.py").read_text()}
    )


def pack(root, scratch):
    """No owner, time or path of the recording machine goes in."""
    local = [scratch, REPOSITORY, Path(__file__).resolve().parents[2], sys.base_prefix]
    # A sandbox's own /session/tmp and /session/home are the same on every machine.
    paths = "|".join([*(re.escape(f"{path}/") for path in local), r"(?<!/session)/(tmp|home|root)/"])
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for file in sorted(one for one in root.rglob("*") if one.is_file()):
            content = file.read_bytes()
            assert not re.search(paths.encode(), content), f"{file} holds a path of this machine"
            member = tarfile.TarInfo(file.relative_to(root).as_posix())
            member.size, member.mode = len(content), 0o755 if os.access(file, os.X_OK) else 0o644
            archive.addfile(member, io.BytesIO(content))


def api():
    found = {"names": memkit.__all__, "calls": {}, "dataclasses": {}, "models": {}}
    for name in [*memkit.__all__, *(f"{owner}.{one}" for owner in METHODS for one in METHODS[owner])]:
        thing = surface.public(name)
        if dataclasses.is_dataclass(thing):
            found["dataclasses"][name] = {one.name: default_of(one) for one in dataclasses.fields(thing)}
        elif inspect.isclass(thing) and issubclass(thing, pydantic.BaseModel):
            found["models"][name] = {
                key: surface.REQUIRED
                if one.is_required()
                else repr(one.get_default(call_default_factory=True))
                for key, one in thing.model_fields.items()
            }
        elif callable(thing) and thing is not memkit.MemkitError:
            found["calls"][name] = surface.arguments(thing)
    return found


def default_of(field):
    if field.default_factory is not dataclasses.MISSING:
        return repr(field.default_factory())
    return surface.REQUIRED if field.default is dataclasses.MISSING else repr(field.default)


def save(name, value, depth=1):
    (DATA / f"{name}.json").write_text(lines(value, depth) + "\n")


def lines(value, depth):
    """JSON with a line for each entry down to that depth, so that it is compact and can be searched."""
    if not depth or not isinstance(value, dict):
        return json.dumps(value, separators=(",", ":"))
    return "{\n" + ",\n".join(f"{json.dumps(key)}:{lines(value[key], depth - 1)}" for key in value) + "\n}"


def main():
    commit = subprocess.check_output(["git", "-C", Path(memkit.__file__).parent, "rev-parse", "HEAD"])
    assert commit.startswith(b"8c1c7c0"), "this is not the release"
    save("api", api(), 2)
    save("commands", surface.commands())
    shipped = ["fixtures/*/*/", "controls/*.toml", "controls/projects/*/"]
    paths = sorted(path for pattern in shipped for path in REPOSITORY.glob(pattern))
    save("shipped", {path.relative_to(REPOSITORY).as_posix(): surface.digest(path) for path in paths})

    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), ModelServer() as server:
        os.environ |= {"HOME": f"{scratch}/user", **studies.proxy(server)}
        root = Path(scratch, "made")
        make_studies(root, server)
        pack(root, scratch)

        # The answers come from unpacked copies, as they do in the tests.
        answers = {}
        for name in studies.STUDIES:
            home = unpack(name, Path(scratch, "resumed"))
            answers[name] = {"read": studies.readings(home), "resumed": studies.resume(home)}
            write(root, {f"answers/{name}.json": json.dumps(masked(answers[name]))})
            unpack(name, Path(scratch, "read"))
        given = {name: masked(output(Path(scratch, "read"))) for name, output in outputs.OUTPUTS.items()}
        save("outputs", given)
        save("helper", helper_calls.converse(unpack("store", Path(scratch))))
        pack(root, scratch)


if __name__ == "__main__":
    main()
