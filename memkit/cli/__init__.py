"""The `memkit` command. Each subcommand parses its arguments and calls the Python API."""

from typing import Any

import click

import memkit
from memkit.cli import by_hand, fixtures, judging, results, screening, sessions

fixtures.fixture.add_command(screening.screen)


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except memkit.MemkitError as error:
            from memkit.report.text import printable

            raise click.ClickException(printable(str(error))) from None
        except BrokenPipeError:
            raise  # click handles a closed pipe by exiting without a message
        except OSError as error:
            raise click.ClickException(
                f"Cannot read or write {error.filename or 'a file'}: {error.strerror or error}. "
                "Check the path, its permissions and the free disk space."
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
    """Find out whether a coding agent's memory helps, does nothing, or misleads.

    memkit gives an agent the same tasks with and without memory, and compares how often it solves them.
    A fixture is a folder with one task. A protocol is a TOML file that says which fixtures and which agent
    to run. A study is the folder that holds the results.

    \b
    To get started:
      memkit demo          See a sample report. It needs no model or API key.
      memkit init DIR      Create an example to adapt to your own agent.
      memkit COMMAND -h    Read the help for one command.
    """
