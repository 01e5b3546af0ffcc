"""Options, help text and output functions that several commands share."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., None])
PATH = click.Path(path_type=Path, readable=False)

PROTOCOL_HELP = (
    "PROTOCOL is the TOML file that describes the study. You can also give memkit:NAME for a protocol that "
    "ships with memkit, such as memkit:codex, or STUDY/protocol.toml to resume a study from its own frozen "
    "copy."
)

out_option = click.option(
    "--out",
    type=PATH,
    required=True,
    metavar="STUDY",
    help="Store the runs in this folder. It can be a new folder or an existing study.",
)
retry_option = click.option(
    "--retry-errors",
    is_flag=True,
    help=(
        "Retry the runs that ended in an infrastructure error (status infra-error). Each retry is stored "
        "as a new attempt."
    ),
)
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run the sessions on the Dask cluster whose scheduler is at this address.",
)
only_option = click.option(
    "--only",
    multiple=True,
    metavar="CONTROL",
    callback=lambda _context, _option, entries: split_names(entries),
    help="Use only this control. Repeat the option to name several.",
)


def protocol_argument(command: Command) -> Command:
    """Adds the PROTOCOL argument, and explains it in the help, just before the example."""
    description, separator, example = inspect.cleandoc(command.__doc__ or "").partition("\n\n\b")
    command.__doc__ = f"{description}\n\n{PROTOCOL_HELP}{separator}{example}"
    return click.argument("protocol", type=PATH)(command)


def split_names(entries: Iterable[str]) -> list[str]:
    return [name for entry in entries for name in entry.split(",")]


def format_option(*formats: str) -> Callable[[Command], Command]:
    return click.option(
        "--format",
        type=click.Choice(formats, case_sensitive=False),
        default="table",
        show_default=True,
        help="Choose the output format.",
    )


def jobs_option(default: int | None = None) -> Callable[[Command], Command]:
    help = "Run this many agent sessions at the same time."
    if not default:
        help += " The default is 1, or one for each thread of the cluster with --scheduler."
    return click.option(
        "--jobs", "-j", type=click.IntRange(min=1), default=default, show_default=True, help=help
    )


def echo_stderr(message: str) -> None:
    """Prints a message on standard error, so that standard output holds only results."""
    from memkit.report.text import printable

    click.echo(printable(message), err=True)
