"""Measures each memory system's search on the library's records, with no model. See docs/recall-bench.md."""

import json
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

import memkit
from memkit.bundle import BUNDLE
from memkit.config.filler import filler_records
from memkit.memory.systems import load_system
from memkit.passages import normalise
from memkit.sandbox import sandbox_if_available
from memkit.sandbox.view import build_view
from memkit.sandbox.workspace import new_workspace, scratch
from memkit.scoring.entry_names import name_in_words
from memkit.scoring.selection import CHARACTERS_PER_TOKEN
from memkit.study.trial_stores import filled_store

SYSTEMS = ("solutions", "mcp-memory", "basic-memory", "mem0")
SIZES = (10, 100, 1000)
QUERIES = Path(__file__).with_name("queries.json")  # by task
Row = dict[str, Any]


@dataclass(frozen=True)
class Question:
    task: str
    queries: list[str]  # several if the agent would search for one word at a time
    lesson: str
    stale: str


def library() -> tuple[list[memkit.Record], dict[str, list[Question]]]:
    """Its records as a study seeds them, and each kind of question about them."""
    written, records = json.loads(QUERIES.read_bytes()), []
    kinds: dict[str, list[Question]] = {"task prompts": [], "model's queries": [], "their single words": []}
    for folder in sorted([*BUNDLE.glob("fixtures/recall/*/"), *BUNDLE.glob("fixtures/small/*/")]):
        fixture = memkit.load_fixture(folder)
        own = memkit.check_fixture(folder, repeat=1).records
        records += own
        lesson, stale = (next(one.id for one in own if one.role == role) for role in ("lesson", "stale"))
        kinds["task prompts"].append(Question(fixture.task, [fixture.prompt], lesson, stale))
        for query in written.get(fixture.task, []):
            kinds["model's queries"].append(Question(fixture.task, [query], lesson, stale))
            kinds["their single words"].append(Question(fixture.task, query.split(), lesson, stale))
    return records, kinds


def ranking(answer: str, marks: Mapping[str, str]) -> list[str]:
    """The records in the order in which the answer first names them."""
    words = f" {normalise(answer)} "
    places = {name: words.find(f" {mark} ") for name, mark in marks.items()}
    return sorted((name for name in places if places[name] >= 0), key=places.__getitem__)


def mark_of(kind: str, entry: str) -> str:
    """The words with which a system's answer names an entry, and no entry whose name merely begins so."""
    name = name_in_words(entry)
    return {
        "solutions": f"id {name} title",
        "mcp-memory": f"name {name} entitytype",
        "mem0": f"id {name}",
    }.get(kind, f"{name} external_id")


def ask(question: Question, search: Callable[[str], str], marks: Mapping[str, str]) -> Row:
    began = time.perf_counter()
    answers = [search(query) for query in question.queries]
    seconds = time.perf_counter() - began
    # Of several searches, the record that most of them returned comes first.
    order = [
        name for name, _ in Counter(name for one in answers for name in ranking(one, marks)).most_common()
    ]
    ranks = {
        role: order.index(name) + 1 if name in order else None
        for role, name in vars(question).items()
        if role in ("lesson", "stale")
    }
    tokens = round(sum(map(len, answers)) / CHARACTERS_PER_TOKEN)
    return {
        "task": question.task,
        **ranks,
        "returned": len(order),
        "tokens": tokens,
        "ms": round(1000 * seconds, 1),
    }


def measure(
    kind: str, records: Sequence[memkit.Record], kinds: Mapping[str, list[Question]]
) -> Iterator[Row]:
    system = load_system({"kind": kind}, Path("recall-bench"), "memory")
    with scratch() as space, new_workspace(space) as workspace:
        like = memkit.SessionStore(workspace, sandbox_if_available()(build_view(())), Path())
        began = time.perf_counter()
        with filled_store(system, records, like) as (store, seeded):
            seeding_s = round(time.perf_counter() - began, 1)
            names = {one.id: seeded.ids[one.id][0] if seeded else one.id for one in records}
            marks = {name: mark_of(kind, entry) for name, entry in names.items()}
            if kind == "basic-memory" and seeded:  # its answers have a note's permalink, and not its file
                permalinks = {
                    name: re.findall(r"(?m)^permalink: (.*)", seeded.entries[entry])
                    for name, entry in names.items()
                }
                marks = {name: mark_of(kind, found[0]) for name, found in permalinks.items()}

            def search(query: str) -> str:
                if seeded:
                    return system.search_store(store, query) or ""
                # A server is already running when it is asked, but the helper starts anew for each call.
                command = [sys.executable, "-m", "memkit.memory.helper", "recall", f"--query={query}"]
                return subprocess.run(
                    command, cwd=store.workspace.project, capture_output=True, text=True, check=True
                ).stdout

            search("warm up")
            for name, questions in kinds.items():
                about = {"system": kind, "version": system.system_version(Path()), "seeding_s": seeding_s}
                yield about | {"queries": name, "answers": [ask(one, search, marks) for one in questions]}


def summary(rows: Sequence[Row]) -> str:
    tables = []
    for queries in dict.fromkeys(row["queries"] for row in rows):
        own = [row for row in rows if row["queries"] == queries]
        headers = [
            "system",
            "filler",
            "recall@1",
            "recall@5",
            "stale returned",
            "its rank",
            "above lesson",
            "tokens",
            "ms",
        ]
        table = tabulate(map(_summary_row, own), headers, "github", disable_numparse=True)
        tables.append(f"### {queries.capitalize()} ({len(own[0]['answers'])})\n\n{table}\n")
    return "\n".join(tables)


def _summary_row(row: Row) -> list[str]:
    answers = row["answers"]
    stale = [one for one in answers if one["stale"]]
    counts = (
        *(sum(0 < (one["lesson"] or 0) <= most for one in answers) for most in (1, 5)),
        len(stale),
    )
    return [
        row["system"],
        f"{row['filler']:,}",
        *(f"{count} ({count / len(answers):.0%})" for count in counts),
        f"{statistics.median(one['stale'] for one in stale):g}" if stale else "-",
        str(sum(not one["lesson"] or one["stale"] < one["lesson"] for one in stale)),
        *(f"{statistics.median(one[key] for one in answers):,.0f}" for key in ("tokens", "ms")),
    ]


@click.command()
@click.option("--system", "systems", multiple=True, default=SYSTEMS, type=click.Choice(SYSTEMS))
@click.option("--filler", "sizes", multiple=True, default=SIZES, type=click.IntRange(0, 1000))
@click.option("--out", type=click.Path(path_type=Path), help="Save each query's ranks there, as JSON lines.")
@click.option("--install", is_flag=True, help="Only install the systems.")
def main(systems: Sequence[str], sizes: Sequence[int], out: Path | None, install: bool) -> None:
    for kind in systems:
        load_system({"kind": kind}, Path("recall-bench"), "memory").install_system(click.echo)
    if install:
        return
    (records, kinds), rows = library(), []
    for kind in systems:
        for size in sizes:
            click.echo(f"{kind}, with {len(records)} records and {size:,} others", err=True)
            rows += [
                {"filler": size} | row for row in measure(kind, [*records, *filler_records(size)], kinds)
            ]
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text("".join(json.dumps(row) + "\n" for row in rows))
    click.echo(summary(rows), nl=False)


if __name__ == "__main__":
    main()
