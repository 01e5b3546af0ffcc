"""Formats a fixture's proof as text."""

import textwrap

from memkit.models.proof import Proof
from memkit.report.text import printable


def render_proof(proof: Proof) -> str:
    verdict = "proved" if proof.ok else "FAILED"
    lines = [f"{proof.task}: {verdict} (revision {proof.revision[:10]}, sandbox {proof.sandbox})"]
    lines += [f"  {'ok ' if step.ok else 'BAD'}  {step.name:<23}{step.observed}" for step in proof.steps]
    lines += [f"  warning: {warning}" for warning in proof.warnings]
    if not proof.ok:
        lines.append(textwrap.indent(proof.explain_failure(), "  "))
    return printable("\n".join(lines)) + "\n"
