"""Commands that judge a design or a study."""

from pathlib import Path
from typing import Any

import click

import memkit
from memkit.cli.options import PATH, echo_stderr, format_option


@click.command()
@click.argument("protocol", type=PATH)
@click.option("--pilot", type=PATH, metavar="STUDY", help="An earlier study, for time and cost.")
@click.option(
    "--effect",
    multiple=True,
    type=click.FloatRange(0, 1, min_open=True),
    help="A gain in pass rate, such as 0.2, for which to give the tasks needed.",
)
@format_option("table", "json")
def plan(protocol: Path, pilot: Path | None, effect: tuple[float, ...], format: Any) -> None:
    """Show the run order, what the design can detect, and what it will cost."""
    click.echo(memkit.render_plan(memkit.plan_study(protocol, pilot=pilot, effects=effect), format), nl=False)


@click.command()
@click.argument("subject", type=PATH, metavar="STUDY_OR_JSON")
@format_option("table", "json")
def assess(subject: Path, format: Any) -> None:
    """Apply the claim gate. Exits 1 if it denies deployment."""
    from memkit.cli.progress import show_progress

    with show_progress() as progress:
        decision = memkit.assess(subject, progress=progress)
    click.echo(memkit.render_assessment(decision, format), nl=False)
    click.get_current_context().exit(0 if decision.allows_deployment else 1)


@click.command()
@click.argument("study", type=PATH)
@click.option("--recheck", is_flag=True, help="Also run the fixtures' corrected checks on the kept work.")
@click.option("--protocol", type=PATH, help="Where the protocol is now. Implies --recheck.")
def rescore(study: Path, recheck: bool, protocol: Path | None) -> None:
    """Score every run again from its folder, with no agent."""
    from memkit.report.rescored import render_rescored

    click.echo(render_rescored(memkit.rescore(study, recheck=recheck, protocol=protocol)), nl=False)


@click.command()
@click.argument("study", type=PATH)
@click.option("--reviewer", metavar="NAME", help="The person who judges.")
@click.option("--model", metavar="NAME", help="The model that judges, in place of a person.")
@click.option("--export", type=PATH, metavar="FILE", help="Write the open questions as CSV or JSON.")
@click.option("--import", "answers", type=PATH, metavar="FILE", help="Store the answers in such a sheet.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="At most this many runs.")
def review(
    study: Path,
    reviewer: str | None,
    model: str | None,
    export: Path | None,
    answers: Path | None,
    limit: int | None,
) -> None:
    """Judge runs in shuffled order, without seeing their condition. Repeat the command to go on."""
    from memkit.cli.terminal_review import review_in_terminal

    if (reviewer and model) or not (reviewer or model or export):
        raise click.UsageError("Say who judges, with one of --reviewer and --model.")
    if export and answers:
        raise click.UsageError("Give --export or --import, not both.")
    session = memkit.Review(study, reviewer or model or "anyone", "model" if model else "person")
    if not session.items:
        echo_stderr(f"{study} has no graded run with evidence to review; imported runs have none.")
    elif export:
        echo_stderr(
            f"Questions written to {export}: {memkit.export_review(session, export, limit)}. "
            "Fill in 'answer'."
        )
    elif answers:
        click.echo(f"New labels by {session.reviewer}: {memkit.import_review(session, answers)}.")
    else:
        review_in_terminal(session, limit)


COMMANDS: list[click.Command] = [plan, assess, rescore, review]
