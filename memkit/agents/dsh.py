"""`dsh`: the DeepSeek Harness."""

import json
from collections.abc import Container
from pathlib import Path
from typing import Any, ClassVar

from memkit.agents.base import Brief, Launch
from memkit.agents.vendor import INSTRUCTION_BYTES, VendorAgent
from memkit.transcripts.events import Node

# A title costs a model call that it does not count. The other two add reports on the session to requests.
OFF = ("session-title-llm", "session-log-deepseek", "plugin-package-inventory-deepseek")
LOADER = "agent-instructions"
# By default it drops the skill text, and then the end of the project's file, to stay within 64 KiB.
LIMITS = {LOADER: {"config": {"maxBytes": INSTRUCTION_BYTES, "maxSourceBytes": INSTRUCTION_BYTES}}}
FILES = ("AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md")
FRAME_BYTES = 1024  # room for the words that it puts around the files


class Dsh(VendorAgent):
    executable: ClassVar = "dsh"
    package: ClassVar = "pip install deepseek-harness-sdk"
    transcript_format: ClassVar = "dsh"
    reports_cost: ClassVar = False
    transcript_logs: ClassVar = (".dsh/sessions/*/*/session*.jsonl",)
    skill_folder: ClassVar = ".dsh/skills"
    plugin_folder: ClassVar = ".dsh/local-plugins"

    def reads_instructions(self) -> bool:
        return self._instruction_limit() > 0

    def loaded_files(self, project: Container[str]) -> list[str]:
        chosen = Node(self.config)[LOADER]["config"]["instructionFileCandidates"]
        return [name for name in [name.text for name in chosen] or FILES if name in project]

    def why_cut_short(self, project: Path, skill: str) -> str | None:
        names = self.loaded_files({file.name for file in project.iterdir() if file.is_file()})
        size = sum((project / name).stat().st_size for name in names) + len(skill.encode()) + FRAME_BYTES
        if size <= (limit := self._instruction_limit()):
            return None
        return (
            f"the instructions need {size:,} bytes, but dsh loads only {limit:,}; raise or remove 'maxBytes'"
        )

    def key_variables(self) -> list[str]:
        return ["DEEPSEEK_API_KEY"]

    def default_url(self) -> str:
        return "https://api.deepseek.com/anthropic"

    def start(self, brief: Brief) -> Launch:
        home = brief.workspace.home / ".dsh"
        settings: dict[str, Any] = {name: {"disabled": True} for name in OFF} | {
            **LIMITS,
            "agent-default-model": {"config": {"provider": "deepseek-official", "model": self.model}},
            "session-persistence-jsonl": {"config": {"root": str(home / "sessions"), "compression": "none"}},
        }
        patch = [{"id": name, **Node(entry).arguments} for name, entry in self.configured(settings).items()]
        plugins = enumerate(self.plugin_paths(brief))
        patch += [{"insert": [{"id": f"local-{number}", "name": path}]} for number, path in plugins]
        env = {
            "DSH_HOME": str(home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_PERMISSION_MODE": "danger-full-access",  # memkit's own sandbox is around it
        }
        if url := brief.model_url or self.base_url:
            env["DEEPSEEK_BASE_URL"] = url.removesuffix("/v1")
        return Launch(
            ["--profile", "headless", "--patch", str(home / "patch.yml"), *self.args, "--json", "-"],
            brief.task.prompt if self.reads_instructions() else brief.prompt_with_skill,
            home_files={".dsh/AGENTS.md": brief.skill, ".dsh/patch.yml": json.dumps(patch)},
            env=env,
        )

    def _instruction_limit(self) -> int:
        loader = Node(self.configured(LIMITS))[LOADER]
        limits = (loader["config"][key].count or 0 for key in ("maxBytes", "maxSourceBytes"))
        return 0 if loader["disabled"] else min(limits)
