"""The options and the manner of output that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., None])
PATH = click.Path(path_type=Path, readable=False)

out_option = click.option(
    "--out", type=PATH, required=True, metavar="STUDY", help="A new folder, or a study to add to."
)
retry_option = click.option(
    "--retry-errors", is_flag=True, help="Try runs that ended in infra-error again, as new attempts."
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run the sessions on this Dask cluster."
)
only_option = click.option(
    "--only",
    multiple=True,
    metavar="CONTROL",
    callback=lambda _context, _option, entries: split_names(entries),
    help="This control alone; may be repeated.",
)


def split_names(entries: Iterable[str]) -> list[str]:
    return [name for entry in entries for name in entry.split(",")]


def format_option(*formats: str) -> Callable[[Command], Command]:
    return click.option(
        "--format", type=click.Choice(formats, case_sensitive=False), default="table", show_default=True
    )


def jobs_option(default: int | None = None) -> Callable[[Command], Command]:
    help = "Sessions at a time." + ("" if default else "  [default: 1, or every thread of the cluster]")
    return click.option(
        "--jobs", "-j", type=click.IntRange(min=1), default=default, show_default=True, help=help
    )


def echo_stderr(message: str) -> None:
    """Says something that is not a result."""
    from memkit.report.text import printable

    click.echo(printable(message), err=True)
