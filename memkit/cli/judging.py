"""Commands that plan, assess, rescore and review a study."""

from pathlib import Path
from typing import Any

import click

import memkit
from memkit.cli.options import PATH, echo_stderr, format_option, protocol_argument


@click.command()
@protocol_argument
@click.option(
    "--pilot", type=PATH, metavar="STUDY", help="Estimate time and cost from the runs of this earlier study."
)
@click.option(
    "--effect",
    multiple=True,
    type=click.FloatRange(0, 1, min_open=True),
    metavar="GAIN",
    help=(
        "Show how many tasks you need to detect this gain in pass rate. Write 20 percentage points as 0.2. "
        "You can repeat the option."
    ),
)
@format_option("table", "json")
def plan(protocol: Path, pilot: Path | None, effect: tuple[float, ...], format: Any) -> None:
    """Preview a study before you run it.

    This shows the order of the runs and the smallest gain in pass rate that the study can detect. With
    --pilot it also estimates time and cost. No agent is started.

    \b
    Example:
      memkit plan memkit:codex --effect 0.2 --pilot studies/first
    """
    click.echo(memkit.render_plan(memkit.plan_study(protocol, pilot=pilot, effects=effect), format), nl=False)


@click.command()
@click.argument("subject", type=PATH, metavar="STUDY_OR_JSON")
@click.option(
    "--condition",
    metavar="NAME",
    help="Decide on this condition. The default is the primary one: the first after the baseline.",
)
@format_option("table", "json")
def assess(subject: Path, condition: str | None, format: Any) -> None:
    """Decide whether the evidence supports deploying memory.

    This applies the claim gate, a fixed set of rules, and explains its decision. It exits with code 0 if
    deployment is allowed and 1 if it is denied. If the study compares several memory systems, it also prints
    the decision on each of them.

    STUDY_OR_JSON is a study's folder, or a JSON report from memkit or another tool. A decision on a study is
    also saved in that study's folder.

    \b
    Example:
      memkit assess studies/demo
    """
    from memkit.cli.progress import show_progress

    with show_progress() as progress:
        decision = memkit.assess(subject, progress=progress, condition=condition)
    click.echo(memkit.render_assessment(decision, format), nl=False)
    click.get_current_context().exit(0 if decision.allows_deployment else 1)


@click.command()
@click.argument("study", type=PATH)
@click.option(
    "--recheck",
    is_flag=True,
    help=(
        "Also run the checks again on the files that each run left. Use this after you correct a fixture's "
        "check."
    ),
)
@click.option(
    "--protocol",
    type=PATH,
    metavar="FILE",
    help="Read the protocol from this file, if it has moved. This implies --recheck.",
)
def rescore(study: Path, recheck: bool, protocol: Path | None) -> None:
    """Score a study's runs again from their saved files.

    Use this after you upgrade memkit or correct a check. STUDY is the study's folder. No agent is started.
    memkit lists the results that changed, and keeps the earlier scores.

    \b
    Example:
      memkit rescore studies/demo --recheck
    """
    from memkit.report.rescored import render_rescored

    click.echo(render_rescored(memkit.rescore(study, recheck=recheck, protocol=protocol)), nl=False)


@click.command()
@click.argument("study", type=PATH)
@click.option("--reviewer", metavar="NAME", help="Record the answers as given by this person.")
@click.option(
    "--model", metavar="NAME", help="Record the answers as given by this model. memkit does not call it."
)
@click.option(
    "--export",
    type=PATH,
    metavar="FILE",
    help="Write the unanswered questions to this CSV, JSON or .xlsx file.",
)
@click.option(
    "--import",
    "answers",
    type=PATH,
    metavar="FILE",
    help="Read the answers from an exported file that has been filled in.",
)
@click.option(
    "--sheet", metavar="NAME", help="With --import, read this sheet of a workbook that has several."
)
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="Review or export at most this many runs."
)
def review(
    study: Path,
    reviewer: str | None,
    model: str | None,
    export: Path | None,
    answers: Path | None,
    sheet: str | None,
    limit: int | None,
) -> None:
    """Review runs without knowing which ones had memory.

    memkit shows the runs in shuffled order, hides their condition, and asks questions about each. STUDY is
    the study's folder. Each answer is saved at once, so you can stop and repeat the command to continue.

    \b
    Examples:
      memkit review studies/demo --reviewer ana
      memkit review studies/demo --export sheet.csv
      memkit review studies/demo --reviewer ana --import sheet.csv
    """
    from memkit.cli.terminal_review import review_in_terminal
    from memkit.report.text import one_line

    if (reviewer and model) or not (reviewer or model or export):
        raise click.UsageError(
            "Name the reviewer with either --reviewer (a person) or --model, but not both."
        )
    if export and answers:
        raise click.UsageError("Give --export or --import, not both.")
    if sheet and not answers:
        raise click.UsageError("--sheet chooses the sheet to import, so it needs --import.")
    session = memkit.Review(study, reviewer or model or "anyone", "model" if model else "person")
    if not session.items:
        echo_stderr(
            f"{study} has no graded runs to review. Imported runs cannot be reviewed, because they have no "
            "transcript or diff."
        )
    elif export:
        echo_stderr(
            f"Questions written to {export}: {memkit.export_review(session, export, limit)}. "
            "Fill in the 'answer' column, then read the file back with --import."
        )
    elif answers:
        saved = memkit.import_review(session, answers, sheet=sheet)
        click.echo(f"New answers saved for {one_line(session.reviewer)}: {saved}.")
    else:
        review_in_terminal(session, limit)


COMMANDS: list[click.Command] = [plan, assess, rescore, review]
