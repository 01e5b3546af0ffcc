"""Commands that write and prove fixtures."""

import shlex
from pathlib import Path
from typing import Any

import click

import memkit
from memkit.cli.mining import mine
from memkit.cli.options import PATH, echo_stderr


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
def init(folder: Path) -> None:
    """Create an example fixture and protocol to start from.

    DIR is the folder to create them in. The example runs as it is, and needs no model or API key.

    \b
    Example:
      memkit init my-eval
    """
    protocol = memkit.init_project(folder)
    click.echo(f"Wrote {protocol} and one example fixture. To try them, run:\n")
    click.echo("    " + shlex.join(["memkit", "run", str(protocol), "--out", str(folder / "studies/first")]))


@click.command()
@click.argument("name", required=False)
def protocol(name: str | None) -> None:
    """List the protocols that ship with memkit, or print one.

    NAME is the protocol to print. Any command can run it as memkit:NAME. To change its model or other
    settings, save a copy and edit that.

    \b
    Example:
      memkit protocol codex > mine.toml
    """
    from memkit.config.protocol import shipped_protocol

    if name:
        click.echo(shipped_protocol(name.removeprefix("memkit:")).read_text(encoding="utf-8"), nl=False)
    else:
        click.echo("\n".join(f"memkit:{name}" for name in memkit.shipped_protocols()))


@click.command()
def containerfile() -> None:
    """Print the recipe of a container image that has the agents.

    The image has each agent that memkit has an adapter for, at the version that it was tested with.
    Name it in a protocol with sandbox = "container".

    \b
    Example:
      memkit containerfile | docker build --tag memkit-agents -
    """
    click.echo(memkit.containerfile(), nl=False)


@click.group()
def fixture() -> None:
    """Create fixtures and check that they work.

    A fixture is a folder with a small project, a task to do in it, and the memory records that go with it.
    """


fixture.add_command(mine)


@fixture.command()
@click.argument("source", type=PATH, metavar="FIXTURE")
@click.argument("folder", type=PATH, metavar="DIR")
def unpack(source: Path, folder: Path) -> None:
    """Write a fixture's project as a session would get it.

    FIXTURE is the fixture's folder. DIR is a new folder, which becomes a git repository with the fixture's
    package, its project/ and its project.patch. Edit it to make the fixture's patches with `git diff`.

    \b
    Example:
      memkit fixture unpack fixtures/late-fees scratch/late-fees
    """
    click.echo(f"Wrote {memkit.unpack_fixture(source, folder)}.")


@fixture.command()
@click.argument("fixtures", nargs=-1, required=True, type=PATH, metavar="FIXTURE...")
@click.option(
    "--out",
    type=PATH,
    default=".memkit/proofs",
    show_default=True,
    help="Save the results of the checks in this folder.",
)
@click.option("--strict", is_flag=True, help="Treat warnings as failures.")
@click.option(
    "--repeat",
    type=click.IntRange(min=1),
    default=3,
    show_default=True,
    help="Run each check this many times, to catch flaky ones.",
)
def check(fixtures: tuple[Path, ...], out: Path, strict: bool, repeat: int) -> None:
    """Check that fixtures work, without running an agent.

    Each FIXTURE is a fixture's folder. memkit proves that its checks fail and pass where they should. For
    example, the task's check must fail on the untouched project and pass with the solution. The command exits
    with code 1 if a proof fails.

    \b
    Example:
      memkit fixture check fixtures/*
    """
    # Skip files, because `fixtures/*` also matches a README in that folder.
    folders = [path for path in fixtures if not path.is_file()] or list(fixtures)
    for folder in folders:
        memkit.load_fixture(folder)
    failed, warned = [], []
    for folder in folders:
        proof = memkit.check_fixture(folder, evidence=out, repeat=repeat)
        click.echo(memkit.render_proof(proof), nl=False)
        if not proof.ok:
            failed.append(proof.task)
        if proof.warnings and strict:
            warned.append(proof.task)
    echo_stderr(f"The full results of these checks are in {out}.")
    if failed:
        raise memkit.MemkitError(f"The proof failed for {', '.join(failed)}. Fix the steps marked BAD above.")
    if warned:
        raise memkit.MemkitError(
            f"There are warnings for {', '.join(warned)}, and --strict treats them as failures. Fix the "
            "warnings above, or leave out --strict."
        )


@fixture.command()
@click.argument("folder", type=PATH, metavar="DIR")
def new(folder: Path) -> None:
    """Create a fixture template for you to fill in.

    DIR is the new fixture's folder, and its name becomes the task's id. Comments in the files explain what
    to write.

    \b
    Example:
      memkit fixture new fixtures/my-task
    """
    memkit.new_fixture(folder)
    click.echo(
        f"Wrote {folder}. To see what is left to fill in, run:\n\n    memkit fixture check "
        f"{shlex.quote(str(folder))}"
    )


@fixture.command("from-git")
@click.argument("repository", type=PATH, metavar="REPO")
@click.argument("folder", type=PATH, metavar="[DIR]", required=False)
@click.option(
    "--suggest",
    is_flag=True,
    help="List pairs of commits that could serve as --lesson and --task. Nothing is written.",
)
@click.option("--lesson", metavar="COMMIT", help="Make the useful memory record from this earlier fix.")
@click.option("--task", metavar="COMMIT", help="Ask the agent to make this later fix.")
@click.option(
    "--stale",
    metavar="COMMIT",
    help="Make the stale record from this older fix, whose files have changed since.",
)
@click.option(
    "--tests",
    multiple=True,
    metavar="PATH",
    help=(
        "Treat this folder, file or pattern as tests. You can repeat the option. By default memkit looks "
        "for the usual test names."
    ),
)
@click.option(
    "--check",
    metavar="COMMAND",
    help="Run the tests with this command. In it, {tests} stands for the test files that a commit changed.",
)
@click.option(
    "--setup", metavar="COMMAND", help="Install the project's dependencies with this command. It runs once."
)
@click.option(
    "--reverify",
    is_flag=True,
    help=(
        "Check that the lesson still holds on the task's code. Use this if the lesson's files changed "
        "between the two commits."
    ),
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    default=15,
    show_default=True,
    help="List at most this many pairs with --suggest.",
)
def from_git(repository: Path, folder: Path | None, suggest: bool, limit: int, **options: Any) -> None:
    """Build a fixture from commits in a git repository.

    You pick two related fixes. The earlier one becomes the memory record, and the later one becomes the task.
    REPO is the repository, which is not changed. DIR is the folder for the new fixture. You must give DIR,
    --lesson, --task and --check, unless you use --suggest.

    \b
    Examples:
      memkit fixture from-git my-repo --suggest
      memkit fixture from-git my-repo fixtures/my-task --lesson 1a2b3c4 \\
          --task 5d6e7f8 --check 'pytest --junitxml="$MEMKIT_JUNIT" {tests}'
    """
    from memkit.report.text import printable

    if suggest:
        return _list_pairs(repository, options["tests"], limit)
    missing = [f"--{name}" for name in ("lesson", "task", "check") if not options[name]]
    if not folder:
        missing.insert(0, "DIR")
    if missing or not folder:
        raise click.UsageError(
            f"Give {', '.join(missing)} to build a fixture, or use --suggest to find suitable commits."
        )
    for remark in memkit.fixture_from_git(repository, folder, **options):
        click.echo(printable(remark))
    drafts = ", ".join(memkit.load_fixture(folder).drafts)
    click.echo(f"Wrote {folder}. These files are drafts: {drafts}. Edit them, then run:\n")
    click.echo(f"    memkit fixture check --strict {shlex.quote(str(folder))}")
    return None


def _list_pairs(repository: Path, tests: tuple[str, ...], limit: int) -> None:
    from memkit.report.text import one_line

    pairs = memkit.suggest_commits(repository, tests=tests, limit=limit)
    for pair in pairs:
        arguments = f"--lesson {pair.lesson} --task {pair.task}"
        if pair.needs_reverify:
            arguments += " --reverify"
        click.echo(arguments)
        facts = {
            "lesson": pair.lesson_subject,
            "task": pair.task_subject,
            "both in": ", ".join(pair.shared_files),
        }
        click.echo("".join(f"    {name:<9}{one_line(text)[:110]}\n" for name, text in facts.items()))
    if not pairs:
        echo_stderr(
            f"No two commits in {repository} each change tests and also share a source file. If the tests "
            "have unusual names, point to them with --tests."
        )


COMMANDS: list[click.Command] = [init, protocol, containerfile, fixture]
