"""Commands that work on fixtures."""

from pathlib import Path

import click

import memkit
from memkit.cli.options import PATH, tell


@click.group()
def fixture() -> None:
    """Work with fixtures."""


@fixture.command()
@click.argument("fixtures", nargs=-1, required=True, type=PATH, metavar="FIXTURE...")
@click.option(
    "--out", type=PATH, default=".memkit/proofs", show_default=True, help="Where to keep the evidence."
)
def check(fixtures: tuple[Path, ...], out: Path) -> None:
    """Prove that each fixture's checks fail and pass where they should."""
    # A shell's * also matches the README beside the fixtures.
    folders = [path for path in fixtures if not path.is_file()] or list(fixtures)
    for folder in folders:
        memkit.load_fixture(folder)
    failed = []
    for folder in folders:
        proof = memkit.check_fixture(folder, evidence=out)
        click.echo(memkit.render_proof(proof), nl=False)
        failed += [] if proof.ok else [proof.task]
    tell(f"The evidence is in {out}.")
    if failed:
        raise memkit.MemkitError(f"The proof failed for {', '.join(failed)}; mend the steps marked BAD.")


COMMANDS: list[click.Command] = [fixture]
