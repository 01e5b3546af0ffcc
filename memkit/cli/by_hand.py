"""Commands for runs that memkit does not start."""

from pathlib import Path
from typing import Any

import click

import memkit
from memkit.cli.options import (
    PATH,
    echo_stderr,
    format_option,
    only_option,
    out_option,
    protocol_argument,
    retry_option,
)

COUNT = click.IntRange(min=0)
AMOUNT = click.FloatRange(min=0)
STATUSES = ("completed", "timeout", "agent-error", "infra-error", "interrupted")


@click.command()
@protocol_argument
@out_option
@click.option(
    "--controls", is_flag=True, help="Prepare the next control, even if there are tasks left to run."
)
@only_option
@click.option(
    "--another", is_flag=True, help="Prepare the next run even though an earlier one is unfinished."
)
@retry_option
@click.option(
    "--workspaces",
    type=PATH,
    metavar="FOLDER",
    help="Create the workspace under this folder. The default is ~/.local/state/workspaces.",
)
@format_option("table", "json")
def prepare(protocol: Path, out: Path, format: Any, **options: Any) -> None:
    """Prepare a run for an agent that you start yourself.

    Use this for an agent that memkit cannot launch, such as one in an editor. memkit creates a workspace for
    the next planned run and prints the prompt to give the agent. When the agent stops, run `memkit finish`.

    \b
    Example:
      memkit prepare memkit:manual --out studies/manual
    """
    from memkit.cli.progress import show_progress
    from memkit.report.by_hand import render_prepared

    with show_progress() as progress:
        prepared = memkit.prepare_run(protocol, out, progress=progress, **options)
    click.echo(render_prepared(prepared, out, format), nl=False)
    if not prepared:
        echo_stderr(f"No planned run is left. To see the results, run `memkit report {out}`.")


@click.command()
@click.argument("study", type=PATH)
@click.argument("run_ids", nargs=-1, required=True, metavar="RUN_ID...")
@click.option(
    "--transcript",
    multiple=True,
    type=PATH,
    metavar="FILE",
    help="Read tokens, cost and tool calls from this output or log of the agent. You can repeat the option.",
)
@click.option(
    "--agent",
    metavar="KIND",
    help="Read the transcript in this agent's format. By default memkit detects the format.",
)
@click.option("--session-id", metavar="ID", help="Record the id that the agent gave this session.")
@click.option(
    "--elapsed-s", "--elapsed", type=AMOUNT, metavar="SECONDS", help="Record how long the agent worked."
)
@click.option(
    "--tokens",
    "unsplit_tokens",
    type=COUNT,
    metavar="N",
    help="Record the total number of tokens, if you do not have the five separate counts below.",
)
@click.option(
    "--input-tokens", type=COUNT, metavar="N", help="Record the input tokens, not counting cached ones."
)
@click.option(
    "--cache-read-tokens", type=COUNT, metavar="N", help="Record the tokens read from the prompt cache."
)
@click.option(
    "--cache-write-tokens", type=COUNT, metavar="N", help="Record the tokens written to the prompt cache."
)
@click.option(
    "--output-tokens",
    type=COUNT,
    metavar="N",
    help="Record the output tokens, not counting those in --reasoning-tokens.",
)
@click.option("--reasoning-tokens", type=COUNT, metavar="N", help="Record the reasoning tokens.")
@click.option("--cost-usd", "--cost", type=AMOUNT, metavar="USD", help="Record the cost in US dollars.")
@click.option(
    "--interventions", type=COUNT, metavar="N", help="Record how often you stepped in after the first prompt."
)
@click.option(
    "--note",
    "intervention_notes",
    multiple=True,
    help="Describe one time that you stepped in. Repeat the option for each.",
)
@click.option(
    "--questions",
    "questions_asked",
    type=COUNT,
    metavar="N",
    help="Record how many questions the agent asked you.",
)
@click.option(
    "--plan-approved-s",
    type=AMOUNT,
    metavar="SECONDS",
    help="Record how long it took until you approved the agent's plan.",
)
@click.option(
    "--corrections",
    type=COUNT,
    metavar="N",
    help="Record how often you had to correct the agent's work afterwards.",
)
@click.option("--model", metavar="NAME", help="Record which model the agent used.")
@click.option("--agent-version", metavar="VERSION", help="Record the agent's version.")
@click.option(
    "--status",
    type=click.Choice(STATUSES, case_sensitive=False),
    help="Record how the session ended. Use interrupted to abandon the run, so that it is prepared again.",
)
@click.option(
    "--protocol", type=PATH, metavar="FILE", help="Read the protocol from this file, if it has moved."
)
def finish(study: Path, run_ids: tuple[str, ...], **options: Any) -> None:
    """Check and score a run that you did by hand.

    Run this when the agent has stopped. STUDY is the study's folder, and RUN_ID is the id that
    `memkit prepare` printed. memkit collects the agent's changes, runs the hidden check and removes the
    workspace. A value that you type overrides the one in the transcript.

    \b
    Example:
      memkit finish studies/manual r3fa85c01d2 --transcript session.jsonl
    """
    from memkit.cli.progress import show_progress
    from memkit.report.by_hand import render_finished

    given = {name: value for name, value in options.items() if value not in (None, ())}
    if len(run_ids) > 1 and given.keys() - {"model", "agent_version", "status", "protocol"}:
        raise click.UsageError(
            "You named several runs, but a transcript or a measurement describes only one. Finish the runs "
            "one at a time."
        )
    for run_id in run_ids:
        memkit.open_study(study).run(run_id)
    for run_id in run_ids:
        with show_progress() as progress:
            finished = memkit.finish_run(study, run_id, progress=progress, **given)
        click.echo(render_finished(finished), nl=False)


@click.command("import")
@click.argument("file", type=PATH)
@out_option
@click.option(
    "--baseline",
    metavar="CONDITION",
    help="Compare the other conditions with this one. The default is no-memory.",
)
@click.option(
    "--primary",
    metavar="CONDITION",
    help="Base the main result on this condition. The default is with-memory.",
)
@click.option("--sheet", metavar="NAME", help="Read this sheet, if several sheets of a workbook hold runs.")
def import_(file: Path, out: Path, baseline: str | None, primary: str | None, sheet: str | None) -> None:
    """Add runs that were made outside memkit to a study.

    FILE is a CSV, TSV, JSON or JSON Lines file, or an Excel workbook, with one row for each run. It needs the
    columns task, condition and passed. You can import a file again after adding rows; no run is added twice.

    \b
    Example:
      memkit import runs.csv --out studies/imported
    """
    result = memkit.import_runs(file, out, baseline=baseline, primary=primary, sheet=sheet)
    if result.ignored_columns:
        echo_stderr(
            f"Warning: {file} has columns that memkit does not know: {', '.join(result.ignored_columns)}. "
            "They were not imported, but the study's copy of the file still has them."
        )
    for warning in result.warnings:
        echo_stderr(f"Warning: {warning}")
    filled = f", {result.filled_in} updated with missing values" if result.filled_in else ""
    click.echo(f"Imported runs: {result.added} added{filled}, {result.known} already in the study.")


COMMANDS: list[click.Command] = [prepare, finish, import_]
