"""`codex`: OpenAI's Codex CLI."""

from typing import Any, ClassVar

import tomli_w

from memkit.agents.base import Brief, Launch
from memkit.agents.vendor import VendorAgent

SETTINGS: dict[str, Any] = {
    "approval_policy": "never",
    "sandbox_mode": "danger-full-access",  # memkit's own sandbox is around it
    "check_for_update_on_startup": False,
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

    def key_variables(self) -> list[str]:
        return ["CODEX_API_KEY", "OPENAI_API_KEY"]

    def start(self, brief: Brief) -> Launch:
        settings = dict(SETTINGS)
        if self.base_url:
            login = self.login_files and not self.api_key_env
            auth = {"requires_openai_auth": True} if login else {"env_key": self.key_variables()[0]}
            provider = {"name": "custom", "base_url": self.versioned_url(), "wire_api": "responses", **auth}
            settings |= {"model_provider": "custom", "model_providers": {"custom": provider}}
        return Launch(
            ["exec", "--json", "--skip-git-repo-check", "-m", self.model, *self.args, "-"],
            brief.task.prompt,
            home_files={
                ".codex/AGENTS.md": brief.skill,
                ".codex/config.toml": tomli_w.dumps(self.configured(settings)),
            },
            env={"CODEX_HOME": str(brief.workspace.home / ".codex")},
        )
