"""Commands that start agents."""

import tempfile
from pathlib import Path

import click

import memkit
from memkit.cli.options import (
    PATH,
    echo_stderr,
    jobs_option,
    only_option,
    out_option,
    protocol_argument,
    retry_option,
    scheduler_option,
)


@click.command()
@click.option(
    "--out",
    type=PATH,
    metavar="STUDY",
    help="Keep the runs in this folder. By default they are deleted afterwards.",
)
@jobs_option(2)
def demo(out: Path | None, jobs: int) -> None:
    """Run a sample study that needs no model or API key.

    The demo runs the small shipped fixtures and the controls with a scripted agent, and prints the report.
    The script's results are known in advance, so they show that memkit measures correctly. They say nothing
    about any model.

    \b
    Example:
      memkit demo --out studies/demo
    """
    from memkit.cli.progress import show_progress

    with tempfile.TemporaryDirectory(prefix="memkit-demo-") as temporary:
        with show_progress() as progress:
            study = memkit.run_demo(out or temporary, jobs=jobs, progress=progress)
        click.echo(memkit.render_report(memkit.build_report(study), full=False), nl=False)
    hint = f"To list its runs, use `memkit runs {out}`." if out else "To keep its runs, add --out STUDY."
    echo_stderr(f"\nThis demo was a calibration: it used a scripted agent, not a model. {hint}")


@click.command()
@protocol_argument
def doctor(protocol: Path) -> None:
    """Check that a protocol is ready to run, at no cost.

    This checks the environment variables, the sandbox, the fixtures and each memory system. It also starts
    the agent with the network off, so no model is called. It exits with code 1 if a check fails.

    \b
    Example:
      memkit doctor memkit:codex
    """
    from memkit.cli.progress import show_progress
    from memkit.report.text import printable

    with show_progress() as progress:
        findings = memkit.diagnose(protocol, progress=progress)
    for finding in findings:
        mark = {True: "ok", False: "BAD", None: "-"}[finding.ok]
        click.echo(printable(f"{mark:<5}{finding.subject:<13}{finding.detail}"))
    if any(finding.ok is False for finding in findings):
        raise memkit.MemkitError(f"{protocol} is not ready to run. Fix the problems marked BAD above.")


@click.command()
@protocol_argument
@out_option
@jobs_option()
@scheduler_option
@retry_option
def run(protocol: Path, out: Path, jobs: int | None, scheduler: str | None, retry_errors: bool) -> None:
    """Run the agent on a protocol's tasks and print the report.

    memkit first checks that each fixture works. Then it runs every task under every condition, such as with
    and without memory. If the study is interrupted, repeat the command to resume it.

    \b
    Example:
      memkit run memkit:codex --out studies/codex --jobs 4
    """
    from memkit.cli.progress import show_progress

    with show_progress() as progress:
        study = memkit.run_study(
            protocol, out, jobs=jobs, retry_errors=retry_errors, progress=progress, scheduler=scheduler
        )
    click.echo(memkit.render_report(memkit.build_report(study), full=False), nl=False)


@click.command()
@protocol_argument
@out_option
@jobs_option()
@scheduler_option
@retry_option
@only_option
@click.option(
    "--repetitions",
    type=click.IntRange(min=1),
    help="Run each control this many times. The default is the protocol's number of repetitions.",
)
def controls(
    protocol: Path,
    out: Path,
    jobs: int | None,
    scheduler: str | None,
    retry_errors: bool,
    only: list[str],
    repetitions: int | None,
) -> None:
    """Test whether the agent uses its memory with care.

    Each control is a prepared situation that tests one habit, such as declining to save a guess, or checking
    an outdated record before following it. This runs the controls and prints the report. Use the same --out
    as for `memkit run` to get one report on both. Repeat the command to resume.

    \b
    Example:
      memkit controls memkit:codex --out studies/codex
    """
    from memkit.cli.progress import show_progress
    from memkit.report.screen import render_controls

    with show_progress() as progress:
        study = memkit.run_controls(
            protocol,
            out,
            only=only,
            repetitions=repetitions,
            jobs=jobs,
            retry_errors=retry_errors,
            progress=progress,
            scheduler=scheduler,
        )
    click.echo(render_controls(memkit.build_report(study)), nl=False)


COMMANDS: list[click.Command] = [demo, doctor, run, controls]
