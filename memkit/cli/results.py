"""Commands that read what sessions left."""

from pathlib import Path
from typing import Any

import click

import memkit
from memkit.cli.options import PATH, echo_stderr, format_option


@click.command()
@click.argument("study", type=PATH)
@format_option("table", "csv", "json")
def runs(study: Path, format: Any) -> None:
    """List every attempt, in the order they started."""
    click.echo(memkit.render_runs(study, format), nl=False)


@click.command()
@click.argument("study", type=PATH)
@click.argument("run_id")
def show(study: Path, run_id: str) -> None:
    """Show one run with its evidence. The start of its id is enough."""
    click.echo(memkit.render_run(study, run_id), nl=False)


@click.command()
@click.argument("studies", nargs=-1, required=True, type=PATH, metavar="STUDY...")
@format_option("table", "markdown", "csv", "json", "html")
@click.option("--output", type=PATH, metavar="FILE", help="Write to this file and not to standard output.")
def report(studies: tuple[Path, ...], format: Any, output: Path | None) -> None:
    """Print the results. Several studies are set side by side."""
    reports = [memkit.build_report(study) for study in studies]
    text = memkit.render_report(
        reports if len(reports) > 1 else reports[0], format, folder=output and output.parent
    )
    if not output:
        click.echo(text, nl=False)
    elif any(memkit.open_study(study).owns(output) for study in studies):
        raise memkit.MemkitError(f"{output} is part of the study's evidence; give --output another name.")
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8")


@click.command()
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
@click.option("--agent", metavar="KIND", help="Whose format it is, or atif. By default it is recognised.")
@format_option("table", "json")
def transcript(files: tuple[Path, ...], agent: str | None, format: Any) -> None:
    """Read one session's tokens, cost and tool calls from its output, its log, or both."""
    from memkit.report.transcript import warnings_of

    found = memkit.read_transcript(files, agent)
    click.echo(memkit.render_transcript(found, format), nl=False)
    for warning in warnings_of(found):
        echo_stderr(f"Warning: {files[0]}: {warning}.")


COMMANDS: list[click.Command] = [runs, show, report, transcript]
