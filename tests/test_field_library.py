"""The field library's make-up, and the manual's figures on it. tests/library/ proves its fixtures."""

import csv
import statistics
from collections import Counter

import memkit
from tests.lab import REPOSITORY

MANUAL = (REPOSITORY / "docs/library.md").read_text()
KINDS = ("told", "findable", "unrelated")


def test_each_series_is_on_one_package_and_in_one_split_as_the_manual_says():
    series = {}
    for fixture in map(memkit.load_fixture, REPOSITORY.glob("fixtures/field/*/")):
        series.setdefault(fixture.settings.series, []).append(fixture)
        assert all(one.prompt and one.feedback for one in fixture.problems.values()), fixture.task
    for name, own in series.items():
        ((split, release),) = {(one.settings.split, one.settings.package.release) for one in own}
        kinds = Counter(one.settings.knowledge for one in own)
        (row,) = (line for line in MANUAL.splitlines() if line.startswith(f"| `{name}` | {split} |"))
        assert row.endswith(" | ".join(str(kinds[kind]) for kind in KINDS) + " |")
        assert release.replace("==", "@").rpartition("@")[2] in row
    stale = [one for own in series.values() for one in own if "stale" in one.problems]
    assert (
        len(series) == 8
        and f"In {sum(one.changed_elsewhere for one in stale)} of those {len(stale)}," in MANUAL
    )


def test_the_pilots_table_is_that_of_its_runs():
    with (REPOSITORY / "results/field-pilot/runs.csv").open() as file:
        runs = list(csv.DictReader(file))
    for kind in KINDS:
        cells = []
        for condition in ("no-memory", "with-memory", "stale-memory"):
            if own := [run for run in runs if (run["knowledge"], run["condition"]) == (kind, condition)]:
                calls = statistics.fmean(int(run["tool_calls"]) for run in own)
                cells.append(f"{sum(run['passed'] == 'True' for run in own)}/{len(own)}, {calls:.1f} calls")
        assert f"| `{kind}` | {' | '.join(cells)} |" in MANUAL
