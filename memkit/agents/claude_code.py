"""`claude-code`: Anthropic's Claude Code."""

import json
import re
from collections.abc import Container
from typing import ClassVar

from memkit.agents.base import Brief, Launch
from memkit.agents.vendor import VendorAgent
from memkit.memory.base import NativeMemory

NO_MEMORY, MEMORY = "CLAUDE_CODE_DISABLE_AUTO_MEMORY", NativeMemory(".claude/memory")
OFF = (
    *(NO_MEMORY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"),
    *("DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING"),
)
# An allow-list, since --dangerously-skip-permissions is refused to root.
TOOLS = "Bash,Read,Edit,Write,Glob,Grep,NotebookEdit,Skill"
NO_FILES_FLAGS = {"--bare", "--safe-mode"}
NO_FILES_VARIABLES = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_DISABLE_CLAUDE_MDS")


class ClaudeCode(VendorAgent):
    executable: ClassVar = "claude"
    package: ClassVar = "npm install -g @anthropic-ai/claude-code"
    transcript_format: ClassVar = "claude-code"
    instruction_file: ClassVar = "CLAUDE.md"
    transcript_logs: ClassVar = (
        ".claude/projects/*/*.jsonl",
        ".claude/projects/*/*/subagents/**/agent*.jsonl",
    )
    token_variables: ClassVar = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN")
    skill_folder: ClassVar = ".claude/skills"
    plugin_folder: ClassVar = ".claude/local-plugins"

    @property
    def own_limits(self) -> tuple[str, ...]:
        # Its limit of cost goes by its own prices, which it makes up for another vendor's model.
        priced = not self.prices and re.search("claude|sonnet|opus|haiku", self.model)
        return ("max_turns", "max_cost_usd") if priced else ("max_turns",)

    def reads_instructions(self) -> bool:
        return self._loads_from("project")

    def loaded_files(self, project: Container[str]) -> list[str]:
        own = [name for name in ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md") if name in project]
        return own or [name for name in ("AGENTS.md", ".claude/AGENTS.md") if name in project]

    def key_variables(self) -> list[str]:
        return ["ANTHROPIC_API_KEY"]

    def default_url(self) -> str:
        return "https://api.anthropic.com"

    def secret_variables(self) -> dict[str, str]:
        if set(self.token_variables) & set(self.pass_env):
            return self.passed_variables()  # an API key would take precedence, and be billed
        return super().secret_variables()

    def speaks_mcp(self) -> bool:
        return True

    def native_memory(self) -> NativeMemory | None:
        is_overruled = NO_MEMORY in (*self.env, *self.pass_env) or "autoMemory" in json.dumps(self.config)
        return MEMORY if self._loads_from("user") and not is_overruled else None

    def start(self, brief: Brief) -> Launch:
        command = ["-p", "--model", self.model, "--output-format", "stream-json", "--verbose"]
        tools = ",".join([TOOLS, *(f"mcp__{name}" for name in brief.mcp_servers)])
        command += ["--allowedTools", tools, "--permission-mode", "acceptEdits"]
        if brief.mcp_servers:
            # Without alwaysLoad, whether the model sees the tools would depend on its address.
            servers = {
                name: {"command": words[0], "args": words[1:], "alwaysLoad": True}
                for name, words in brief.mcp_servers.items()
            }
            command.append(f"--mcp-config={json.dumps({'mcpServers': servers})}")
        command += [f"--plugin-dir={path}" for path in self.plugin_paths(brief)] or ["--strict-mcp-config"]
        command += ["--max-turns", str(self.max_turns)] if self.max_turns else []
        command += (
            ["--max-budget-usd", str(self.max_cost_usd)]
            if self.max_cost_usd and "max_cost_usd" in self.own_limits
            else []
        )
        env = dict.fromkeys(OFF, "1") | {"CLAUDE_CONFIG_DIR": str(brief.workspace.home / ".claude")}
        if url := brief.model_url or self.base_url:
            env["ANTHROPIC_BASE_URL"] = url.removesuffix("/v1")
        settings = dict(self.config)
        if brief.native_memory:
            env[NO_MEMORY], settings["autoMemoryDirectory"] = "0", str(brief.workspace.home / MEMORY.folder)
        home, prompt = {".claude/settings.json": json.dumps(settings)}, brief.prompt_with_skill
        if self._loads_from("user"):
            home[".claude/CLAUDE.md"], prompt = brief.skill, brief.task.prompt
        return Launch([*command, *self.args], prompt, home_files=home, env=env)

    def _loads_from(self, source: str) -> bool:
        """False also if its settings exclude some files, since those may be the ones that memkit writes."""
        words = " ".join(self.args)
        sources = re.findall(r"--setting-sources[ =](\S*)", words)
        return not (
            NO_FILES_FLAGS & set(self.args)
            or self.is_switched_on(*NO_FILES_VARIABLES)
            or re.search("|".join(["claudeMdExcludes", *NO_FILES_VARIABLES]), json.dumps(self.config) + words)
            or (sources and source not in sources[-1].split(","))
        )
