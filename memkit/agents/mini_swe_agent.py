"""`mini-swe-agent`."""

import re
from typing import Any, ClassVar

import yaml

from memkit.agents.base import Brief, Launch
from memkit.agents.vendor import PROVIDER_URLS, VendorAgent, versioned

TRAJECTORY = "mini.traj.json"
ENV = {
    "MSWEA_CONFIGURED": "true",
    "MSWEA_SILENT_STARTUP": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",  # else a model without a price crashes it
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


class MiniSweAgent(VendorAgent):
    executable: ClassVar = "mini"
    package: ClassVar = "pip install mini-swe-agent litellm==1.100.5"
    transcript_format: ClassVar = "mini-swe-agent"
    version_arguments: ClassVar = ("--help",)  # it has no --version, but greets with one
    loads_instructions: ClassVar = False
    transcript_logs: ClassVar = (TRAJECTORY,)

    @property
    def own_limits(self) -> tuple[str, ...]:
        return ("max_turns",)

    def key_variables(self) -> list[str]:
        return [re.sub(r"\W", "_", self._routed_model().partition("/")[0]).upper() + "_API_KEY"]

    def default_url(self) -> str | None:
        return PROVIDER_URLS.get(self._routed_model().partition("/")[0])

    def start(self, brief: Brief) -> Launch:
        settings: dict[str, Any] = {"agent": {"step_limit": self.max_turns or 0}}
        if self.max_cost_usd:  # its own limit goes by its own prices
            settings["agent"]["cost_limit"] = 0 if self.prices else self.max_cost_usd
        if url := brief.model_url or self.base_url:
            anthropic = self._routed_model().startswith("anthropic/")
            url = url.removesuffix("/v1") if anthropic else versioned(url)
            settings["model"] = {"model_kwargs": {"api_base": url}}
        prompt = brief.prompt_with_skill  # it loads no instruction file
        settings["run"] = {"task": prompt}  # as an argument, it could hold only 128 KiB
        command = ["-m", self._routed_model(), "--yolo", "--exit-immediately"]
        command += ["-o", str(brief.workspace.home / TRAJECTORY)]
        command += ["-c", "mini.yaml", "-c", str(brief.workspace.home / "settings.yaml"), *self.args]
        home = {"settings.yaml": yaml.safe_dump(self.configured(settings))}
        return Launch(command, prompt, home_files=home, env=ENV)

    def _routed_model(self) -> str:
        if "/" in self.model:
            return self.model
        providers = {"claude": "anthropic", "gemini": "gemini", "deepseek": "deepseek"}
        provider = None if self.base_url else providers.get(self.model.partition("-")[0])
        return f"{provider or 'openai'}/{self.model}"
