"""`make bench`: times memkit beside Inspect AI and prints each figure with its target."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import workloads
from tabulate import tabulate

MEMKIT = Path(sys.executable).with_name("memkit")
ROUNDS = 5


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak resident size of its largest process


class Figure(NamedTuple):
    name: str
    measured: str
    value: float
    target: float
    at_least: bool = False

    @property
    def cells(self) -> list[str]:
        met = self.value >= self.target if self.at_least else self.value <= self.target
        target = f"at {'least' if self.at_least else 'most'} {self.target:g}"
        return [self.name, self.measured, f"{self.value:.3g}", target, "met" if met else "**missed**"]


@dataclass(frozen=True)
class Bench:
    space: Path
    peer: Path  # the environment that holds Inspect

    def timed(self, *command: object, cache: Path | None = None) -> Cost:
        """Unless it is given a `cache`, the command finds no proof that another has kept."""
        folders = {
            "XDG_CACHE_HOME": str(cache or tempfile.mkdtemp(dir=self.space)),
            "XDG_DATA_HOME": str(self.space / "data"),  # Inspect keeps traces there
        }
        with tempfile.TemporaryFile() as errors:
            began = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env={**os.environ, **folders},
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - began, status
            if status:
                errors.seek(0)
                raise click.ClickException(f"{command[0]} failed:\n{errors.read().decode()}")
        return Cost(seconds, usage.ru_maxrss / 1000)

    def study(self, protocol: Path, sessions: int, jobs: int) -> tuple[Cost, Path]:
        """A time counts only if every session passed."""
        out = Path(tempfile.mkdtemp(dir=self.space))
        cost = self.timed(MEMKIT, "run", protocol, "--out", out, "--jobs", jobs)
        report = json.loads(subprocess.check_output([MEMKIT, "report", out, "--format", "json"]))
        if report["tasks"][0]["passed"] != sessions:
            raise click.ClickException(f"Only {report['tasks'][0]['passed']} of {sessions} sessions passed.")
        return cost, out

    def sessions(self, fixture: Path, count: int, jobs: int = 2) -> tuple[Cost, Path]:
        return self.study(workloads.protocol(fixture, count), count, jobs)

    def small(self) -> Path:
        return workloads.fixture(self.space / "small", 21)


def middle(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(median, zip(*costs, strict=True)))


def against_peer(name: str, rounds: Sequence[Cost], peers: Sequence[Cost]) -> Figure:
    ours, theirs = middle(rounds).seconds, middle(peers).seconds
    ratios = sorted(own.seconds / other.seconds for own, other in zip(rounds, peers, strict=True))
    measured = f"{ours:.1f} s, {theirs:.1f} s (rounds {ratios[0]:.2f} to {ratios[-1]:.2f})"
    return Figure(name, measured, ours / theirs, 0.35)


def overhead(bench: Bench) -> Iterator[Figure]:
    small, workload = bench.small(), Path(__file__).with_name("peer.py")
    peer = bench.peer / "bin/python", "-P", workload, small / "project", 300, bench.space / "logs"
    off, on, peers = [], [], []
    with workloads.idle_model() as url:
        for _ in range(ROUNDS):  # in turn, so that a slow spell of the machine falls on all
            off.append(bench.sessions(small, 300)[0])
            peers.append(bench.timed(*peer))
            cost, out = bench.study(workloads.protocol(small, 300, gateway_to=url), 300, 2)
            if len(list(out.glob("runs/*/gateway.jsonl"))) != 300:
                raise click.ClickException("Not every session had a gateway.")
            on.append(cost)
    yield against_peer("300 sessions, gateway off: wall time against Inspect", off, peers)
    yield against_peer("300 sessions, gateway on: wall time against Inspect", on, peers)
    ours, theirs = middle(off), middle(peers)
    sizes = f"{ours.megabytes:.0f} MB, {theirs.megabytes:.0f} MB"
    yield Figure("300 sessions: peak memory against Inspect", sizes, ours.megabytes / theirs.megabytes, 0.6)
    many = bench.sessions(small, 3000)[0]
    each = f"{many.seconds / 3:.1f} ms, {ours.seconds / 0.3:.1f} ms"
    yield Figure("3,000 sessions: time a run against 300", each, many.seconds / 10 / ours.seconds, 1.2)
    sizes = f"{many.megabytes:.0f} MB, {ours.megabytes:.0f} MB"
    yield Figure("3,000 sessions: peak memory against 300", sizes, many.megabytes / ours.megabytes, 1.2)


def start(bench: Bench) -> Iterator[Figure]:
    ours, theirs = (
        median(bench.timed(program, "--help").seconds for _ in range(ROUNDS))
        for program in (MEMKIT, bench.peer / "bin/inspect")
    )
    yield Figure(
        "`memkit --help` against `inspect --help`", f"{ours:.2f} s, {theirs:.2f} s", ours / theirs, 0.1
    )


def resume(bench: Bench) -> Iterator[Figure]:
    protocol, cache = workloads.library_protocol(bench.space / "library.toml", 12), bench.space / "cache"
    command = MEMKIT, "run", protocol, "--out", bench.space / "finished"
    bench.timed(*command, "--jobs", 2, cache=cache)
    times = sorted(bench.timed(*command, cache=cache).seconds for _ in range(ROUNDS))

    def with_one_run_left(cache: Path | None) -> float:
        run = next((bench.space / "finished/runs").iterdir())
        shutil.rmtree(run)
        with closing(sqlite3.connect(bench.space / "finished/runs.db")) as database, database:
            database.execute("delete from runs where run_id = ?", [run.name])
        return bench.timed(*command, cache=cache).seconds

    others = f"one run left: {with_one_run_left(cache):.1f} s, or {with_one_run_left(None):.1f} s unproved"
    yield Figure(
        "Resuming a finished study of 12 fixtures, in s",
        f"{times[0]:.1f} to {times[-1]:.1f} s ({others})",
        median(times),
        2,
    )


def recall(bench: Bench) -> Iterator[Figure]:
    script = workloads.recall_script(store := bench.space / "store", 500)
    _, out = bench.study(workloads.protocol(bench.small(), 1, script, [store]), 1, 1)
    times = [1000 * float(line) for line in next(out.glob("runs/*/stdout.txt")).read_text().split()]
    yield Figure(
        "`memory recall` over 500 records, in ms",
        f"{min(times):.0f} to {max(times):.0f} ms",
        median(times),
        150,
    )


def large(bench: Bench) -> Iterator[Figure]:
    fixture, copies, runs = workloads.fixture(bench.space / "large", 10_000), [], []
    for _ in range(3):
        # The proof is done once a study, and drops out of the difference.
        (one, _), (six, out) = bench.sessions(fixture, 1, jobs=1), bench.sessions(fixture, 6, jobs=1)
        runs.append((six.seconds - one.seconds) / 5)
        for _ in range(ROUNDS):
            copies.append(bench.timed("cp", "-r", fixture / "project", bench.space / "copy").seconds)
            shutil.rmtree(bench.space / "copy")
    run, copy = median(runs), median(copies)
    yield Figure(
        "10,000 files: a run against two `cp -r`", f"{run:.2f} s, 2 x {copy:.2f} s", run / 2 / copy, 2
    )
    stored = [
        sum(file.stat().st_size for file in next(study.glob("runs/*")).rglob("*") if file.is_file())
        for study in (out, bench.sessions(bench.small(), 1)[1])
    ]
    sizes = f"{stored[0]:,} B, {stored[1]:,} B"
    yield Figure("10,000 files: a run's folder against that of 21", sizes, stored[0] / stored[1], 1.2)


def jobs(bench: Bench) -> Iterator[Figure]:
    protocol = workloads.protocol(bench.small(), 640, f"sleep 5; {workloads.ONE_LINE}")
    seconds = bench.study(protocol, 640, 64)[0].seconds
    yield Figure(
        "64 jobs: share of the ideal throughput",
        f"{seconds:.1f} s for an ideal 50 s",
        50 / seconds,
        0.85,
        True,
    )


def gateway(bench: Bench) -> Iterator[Figure]:
    program = Path(__file__).with_name("model_calls.py")

    def call_ms(network: str, pause_s: float) -> float:
        with subprocess.Popen(
            [sys.executable, program, "serve", "32", str(pause_s)], stdout=subprocess.PIPE
        ) as model:
            try:
                url = f"http://127.0.0.1:{int(next(iter(model.stdout or ())))}/v1"
                _, out = bench.study(
                    workloads.calling_protocol(bench.small(), 32, program, url, network), 32, 32
                )
            finally:
                model.kill()
        return 1000 * median(
            float(line) for file in out.glob("runs/*/stdout.txt") for line in file.read_text().split()
        )

    for name, pause_s in (("a model that takes 1 s", 1), ("a model that answers at once", 0)):
        through, direct = call_ms("model", pause_s), call_ms("open", pause_s)
        yield Figure(
            f"Added by the gateway, with {name}, in ms",
            f"{through:.1f} ms, {direct:.1f} ms",
            through - direct,
            10,
        )


def demo(bench: Bench) -> Iterator[Figure]:
    times = sorted(bench.timed(MEMKIT, "demo").seconds for _ in range(3))
    yield Figure("`memkit demo`, in s", f"{times[0]:.1f} to {times[-1]:.1f} s", median(times), 30)


def report(bench: Bench) -> Iterator[Figure]:
    study = bench.space / "imported"
    bench.timed(MEMKIT, "import", workloads.sheet(bench.space / "runs.csv", 10_000, 500), "--out", study)
    formats = ("table", "markdown", "csv", "json", "html")
    times, sizes = zip(
        *(bench.timed(MEMKIT, "report", study, "--format", one) for one in formats), strict=True
    )
    yield Figure("A report on 10,000 runs, in s", f"{min(times):.1f} to {max(times):.1f} s", max(times), 5)
    yield Figure(
        "A report on 10,000 runs, in MB", f"{min(sizes):.0f} to {max(sizes):.0f} MB", max(sizes), 300
    )


PARTS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    part.__name__: part for part in (overhead, start, resume, recall, large, jobs, gateway, demo, report)
}


@click.command()
@click.option("--peer", type=Path, required=True, help="A virtual environment with Inspect AI.")
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(peer: Path, parts: tuple[str, ...]) -> None:
    rows = []
    with tempfile.TemporaryDirectory(prefix="memkit-bench-") as space:
        for name in parts or PARTS:
            click.echo(f"Measuring: {name}", err=True)
            rows += [figure.cells for figure in PARTS[name](Bench(Path(space), peer.absolute()))]
    click.echo("Scripted agents in the sandbox: these figures concern the kit's cost, and no memory.\n")
    click.echo(tabulate(rows, ["Figure", "Measured", "Value", "Target", ""], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
