"""Copies one of agents/programs into a session and starts it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from memkit import tree
from memkit.agents.base import Brief, Launch
from memkit.sandbox.archive import archive

# A crash of memkit's own program is not the model's failure.
START = """import sys, traceback
from programs.trajectory import EXIT_INFRASTRUCTURE
try:
    from programs.{entry} import main
    main()
except Exception:
    traceback.print_exc()
    sys.exit(EXIT_INFRASTRUCTURE)
"""


@dataclass(frozen=True)
class Program:
    modules: tuple[str, ...]  # the first has main(), which reads the settings file named by its argument

    @cached_property
    def sources(self) -> dict[str, bytes]:
        folder = Path(__file__).with_name("programs")
        return {f"{name}.py": (folder / f"{name}.py").read_bytes() for name in (*self.modules, "trajectory")}

    @property
    def version(self) -> str:
        return f"sha256:{tree.sha256(b''.join(self.sources.values()))[:12]}"

    def launch(self, brief: Brief, settings: Mapping[str, Any]) -> Launch:
        program, settings_file = brief.workspace.kit / "agent.pyz", brief.workspace.kit / "settings.json"
        modules = {
            f"programs/{name}": source for name, source in {"__init__.py": b"", **self.sources}.items()
        }
        return Launch(
            command=[brief.python, "-I", "-S", "-B", str(program), str(settings_file)],
            prompt=brief.task.prompt,
            files={
                program.name: archive(
                    {**modules, "__main__.py": START.format(entry=self.modules[0]).encode()}
                ),
                settings_file.name: json.dumps({**settings, "version": self.version}).encode(),
            },
        )
