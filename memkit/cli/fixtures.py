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
@click.option("--strict", is_flag=True, help="Fail on a warning too.")
@click.option(
    "--repeat", type=click.IntRange(min=1), default=3, show_default=True, help="Runs of each check."
)
def check(fixtures: tuple[Path, ...], out: Path, strict: bool, repeat: int) -> None:
    """Prove that each fixture's checks fail and pass where they should."""
    # A shell's * also matches the README beside the fixtures.
    folders = [path for path in fixtures if not path.is_file()] or list(fixtures)
    for folder in folders:
        memkit.load_fixture(folder)
    failed, warned = [], []
    for folder in folders:
        proof = memkit.check_fixture(folder, evidence=out, repeat=repeat)
        click.echo(memkit.render_proof(proof), nl=False)
        failed += [] if proof.ok else [proof.task]
        warned += [proof.task] if proof.warnings and strict else []
    tell(f"The evidence is in {out}.")
    if failed:
        raise memkit.MemkitError(f"The proof failed for {', '.join(failed)}; mend the steps marked BAD.")
    if warned:
        raise memkit.MemkitError(f"{', '.join(warned)}: --strict allows no warning; mend each.")


COMMANDS: list[click.Command] = [fixture]
