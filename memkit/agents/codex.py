"""`codex`: OpenAI's Codex CLI."""

import re
from collections.abc import Container
from pathlib import Path
from typing import Any, ClassVar

import tomli_w

from memkit.agents.base import Brief, Launch
from memkit.agents.vendor import INSTRUCTION_BYTES, VendorAgent, versioned
from memkit.memory.base import NativeMemory
from memkit.transcripts.events import Node

LIMIT = "project_doc_max_bytes"
SETTINGS: dict[str, Any] = {
    "approval_policy": "never",
    "sandbox_mode": "danger-full-access",  # memkit's own sandbox is around it
    "check_for_update_on_startup": False,
    LIMIT: INSTRUCTION_BYTES,  # by default it drops all after 32 KiB
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "features": {"plugins": False, "apps": False, "memories": False},
}


class Codex(VendorAgent):
    executable: ClassVar = "codex"
    package: ClassVar = "npm install -g @openai/codex"
    transcript_format: ClassVar = "codex"
    reports_cost: ClassVar = False
    transcript_logs: ClassVar = (".codex/sessions/*/*/*/rollout-*.jsonl",)
    skill_folder: ClassVar = ".agents/skills"

    def reads_instructions(self) -> bool:
        return self._instruction_limit() > 0

    def loaded_files(self, project: Container[str]) -> list[str]:
        fallbacks = (name.text for name in Node(self.config)["project_doc_fallback_filenames"])
        return [name for name in ("AGENTS.override.md", "AGENTS.md", *fallbacks) if name in project][:1]

    def why_cut_short(self, project: Path, skill: str) -> str | None:
        (name,) = self.loaded_files({file.name for file in project.iterdir()})
        size, limit = (project / name).stat().st_size, self._instruction_limit()
        if size <= limit:
            return None
        return f"{name} has {size:,} bytes, but codex loads only {limit:,}; raise or remove '{LIMIT}'"

    def key_variables(self) -> list[str]:
        return ["CODEX_API_KEY", "OPENAI_API_KEY"]

    def default_url(self) -> str:
        return "https://chatgpt.com/backend-api/codex" if self._logs_in else "https://api.openai.com/v1"

    def speaks_mcp(self) -> bool:
        return True

    def native_memory(self) -> NativeMemory | None:
        is_overruled = "memories" in " ".join([*self.args, str(self.config)])
        layout = NativeMemory(".codex/memories", ("memory_summary.md", "MEMORY.md"), "rollout_summaries")
        return None if is_overruled else layout

    def start(self, brief: Brief) -> Launch:
        settings = dict(SETTINGS)
        if brief.mcp_servers:
            settings["mcp_servers"] = {
                name: {
                    "command": words[0],
                    "args": words[1:],
                    "required": True,  # or it would begin without waiting for the server
                    "default_tools_approval_mode": "approve",
                    "omit_tools_from": ["deferred"],  # or the model would first have to search for the tools
                }
                for name, words in brief.mcp_servers.items()
            }
        # Any other session starts a second model that rebuilds the memory from earlier sessions, which a new
        # HOME lacks. It would delete the notes.
        flags = ["--ephemeral"] if brief.native_memory else []
        if brief.native_memory:
            settings["features"] = SETTINGS["features"] | {"memories": True}
        if brief.model_url:  # the provider's search would be a way past the gateway
            settings["web_search"] = "disabled"
        if url := brief.model_url or self.base_url:
            auth = {"requires_openai_auth": True} if self._logs_in else {"env_key": self.key_variables()[0]}
            provider = {
                "name": "custom",
                "base_url": versioned(url),
                "wire_api": "responses",
                **auth,
            }
            settings |= {"model_provider": "custom", "model_providers": {"custom": provider}}
        return Launch(
            ["exec", "--json", "--skip-git-repo-check", "-m", self.model, *flags, *self.args, "-"],
            brief.task.prompt,
            home_files={
                ".codex/AGENTS.md": brief.skill,
                ".codex/config.toml": tomli_w.dumps(self.configured(settings)),
            },
            env={"CODEX_HOME": str(brief.workspace.home / ".codex")},
        )

    @property
    def _logs_in(self) -> bool:
        return bool(self.login_files) and not self.api_key_env

    def _instruction_limit(self) -> int:
        if given := re.findall(rf"{LIMIT}\s*=\s*(\d[\d_]*)", " ".join(self.args)):
            return int(given[-1].replace("_", ""))
        return Node(self.configured(SETTINGS))[LIMIT].count or 0
