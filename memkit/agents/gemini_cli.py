"""`gemini-cli`: Google's Gemini CLI."""

import json
from collections.abc import Container
from typing import Any, ClassVar

from memkit.agents.base import Brief, Launch
from memkit.agents.vendor import VendorAgent
from memkit.memory.base import NativeMemory
from memkit.transcripts.events import Node

SETTINGS: dict[str, Any] = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "experimental": {"autoMemory": False},
}
WEB_TOOLS = ["google_web_search", "web_fetch"]  # the provider performs them, past the gateway


class GeminiCli(VendorAgent):
    executable: ClassVar = "gemini"
    package: ClassVar = "npm install -g @google/gemini-cli"
    transcript_format: ClassVar = "gemini-cli"
    reports_cost: ClassVar = False
    instruction_file: ClassVar = "GEMINI.md"
    # It refuses even to read an ignored file.
    ignore_files: ClassVar = (*VendorAgent.ignore_files, ".geminiignore")
    transcript_logs: ClassVar = (".gemini/tmp/*/chats/*.jsonl", ".gemini/tmp/*/chats/*/*.jsonl")
    skill_folder: ClassVar = ".gemini/skills"
    plugin_folder: ClassVar = ".gemini/extensions"

    @property
    def own_limits(self) -> tuple[str, ...]:
        return ("max_turns",)

    def loaded_files(self, project: Container[str]) -> list[str]:
        added = Node(self.config)["context"]["fileName"]  # one name, or a list
        names = [self.instruction_file, added.text, *(name.text for name in added)]
        return [name for name in names if name in project]

    def key_variables(self) -> list[str]:
        return ["GEMINI_API_KEY", "GOOGLE_API_KEY"]

    def default_url(self) -> str:
        return f"https://{'cloudcode-pa' if self._logs_in else 'generativelanguage'}.googleapis.com"

    def speaks_mcp(self) -> bool:
        return True

    def native_memory(self) -> NativeMemory:
        """It has no switch. In any other condition the folder is empty, and goes with the session's HOME."""
        return NativeMemory(".gemini/tmp/project/memory")

    def start(self, brief: Brief) -> Launch:
        auth = {"selectedType": "oauth-personal" if self._logs_in else "gemini-api-key"}
        settings = {
            **SETTINGS,
            "security": {"auth": auth},
            "model": {"maxSessionTurns": self.max_turns or -1},
        }
        if brief.mcp_servers:
            servers = brief.mcp_servers.items()
            settings["mcpServers"] = {
                name: {"command": words[0], "args": words[1:]} for name, words in servers
            }
        env = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
        if url := brief.model_url or self.base_url:
            env["GOOGLE_GEMINI_BASE_URL"] = url.removesuffix("/v1beta").removesuffix("/v1")
        if brief.model_url:  # it goes through the gateway
            env |= {"CODE_ASSIST_ENDPOINT": env["GOOGLE_GEMINI_BASE_URL"]} if self._logs_in else {}
            settings["tools"] = {"exclude": WEB_TOOLS}
        return Launch(
            ["-m", self.model, "--output-format", "stream-json", "--approval-mode", "yolo", *self.args],
            brief.task.prompt,
            home_files={
                ".gemini/GEMINI.md": brief.skill,
                ".gemini/settings.json": json.dumps(self.configured(settings)),
            },
            env=env,
        )

    @property
    def _logs_in(self) -> bool:
        return any(name.endswith("oauth_creds.json") for name in self.login_files)
