"""The projects, protocols, records and sheets that the benchmark runs on. Its agents are scripts."""

import json
import random
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from memkit.bundle import BUNDLE
from memkit.memory.helper.store import STORE, Store
from memkit.tree import write_files

ONE_LINE = "echo fixed > state.txt"
RECALLS = 21
TIME_RECALL = f"""
import json, subprocess, time
for _ in range({RECALLS}):
    began = time.perf_counter()
    answer = subprocess.run(["memory", "recall", "--query", QUERY], capture_output=True, check=True).stdout
    print(time.perf_counter() - began)
    assert json.loads(answer)["scanned"] == RECORDS and json.loads(answer)["results"]
"""


def fixture(folder: Path, files: int) -> Path:
    """A project of files of about 1 KB, 100 to a folder beyond the first 100."""
    project = {
        "project/" + f"part{number // 100}/" * (number >= 100) + f"file{number}.txt": f"line {number}\n" * 100
        for number in range(files - 1)
    }
    texts = {
        **project,
        "project/state.txt": "broken\n",
        "task/solution/state.txt": "fixed\n",
        "task/prompt.md": "Fix it.\n",
        "fixture.toml": 'title = "One line"\n[task]\ncheck = "grep -q fixed state.txt"\n',
    }
    write_files({name: text.encode() for name, text in texts.items()}, folder)
    return folder


def protocol(
    fixture: Path,
    sessions: int,
    script: str = ONE_LINE,
    shown: Sequence[Path] = (),
    gateway_to: str | None = None,
) -> Path:
    """A scripted agent gets a gateway only if it has a model's address, which is `gateway_to`."""
    file = fixture.with_suffix(".toml")
    network, model = ('network = "model"\n', f'base_url = "{gateway_to}"\n') if gateway_to else ("", "")
    file.write_text(
        f'fixtures = ["{fixture.name}"]\nconditions = ["no-memory"]\nrepetitions = {sessions}\n'
        f'sandbox = "bubblewrap"\n{network}[agent]\nkind = "command"\nscripted = true\n{model}'
        f"command = {json.dumps(['sh', '-c', script])}\nread_paths = {json.dumps(list(map(str, shown)))}\n"
    )
    return file


@contextmanager
def idle_model() -> Iterator[str]:
    """The address of a model for an agent that never calls it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"


def library_protocol(file: Path, fixtures: int) -> Path:
    """The first fixtures of the recall library, each once under the three default conditions."""
    names = sorted(one.parent.name for one in BUNDLE.glob("fixtures/recall/*/fixture.toml"))[:fixtures]
    file.write_text(
        f"fixtures = {json.dumps([f'memkit:recall/{name}' for name in names])}\nrepetitions = 1\n"
        'sandbox = "bubblewrap"\n[agent]\nkind = "scripted"\nscript = "trusting"\n'
    )
    return file


def calling_protocol(fixture: Path, sessions: int, program: Path, url: str, network: str) -> Path:
    file, script = fixture.with_suffix(".toml"), fixture.with_name("agent") / program.name
    write_files({script.name: program.read_bytes()}, script.parent)
    file.write_text(
        f'fixtures = ["{fixture.name}"]\nconditions = ["no-memory"]\nrepetitions = {sessions}\n'
        f'sandbox = "bubblewrap"\nnetwork = "{network}"\n[agent]\nkind = "command"\nbase_url = "{url}"\n'
        f"command = {json.dumps([sys.executable, str(script), 'call'])}\n"
    )
    return file


def sheet(file: Path, runs: int, tasks: int) -> Path:
    """Made-up runs to import. The cells are unequal, which is the slowest case for the exact tests."""
    chance, rates = random.Random(0), {"no-memory": 0.5, "with-memory": 0.6, "stale-memory": 0.4}
    rows = (
        f"task{chance.randrange(tasks)},{condition},{chance.random() < rates[condition]},"
        f"{chance.randint(1000, 9000)},{chance.uniform(20, 300):.1f}\n"
        for condition in chance.choices(list(rates), k=runs)
    )
    file.write_text("task,condition,passed,tokens,elapsed_s\n" + "".join(rows))
    return file


def recall_script(folder: Path, records: int) -> str:
    """Fills a store in `folder`, and gives the agent that copies it and times `memory recall`."""
    chance = random.Random(0)
    vocabulary = ["".join(chance.choices("abcdefghiklmnoprstu", k=chance.randint(3, 9))) for _ in range(3000)]

    def words(count: int) -> str:
        return " ".join(chance.choices(vocabulary, k=count))

    write_files({"state.txt": b"broken\n"}, folder)
    for number in range(records):
        texts = {name: words(25) for name in ("problem", "rootCause", "resolution", "whenToUse")}
        draft = {"id": f"record-{number}", "title": words(7), "tags": words(3).split(), **texts}
        verification = {"command": "make test", "result": "passed"}
        Store(folder).capture({**draft, "files": ["state.txt"], "verification": verification})
    query = " ".join(texts["problem"].split()[:8])
    (folder / "recall.py").write_text(f"QUERY, RECORDS = {query!r}, {records}\n{TIME_RECALL}")
    return f"cp '{folder}'/{STORE}/* {STORE} && '{sys.executable}' '{folder}/recall.py' && {ONE_LINE}"
