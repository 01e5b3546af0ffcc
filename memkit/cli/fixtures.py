"""Commands that write and prove fixtures."""

import shlex
from pathlib import Path
from typing import Any

import click

import memkit
from memkit.cli.options import PATH, echo_stderr


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
def init(folder: Path) -> None:
    """Write a fixture and a protocol that run at once, with no key."""
    protocol = memkit.init_project(folder)
    click.echo(f"Wrote {protocol} and one fixture. Now run:\n")
    click.echo("    " + shlex.join(["memkit", "run", str(protocol), "--out", str(folder / "studies/first")]))


@click.group()
def fixture() -> None:
    """Write and prove fixtures."""


@fixture.command()
@click.argument("fixtures", nargs=-1, required=True, type=PATH, metavar="FIXTURE...")
@click.option(
    "--out", type=PATH, default=".memkit/proofs", show_default=True, help="Where to keep the evidence."
)
@click.option("--strict", is_flag=True, help="Fail on a warning too.")
@click.option(
    "--repeat", type=click.IntRange(min=1), default=3, show_default=True, help="Runs of each check."
)
def check(fixtures: tuple[Path, ...], out: Path, strict: bool, repeat: int) -> None:
    """Prove that each fixture's checks fail and pass where they should."""
    # A shell's * also matches the README beside the fixtures.
    folders = [path for path in fixtures if not path.is_file()] or list(fixtures)
    for folder in folders:
        memkit.load_fixture(folder)
    failed, warned = [], []
    for folder in folders:
        proof = memkit.check_fixture(folder, evidence=out, repeat=repeat)
        click.echo(memkit.render_proof(proof), nl=False)
        failed += [] if proof.ok else [proof.task]
        warned += [proof.task] if proof.warnings and strict else []
    echo_stderr(f"The evidence is in {out}.")
    if failed:
        raise memkit.MemkitError(f"The proof failed for {', '.join(failed)}; mend the steps marked BAD.")
    if warned:
        raise memkit.MemkitError(f"{', '.join(warned)}: --strict allows no warning; mend each.")


@fixture.command()
@click.argument("folder", type=PATH, metavar="DIR")
def new(folder: Path) -> None:
    """Write the commented skeleton of a fixture."""
    memkit.new_fixture(folder)
    click.echo(
        f"Wrote {folder}. This says what to do next:\n\n    memkit fixture check {shlex.quote(str(folder))}"
    )


@fixture.command("from-git")
@click.argument("repository", type=PATH, metavar="REPO")
@click.argument("folder", type=PATH, metavar="[DIR]", required=False)
@click.option("--suggest", is_flag=True, help="List pairs of commits, and write nothing.")
@click.option("--lesson", metavar="COMMIT", help="The earlier fix.")
@click.option("--task", metavar="COMMIT", help="The later fix, which the agent must make.")
@click.option("--stale", metavar="COMMIT", help="An older fix whose files have changed since.")
@click.option(
    "--tests", multiple=True, metavar="PATH", help="A test folder, file or pattern. Default: the usual ones."
)
@click.option(
    "--check", metavar="COMMAND", help="Runs the tests. {tests} stands for those that a commit changed."
)
@click.option("--setup", metavar="COMMAND", help="Installs the dependencies, once.")
@click.option(
    "--reverify", is_flag=True, help="Prove the lesson on the task's code, if its files have changed."
)
@click.option("--limit", type=click.IntRange(min=1), default=15, show_default=True, help="Pairs to suggest.")
def from_git(repository: Path, folder: Path | None, suggest: bool, limit: int, **options: Any) -> None:
    """Build a fixture from a repository's history. The repository is not changed."""
    from memkit.report.text import printable

    if suggest:
        return _list_pairs(repository, options["tests"], limit)
    missing = ["DIR"] * (not folder) + [
        f"--{name}" for name in ("lesson", "task", "check") if not options[name]
    ]
    if missing or not folder:
        raise click.UsageError(f"Give {', '.join(missing)}; or --suggest, to find commits.")
    for remark in memkit.fixture_from_git(repository, folder, **options):
        click.echo(printable(remark))
    drafts = ", ".join(memkit.load_fixture(folder).drafts)
    click.echo(f"Wrote {folder}. Edit its drafts ({drafts}), then run:\n")
    click.echo(f"    memkit fixture check --strict {shlex.quote(str(folder))}")
    return None


def _list_pairs(repository: Path, tests: tuple[str, ...], limit: int) -> None:
    from memkit.report.text import one_line

    pairs = memkit.suggest_commits(repository, tests=tests, limit=limit)
    for pair in pairs:
        click.echo(f"--lesson {pair.lesson} --task {pair.task}" + " --reverify" * pair.needs_reverify)
        facts = {
            "lesson": pair.lesson_subject,
            "task": pair.task_subject,
            "both in": ", ".join(pair.shared_files),
        }
        click.echo("".join(f"    {name:<9}{one_line(text)[:110]}\n" for name, text in facts.items()))
    if not pairs:
        echo_stderr(
            f"No two commits of {repository} change both tests and one source file; are the --tests right?"
        )


COMMANDS: list[click.Command] = [init, fixture]
