"""The command that mines fixtures from a repository."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import memkit
from memkit.cli.options import PATH
from memkit.words import plural


@click.command()
@click.argument("repository", type=PATH, metavar="REPO")
@click.argument("folder", type=PATH, metavar="DIR")
@click.option(
    "--check",
    required=True,
    metavar="COMMAND",
    help="Run the tests with this command. In it, {tests} stands for the test files that a commit changed.",
)
@click.option(
    "--setup",
    metavar="COMMAND",
    help="Install the project's dependencies with this command. It runs once for all fixtures.",
)
@click.option(
    "--count", type=click.IntRange(min=1), default=30, show_default=True, help="Stop at this many fixtures."
)
@click.option(
    "--draft-with",
    type=PATH,
    metavar="PROTOCOL",
    help="Have this protocol's agent write the prompts and records. Its model calls may cost money.",
)
@click.option(
    "--tests",
    multiple=True,
    metavar="PATH",
    help="Treat this folder, file or pattern as tests. By default memkit looks for the usual test names.",
)
@click.option(
    "--jobs",
    "-j",
    type=click.IntRange(min=1),
    help="Prove or draft this many fixtures at the same time. The default is one for each processor.",
)
def mine(repository: Path, folder: Path, **options: Any) -> None:
    """Find and prove many fixtures in a git repository.

    memkit pairs each fix with an earlier commit that it is connected with, proves the best pairs, and writes
    them with a protocol that runs them. DIR is the folder for both. REPO is not changed. Repeat the command
    to resume.

    \b
    Example:
      memkit fixture mine my-repo mined --check 'python -m pytest {tests}' \\
          --setup 'python3 -m venv "$MEMKIT_SETUP" && "$MEMKIT_SETUP/bin/pip" install -e . pytest'
    """
    from memkit.cli.progress import show_progress
    from memkit.report.text import printable

    with show_progress("Finished proofs and drafts") as progress:
        mined = memkit.mine_fixtures(repository, folder, progress=progress, **options)
    click.echo(printable("\n".join([*_listing(mined), "", *_totals(mined, options["count"]), ""])))
    click.echo("    " + shlex.join(["memkit", "run", str(mined.protocol), "--out", str(folder / "study")]))


def _listing(mined: "memkit.Mined") -> Iterator[str]:
    for one in mined.fixtures:
        yield f"{one.folder.name} ({one.split}{', with a stale record' if one.has_stale else ''})"
        yield f"    Lesson: {one.reason}."
        yield from (f"    Warning: {warning}" for warning in one.warnings)


def _totals(mined: "memkit.Mined", wanted: int) -> Iterator[str]:
    fixtures = mined.fixtures
    holdout, stale = sum(one.split == "holdout" for one in fixtures), sum(one.has_stale for one in fixtures)
    yield (
        f"Proved {plural(len(fixtures), 'fixture')}: {holdout} holdout, {stale} with a stale record, "
        f"{sum(bool(one.warnings) for one in fixtures)} with warnings."
    )
    if len(fixtures) < wanted:
        yield (
            f"That is fewer than the {wanted} asked for. The history has {plural(mined.candidates, 'task')} "
            "with a connected earlier commit, and all were tried."
        )
    yield from (f"Left out {plural(count, 'task')}: {cause}." for cause, count in mined.rejected.items())
    yield from mined.remarks
    if drafted := sum(one.drafted for one in fixtures):
        yield f"A model wrote the prompts and records of {plural(drafted, 'fixture')}, unchecked."
    if drafted < len(fixtures):
        yield (
            f"In {plural(len(fixtures) - drafted, 'fixture')}, each prompt or record that has not been "
            "drafted or edited is a commit message. Such a prompt may give the fix away or say too little, "
            "and such a record may teach nothing. Edit them, or repeat the command with --draft-with."
        )
    yield "To run the study:"
