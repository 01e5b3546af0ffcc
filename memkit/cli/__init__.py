"""The `memkit` command. Each subcommand is a thin call of the Python API."""

from typing import Any

import click

import memkit
from memkit.cli import by_hand, fixtures, judging, results, sessions


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except memkit.MemkitError as error:
            from memkit.report.text import printable

            raise click.ClickException(printable(str(error))) from None
        except BrokenPipeError:
            raise  # click ends quietly on it
        except OSError as error:
            raise click.ClickException(
                f"{error.filename or 'A file'} cannot be used ({error.strerror or error}); "
                "see to its path, its permissions and the room on the disk."
            ) from None


@click.group(
    cls=Commands,
    commands=[
        *fixtures.COMMANDS,
        *sessions.COMMANDS,
        *by_hand.COMMANDS,
        *results.COMMANDS,
        *judging.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(memkit.__version__)
def main() -> None:
    """Find out whether a coding agent's memory helps, does nothing, or misleads."""
