"""Commands that show the results of runs."""

from pathlib import Path
from typing import Any

import click

import memkit
from memkit.cli.options import PATH, echo_stderr, format_option


@click.command()
@click.argument("study", type=PATH)
@format_option("table", "csv", "json")
def runs(study: Path, format: Any) -> None:
    """List the runs of a study.

    STUDY is the study's folder. Every attempt is listed in the order it started, including those that were
    not graded. The csv and json formats have more columns than the table.

    \b
    Example:
      memkit runs studies/demo --format csv
    """
    click.echo(memkit.render_runs(study, format), nl=False)


@click.command()
@click.argument("study", type=PATH)
@click.argument("run_id")
def show(study: Path, run_id: str) -> None:
    """Show one run in detail.

    This prints the run's result, prompt, memory calls, tool calls, diff and check output. STUDY is the
    study's folder. RUN_ID is an id from `memkit runs`; its first few characters are enough.

    \b
    Example:
      memkit show studies/demo r3fa
    """
    click.echo(memkit.render_run(study, run_id), nl=False)


@click.command()
@click.argument("studies", nargs=-1, required=True, type=PATH, metavar="STUDY...")
@format_option("table", "markdown", "csv", "json", "html", "latex")
@click.option(
    "--full", is_flag=True, help="Print every table. By default the table format fits on one screen."
)
@click.option(
    "--output", type=PATH, metavar="FILE", help="Write the report to this file instead of standard output."
)
def report(studies: tuple[Path, ...], format: Any, full: bool, output: Path | None) -> None:
    """Print the report of a study.

    STUDY is the study's folder; the study may still be running. If you name several studies, the report
    shows them side by side. The csv and latex formats hold only the per-task table.

    \b
    Example:
      memkit report studies/demo --format html --output report.html
    """
    reports = [memkit.build_report(study) for study in studies]
    text = memkit.render_report(
        reports if len(reports) > 1 else reports[0], format, folder=output and output.parent, full=full
    )
    if not output:
        click.echo(text, nl=False)
    elif any(memkit.open_study(study).owns(output) for study in studies):
        raise memkit.MemkitError(
            f"Cannot write the report to {output}, because that path is part of the study's own data. Give "
            "--output another path."
        )
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8")


@click.command()
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
@click.option(
    "--agent",
    metavar="KIND",
    help=(
        "Read the files in this agent's format, such as codex, or as atif. By default memkit detects the "
        "format."
    ),
)
@format_option("table", "json")
def transcript(files: tuple[Path, ...], agent: str | None, format: Any) -> None:
    """Read tokens, cost and tool calls from an agent's log.

    FILE is the saved output or the log of one agent session. If you have both, give both.

    \b
    Example:
      memkit transcript session.jsonl --format json
    """
    from memkit.report.transcript import warnings_of

    found = memkit.read_transcript(files, agent)
    click.echo(memkit.render_transcript(found, format), nl=False)
    for warning in warnings_of(found):
        echo_stderr(f"Warning: {files[0]}: {warning}.")


COMMANDS: list[click.Command] = [runs, show, report, transcript]
