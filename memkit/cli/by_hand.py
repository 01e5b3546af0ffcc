"""Commands for runs that memkit does not start."""

from pathlib import Path
from typing import Any

import click

import memkit
from memkit.cli.options import PATH, echo_stderr, format_option, only_option, out_option, retry_option

COUNT = click.IntRange(min=0)
AMOUNT = click.FloatRange(min=0)
STATUSES = ("completed", "timeout", "agent-error", "infra-error", "interrupted")


@click.command()
@click.argument("protocol", type=PATH)
@out_option
@click.option("--controls", is_flag=True, help="Take the next control, even if tasks are left.")
@only_option
@click.option("--another", is_flag=True, help="Lay out the next run although one is unfinished.")
@retry_option
@click.option("--workspaces", type=PATH, metavar="FOLDER", help="Default: ~/.local/state/workspaces.")
@format_option("table", "json")
def prepare(protocol: Path, out: Path, format: Any, **options: Any) -> None:
    """Lay out the next planned run, for an agent that you start yourself."""
    from memkit.cli.progress import show_progress
    from memkit.report.by_hand import render_prepared

    with show_progress() as progress:
        prepared = memkit.prepare_run(protocol, out, progress=progress, **options)
    click.echo(render_prepared(prepared, out, format), nl=False)
    if not prepared:
        echo_stderr(f"No planned run is left; `memkit report {out}` gives the table.")


@click.command()
@click.argument("study", type=PATH)
@click.argument("run_ids", nargs=-1, required=True, metavar="RUN_ID...")
@click.option("--transcript", multiple=True, type=PATH, metavar="FILE", help="The agent's output or log.")
@click.option("--agent", metavar="KIND", help="The transcript's format. By default it is recognised.")
@click.option("--session-id", help="The agent's id for this session.")
@click.option("--elapsed-s", "--elapsed", type=AMOUNT, metavar="SECONDS", help="The agent's own time.")
@click.option("--tokens", "unsplit_tokens", type=COUNT, metavar="N", help="The total, if you lack its parts.")
@click.option("--input-tokens", type=COUNT, metavar="N", help="Uncached ones only.")
@click.option("--cache-read-tokens", type=COUNT, metavar="N")
@click.option("--cache-write-tokens", type=COUNT, metavar="N")
@click.option("--output-tokens", type=COUNT, metavar="N", help="Less those in --reasoning-tokens.")
@click.option("--reasoning-tokens", type=COUNT, metavar="N")
@click.option("--cost-usd", "--cost", type=AMOUNT, metavar="USD")
@click.option("--interventions", type=COUNT, metavar="N", help="How often you stepped in after the prompt.")
@click.option("--note", "intervention_notes", multiple=True, help="What you did; one for each intervention.")
@click.option("--questions", "questions_asked", type=COUNT, metavar="N", help="How many the agent asked.")
@click.option(
    "--plan-approved-s", type=AMOUNT, metavar="SECONDS", help="The time until you approved its plan."
)
@click.option(
    "--corrections", type=COUNT, metavar="N", help="How often you had to correct its work afterwards."
)
@click.option("--model")
@click.option("--agent-version")
@click.option(
    "--status", type=click.Choice(STATUSES, case_sensitive=False), help="interrupted gives the run up."
)
@click.option("--protocol", type=PATH, help="Where the protocol is now, if it has moved.")
def finish(study: Path, run_ids: tuple[str, ...], **options: Any) -> None:
    """Take the work of a prepared run, check it and score it."""
    from memkit.cli.progress import show_progress
    from memkit.report.by_hand import render_finished

    given = {name: value for name, value in options.items() if value not in (None, ())}
    if len(run_ids) > 1 and given.keys() - {"model", "agent_version", "status", "protocol"}:
        raise click.UsageError("A transcript or a figure belongs to one run; finish the runs one at a time.")
    for run_id in run_ids:
        memkit.open_study(study).run(run_id)
    for run_id in run_ids:
        with show_progress() as progress:
            finished = memkit.finish_run(study, run_id, progress=progress, **given)
        click.echo(render_finished(finished), nl=False)


@click.command("import")
@click.argument("file", type=PATH)
@out_option
@click.option("--baseline", metavar="CONDITION", help="Default: no-memory.")
@click.option("--primary", metavar="CONDITION", help="The one that is compared first. Default: with-memory.")
def import_(file: Path, out: Path, baseline: str | None, primary: str | None) -> None:
    """Add runs made elsewhere, from CSV, TSV, JSON or JSON Lines."""
    result = memkit.import_runs(file, out, baseline=baseline, primary=primary)
    if result.ignored_columns:
        echo_stderr(
            "Warning: these columns are no keys of a run, and are only in the study's copy of the file: "
            f"{', '.join(result.ignored_columns)}."
        )
    filled = f", {result.filled_in} filled in" if result.filled_in else ""
    click.echo(f"Imported runs: {result.added} added{filled}, {result.known} already there.")


COMMANDS: list[click.Command] = [prepare, finish, import_]
