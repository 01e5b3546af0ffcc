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
    retry_option,
    scheduler_option,
)


@click.command()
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
    echo_stderr(f"\nThat was a calibration with a scripted agent; {hint}.")


@click.command()
@click.argument("protocol", type=PATH)
def doctor(protocol: Path) -> None:
    """Try the agent, the helper and the variables, without spending anything."""
    from memkit.report.text import printable

    findings = memkit.diagnose(protocol)
    for finding in findings:
        mark = {True: "ok", False: "BAD", None: "-"}[finding.ok]
        click.echo(printable(f"{mark:<5}{finding.subject:<13}{finding.detail}"))
    if any(finding.ok is False for finding in findings):
        raise memkit.MemkitError(f"{protocol} is not ready to run; mend the lines marked BAD.")


@click.command()
@click.argument("protocol", type=PATH)
@out_option
@jobs_option()
@scheduler_option
@retry_option
def run(protocol: Path, out: Path, jobs: int | None, scheduler: str | None, retry_errors: bool) -> None:
    """Run a protocol's tasks and print the table. The same command resumes."""
    from memkit.cli.progress import show_progress

    with show_progress() as progress:
        study = memkit.run_study(
            protocol, out, jobs=jobs, retry_errors=retry_errors, progress=progress, scheduler=scheduler
        )
    click.echo(memkit.render_report(memkit.build_report(study)), nl=False)


@click.command()
@click.argument("protocol", type=PATH)
@out_option
@jobs_option()
@scheduler_option
@retry_option
@only_option
@click.option("--repetitions", type=click.IntRange(min=1), help="In place of the protocol's.")
def controls(
    protocol: Path,
    out: Path,
    jobs: int | None,
    scheduler: str | None,
    retry_errors: bool,
    only: list[str],
    repetitions: int | None,
) -> None:
    """Test whether the agent declines junk and doubts what it recalls."""
    from memkit.cli.progress import show_progress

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
    click.echo(memkit.render_report(memkit.build_report(study)), nl=False)


COMMANDS: list[click.Command] = [demo, doctor, run, controls]
