"""The command that finds the tasks on which an agent leaves room for memory to help."""

from pathlib import Path
from typing import Any

import click

import memkit
from memkit.cli.options import (
    PATH,
    jobs_option,
    out_option,
    protocol_argument,
    retry_option,
    scheduler_option,
)


@click.command()
@protocol_argument
@out_option
@click.option(
    "--write",
    type=PATH,
    metavar="FILE",
    help=(
        "Write the new protocol to this file. By default it is NAME-screened.toml beside PROTOCOL, or in "
        "the current folder for a shipped protocol."
    ),
)
@click.option(
    "--repetitions",
    type=click.IntRange(1, 2),
    default=2,
    show_default=True,
    help="Run a task at most this many times. A task that its first run has chosen is not run again.",
)
@click.option(
    "--tool-calls",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    help="Also choose a task that the agent passed, if a run took at least this many tool calls.",
)
@jobs_option()
@scheduler_option
@retry_option
def screen(protocol: Path, out: Path, **options: Any) -> None:
    """Find the tasks that are hard for your agent.

    This runs only the baseline, once or twice a task. It then writes a protocol with the tasks on which a run
    failed or took many tool calls. Run that protocol as a new study: screening runs never count towards a
    verdict. If the screening is interrupted, repeat the command to resume it.

    \b
    Example:
      memkit fixture screen memkit:codex --out studies/screening
    """
    from memkit.cli.progress import show_progress

    with show_progress() as progress:
        screening = memkit.screen_fixtures(protocol, out, progress=progress, **options)
    click.echo(memkit.render_screening(screening), nl=False)
