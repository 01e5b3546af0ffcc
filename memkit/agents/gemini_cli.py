"""`gemini-cli`: Google's Gemini CLI."""

import json
from typing import Any, ClassVar

from memkit.agents.base import Brief, Launch
from memkit.agents.vendor import VendorAgent

SETTINGS: dict[str, Any] = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "experimental": {"autoMemory": False},
}


class GeminiCli(VendorAgent):
    executable: ClassVar = "gemini"
    package: ClassVar = "npm install -g @google/gemini-cli"
    transcript_format: ClassVar = "gemini-cli"
    reports_cost: ClassVar = False
    instruction_file: ClassVar = "GEMINI.md"
    transcript_logs: ClassVar = (".gemini/tmp/*/chats/*.jsonl", ".gemini/tmp/*/chats/*/*.jsonl")
    skill_folder: ClassVar = ".gemini/skills"
    plugin_folder: ClassVar = ".gemini/extensions"

    @property
    def own_limits(self) -> tuple[str, ...]:
        return ("max_turns",)

    def key_variables(self) -> list[str]:
        return ["GEMINI_API_KEY", "GOOGLE_API_KEY"]

    def start(self, brief: Brief) -> Launch:
        login = any(name.endswith("oauth_creds.json") for name in self.login_files)
        auth = {"selectedType": "oauth-personal" if login else "gemini-api-key"}
        settings = {
            **SETTINGS,
            "security": {"auth": auth},
            "model": {"maxSessionTurns": self.max_turns or -1},
        }
        env = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
        if self.base_url:
            env["GOOGLE_GEMINI_BASE_URL"] = self.base_url.removesuffix("/v1beta").removesuffix("/v1")
        return Launch(
            ["-m", self.model, "--output-format", "stream-json", "--approval-mode", "yolo", *self.args],
            brief.task.prompt,
            home_files={
                ".gemini/GEMINI.md": brief.skill,
                ".gemini/settings.json": json.dumps(self.configured(settings)),
            },
            env=env,
        )
