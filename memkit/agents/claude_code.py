"""`claude-code`: Anthropic's Claude Code."""

import json
import re
from typing import ClassVar

from memkit.agents.base import Brief, Launch
from memkit.agents.vendor import VendorAgent

OFF = (
    *("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"),
    *("DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING"),
)
# An allow-list, since --dangerously-skip-permissions is refused to root.
TOOLS = "Bash,Read,Edit,Write,Glob,Grep,NotebookEdit,Skill"


class ClaudeCode(VendorAgent):
    executable: ClassVar = "claude"
    package: ClassVar = "npm install -g @anthropic-ai/claude-code"
    transcript_format: ClassVar = "claude-code"
    instruction_file: ClassVar = "CLAUDE.md"
    transcript_logs: ClassVar = (".claude/projects/*/*.jsonl", ".claude/projects/*/*/subagents/*.jsonl")
    skill_folder: ClassVar = ".claude/skills"
    plugin_folder: ClassVar = ".claude/local-plugins"

    @property
    def own_limits(self) -> tuple[str, ...]:
        # Its limit of cost goes by its own prices, which it makes up for another vendor's model.
        priced = not self.prices and re.search("claude|sonnet|opus|haiku", self.model)
        return ("max_turns", "max_cost_usd") if priced else ("max_turns",)

    def key_variables(self) -> list[str]:
        return ["ANTHROPIC_API_KEY"]

    def secret_variables(self) -> dict[str, str]:
        if {"CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"} & set(self.pass_env):
            return self.passed_variables()  # an API key would take precedence, and be billed
        return super().secret_variables()

    def start(self, brief: Brief) -> Launch:
        command = ["-p", "--model", self.model, "--output-format", "stream-json", "--verbose"]
        command += ["--allowedTools", TOOLS, "--permission-mode", "acceptEdits"]
        command += [f"--plugin-dir={path}" for path in self.plugin_paths(brief)] or ["--strict-mcp-config"]
        command += ["--max-turns", str(self.max_turns)] if self.max_turns else []
        command += (
            ["--max-budget-usd", str(self.max_cost_usd)]
            if self.max_cost_usd and "max_cost_usd" in self.own_limits
            else []
        )
        env = dict.fromkeys(OFF, "1") | {"CLAUDE_CONFIG_DIR": str(brief.workspace.home / ".claude")}
        if self.base_url:
            env["ANTHROPIC_BASE_URL"] = self.base_url.removesuffix("/v1")
        home = {".claude/CLAUDE.md": brief.skill, ".claude/settings.json": json.dumps(self.config)}
        return Launch([*command, *self.args], brief.task.prompt, home_files=home, env=env)
