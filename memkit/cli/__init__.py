"""The `memkit` command. Each subcommand is a thin call of the Python API."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

import memkit

Command = TypeVar("Command", bound=Callable[..., None])
PATH = click.Path(path_type=Path, readable=False)


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except memkit.MemkitError as error:
            from memkit.report.text import printable

            raise click.ClickException(printable(str(error))) from None
        except BrokenPipeError:
            raise  # click ends quietly on it
        except OSError as error:
            raise click.ClickException(
                f"{error.filename or 'A file'} cannot be used ({error.strerror or error}); "
                "see to its path, its permissions and the room on the disk."
            ) from None


def format_option(*formats: str) -> Callable[[Command], Command]:
    return click.option(
        "--format", type=click.Choice(formats, case_sensitive=False), default="table", show_default=True
    )


def jobs_option(default: int) -> Callable[[Command], Command]:
    return click.option(
        "--jobs",
        "-j",
        type=click.IntRange(min=1),
        default=default,
        show_default=True,
        help="Sessions at a time.",
    )


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(memkit.__version__)
def main() -> None:
    """Find out whether a coding agent's memory helps, does nothing, or misleads."""


@main.command()
@click.option("--out", type=PATH, metavar="STUDY", help="Keep the study in this folder.")
@jobs_option(2)
def demo(out: Path | None, jobs: int) -> None:
    """Calibrate the kit with a scripted agent. Needs no model or key."""
    from memkit.cli.progress import show_progress

    with tempfile.TemporaryDirectory(prefix="memkit-demo-") as temporary:
        with show_progress() as progress:
            study = memkit.run_demo(out or temporary, jobs=jobs, progress=progress)
        click.echo(memkit.render_report(memkit.build_report(study)), nl=False)
    hint = f"`memkit runs {out}` lists its runs" if out else "add --out STUDY to keep its runs"
    click.echo(f"\nThat was a calibration with a scripted agent; {hint}.", err=True)


@main.group()
def fixture() -> None:
    """Work with fixtures."""


@fixture.command()
@click.argument("fixtures", nargs=-1, required=True, type=PATH, metavar="FIXTURE...")
@click.option(
    "--out", type=PATH, default=".memkit/proofs", show_default=True, help="Where to keep the evidence."
)
def check(fixtures: tuple[Path, ...], out: Path) -> None:
    """Prove that each fixture's checks fail and pass where they should."""
    # A shell's * also matches the README beside the fixtures.
    folders = [path for path in fixtures if not path.is_file()] or list(fixtures)
    for folder in folders:
        memkit.load_fixture(folder)
    failed = []
    for folder in folders:
        proof = memkit.check_fixture(folder, evidence=out)
        click.echo(memkit.render_proof(proof), nl=False)
        failed += [] if proof.ok else [proof.task]
    click.echo(f"The evidence is in {out}.", err=True)
    if failed:
        raise memkit.MemkitError(f"The proof failed for {', '.join(failed)}; mend the steps marked BAD.")


def session_options(command: Command) -> Command:
    retry = "Try runs that ended in infra-error again, as new attempts."
    command = click.option("--retry-errors", is_flag=True, help=retry)(jobs_option(1)(command))
    out = "A new folder, or a study to add to."
    command = click.option("--out", type=PATH, required=True, metavar="STUDY", help=out)(command)
    return click.argument("protocol", type=PATH)(command)


@main.command()
@session_options
def run(protocol: Path, out: Path, jobs: int, retry_errors: bool) -> None:
    """Run a protocol's tasks and print the table. The same command resumes."""
    from memkit.cli.progress import show_progress

    with show_progress() as progress:
        study = memkit.run_study(protocol, out, jobs=jobs, retry_errors=retry_errors, progress=progress)
    click.echo(memkit.render_report(memkit.build_report(study)), nl=False)


@main.command()
@session_options
@click.option("--only", multiple=True, metavar="CONTROL", help="Run this control; may be repeated.")
def controls(protocol: Path, out: Path, jobs: int, retry_errors: bool, only: tuple[str, ...]) -> None:
    """Test whether the agent declines junk and doubts what it recalls."""
    from memkit.cli.progress import show_progress

    names = [name for entry in only for name in entry.split(",")]
    with show_progress() as progress:
        study = memkit.run_controls(
            protocol, out, only=names, jobs=jobs, retry_errors=retry_errors, progress=progress
        )
    click.echo(memkit.render_report(memkit.build_report(study)), nl=False)


@main.command()
@click.argument("study", type=PATH)
@format_option("table", "csv", "json")
def runs(study: Path, format: Any) -> None:
    """List every attempt, in the order they started."""
    click.echo(memkit.render_runs(study, format), nl=False)


@main.command()
@click.argument("study", type=PATH)
@click.argument("run_id")
def show(study: Path, run_id: str) -> None:
    """Show one run with its evidence. The start of its id is enough."""
    click.echo(memkit.render_run(study, run_id), nl=False)


@main.command()
@click.argument("study", type=PATH)
@format_option("table", "markdown", "csv", "json")
@click.option("--output", type=PATH, metavar="FILE", help="Write to this file and not to standard output.")
def report(study: Path, format: Any, output: Path | None) -> None:
    """Print the per-task results."""
    text = memkit.render_report(memkit.build_report(study), format)
    if not output:
        click.echo(text, nl=False)
    elif memkit.open_study(study).owns(output):
        raise memkit.MemkitError(f"{output} is part of the study's evidence; give --output another name.")
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8")
