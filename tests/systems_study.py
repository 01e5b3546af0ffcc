"""A made-up study of several memory systems, as rows to import."""

import json
import random
from pathlib import Path

import memkit

# The gain in pass rate, and the ratio of tokens.
SYSTEMS = {"alpha": (0, 1), "beta": (0.45, 2), "gamma": (0.35, 0.6), "delta": (0.3, 1), "epsilon": (0, 1)}


def systems_rows(systems=SYSTEMS, tasks=40, stale=(), repetitions=5):
    """`stale` names the systems whose stale records harm."""
    draw, rows = random.Random(0), []
    conditions = {"no-memory": (0, 1), **systems}
    if stale:
        conditions |= {f"{name}-stale": (-0.3 * (name in stale), 1) for name in systems}
    for number in range(tasks):
        rate, size = draw.uniform(0.3, 0.5), draw.uniform(20_000, 90_000)
        for name, (gain, ratio) in conditions.items():
            for _ in range(repetitions):
                tokens = round(size * ratio * draw.lognormvariate(0, 0.1))
                rows.append(
                    {"task": f"invoice-rounding-in-ledger-{number}", "condition": name, "split": "holdout"}
                    | {"passed": draw.random() < rate + gain, "tokens": tokens, "cost_usd": tokens * 4e-6}
                )
    return rows


def systems_study(out="study", **options):
    Path("rows.json").write_text(json.dumps(systems_rows(**options)))
    primary = next(iter(options.get("systems", SYSTEMS)))
    return memkit.import_runs("rows.json", out, primary=primary).study
