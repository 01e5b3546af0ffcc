"""`dsh`: the DeepSeek Harness."""

import json
from typing import Any, ClassVar

from memkit.agents.base import Brief, Launch
from memkit.agents.vendor import VendorAgent
from memkit.transcripts.events import Node

# A title costs a model call that it does not count. The other two add reports on the session to requests.
OFF = ("session-title-llm", "session-log-deepseek", "plugin-package-inventory-deepseek")


class Dsh(VendorAgent):
    executable: ClassVar = "dsh"
    package: ClassVar = "pip install deepseek-harness-sdk"
    transcript_format: ClassVar = "dsh"
    reports_cost: ClassVar = False
    transcript_logs: ClassVar = (".dsh/sessions/*/*/session*.jsonl",)
    skill_folder: ClassVar = ".dsh/skills"
    plugin_folder: ClassVar = ".dsh/local-plugins"

    def key_variables(self) -> list[str]:
        return ["DEEPSEEK_API_KEY"]

    def start(self, brief: Brief) -> Launch:
        home = brief.workspace.home / ".dsh"
        settings: dict[str, Any] = {name: {"disabled": True} for name in OFF} | {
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
        if self.base_url:
            env["DEEPSEEK_BASE_URL"] = self.base_url.removesuffix("/v1")
        return Launch(
            ["--profile", "headless", "--patch", str(home / "patch.yml"), *self.args, "--json", "-"],
            brief.task.prompt,
            home_files={".dsh/AGENTS.md": brief.skill, ".dsh/patch.yml": json.dumps(patch)},
            env=env,
        )
