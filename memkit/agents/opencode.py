"""`opencode`."""

import json
import re
from collections.abc import Container
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import model_validator

from memkit.agents.base import Brief, Launch
from memkit.agents.vendor import PROVIDER_URLS, VendorAgent, versioned
from memkit.transcripts.opencode_database import export_sessions

OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "SHARE")
OWN_PROTOCOL = ("anthropic", "google", "openai")  # at a base URL, any other speaks Chat Completions


class Opencode(VendorAgent):
    executable: ClassVar = "opencode"
    package: ClassVar = "npm install -g opencode-ai"
    transcript_format: ClassVar = "opencode"
    transcript_logs: ClassVar = (".local/share/opencode/opencode*.db",)
    skill_folder: ClassVar = ".config/opencode/skills"
    plugin_folder: ClassVar = ".config/opencode/local-plugins"

    @model_validator(mode="after")
    def _names_a_provider(self) -> Self:
        if "/" not in self.model and not self.base_url:
            raise ValueError(f"'model' lacks its provider; write it as PROVIDER/{self.model}")
        return self

    def reads_instructions(self) -> bool:
        return not self.is_switched_on("OPENCODE_DISABLE_PROJECT_CONFIG")

    def loaded_files(self, project: Container[str]) -> list[str]:
        names = ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"]
        if self.is_switched_on("OPENCODE_DISABLE_CLAUDE_CODE", "OPENCODE_DISABLE_CLAUDE_CODE_PROMPT"):
            names.remove("CLAUDE.md")
        return [name for name in names if name in project][:1]

    def key_variables(self) -> list[str]:
        provider = self._provider_and_model()[0]
        if provider == "google":
            return ["GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"]
        own = re.sub(r"\W", "_", provider).upper() + "_API_KEY"
        return [own, "OPENAI_API_KEY"] if self.base_url and provider not in OWN_PROTOCOL else [own]

    def default_url(self) -> str | None:
        return PROVIDER_URLS.get(self._provider_and_model()[0])

    def speaks_mcp(self) -> bool:
        return True

    def start(self, brief: Brief) -> Launch:
        name, model = self._provider_and_model()
        # Listing the model lets it use one that is newer than its catalogue.
        provider: dict[str, Any] = {"models": {model: {}}}
        if url := brief.model_url or self.base_url:
            provider["options"] = {"baseURL": versioned(url)}
            if self.base_url and name not in OWN_PROTOCOL:
                provider |= {"npm": "@ai-sdk/openai-compatible", "env": self.key_variables()[:1]}
        plugins = [f"file://{path}" for path in self.plugin_paths(brief)]
        settings = {"autoupdate": False, "share": "disabled", "provider": {name: provider}, "plugin": plugins}
        if brief.mcp_servers:
            settings["mcp"] = {
                name: {"type": "local", "command": words} for name, words in brief.mcp_servers.items()
            }
        env = {f"OPENCODE_DISABLE_{feature}": "1" for feature in OFF}
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(self.configured(settings))
        if not self.login_files:  # its default plug-ins are the ones that sign in
            env["OPENCODE_DISABLE_DEFAULT_PLUGINS"] = "1"
        # Without a title it asks the model for one and does not count that. Its retries show only in the log.
        command = ["run", "--format", "json", "--auto", "-m", f"{name}/{model}", "--title", "task"]
        command += ["--print-logs", "--log-level", "ERROR", *([] if plugins else ["--pure"]), *self.args]
        home = {".config/opencode/AGENTS.md": brief.skill, ".config/opencode/.npmrc": "offline=true\n"}
        return Launch(command, brief.task.prompt, home_files=home, env=env)

    def logs_in(self, file: Path, limit: int) -> list[bytes]:
        return export_sessions(file, limit)

    def _provider_and_model(self) -> tuple[str, str]:
        provider, slash, model = self.model.partition("/")
        return (provider, model) if slash else ("custom", self.model)
