"""`mini-swe-agent`."""

import json
import re
from typing import Any, ClassVar

from memkit.agents.account import Account
from memkit.agents.base import Brief, Launch
from memkit.agents.events import Node
from memkit.agents.transcript import Usage
from memkit.agents.usage import disjoint, less
from memkit.agents.vendor import VendorAgent

TRAJECTORY = "mini.traj.json"
ENV = {
    "MSWEA_CONFIGURED": "true",
    "MSWEA_SILENT_STARTUP": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",  # else a model without a price crashes it
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
CUT_OFF = ("", "EOFError", "KeyboardInterrupt")


class MiniSweAgent(VendorAgent):
    executable: ClassVar = "mini"
    package: ClassVar = "pip install mini-swe-agent litellm==1.100.5"
    version_arguments: ClassVar = ("--help",)  # it has no --version, but greets with one
    loads_instructions: ClassVar = False
    log_files: ClassVar = (TRAJECTORY,)

    @property
    def own_limits(self) -> tuple[str, ...]:
        return ("max_turns",)

    def key_variables(self) -> list[str]:
        return [re.sub(r"\W", "_", self._routed_model().partition("/")[0]).upper() + "_API_KEY"]

    def start(self, brief: Brief) -> Launch:
        settings: dict[str, Any] = {"agent": {"step_limit": self.max_turns or 0}}
        if self.max_cost_usd:  # its own limit goes by its own prices
            settings["agent"]["cost_limit"] = 0 if self.prices else self.max_cost_usd
        if self.base_url:
            anthropic = self._routed_model().startswith("anthropic/")
            url = self.base_url.removesuffix("/v1") if anthropic else self.versioned_url()
            settings["model"] = {"model_kwargs": {"api_base": url}}
        prompt = brief.prompt_with_skill  # it loads no instruction file
        command = ["-t", prompt, "-m", self._routed_model(), "--yolo", "--exit-immediately"]
        command += ["-o", str(brief.room.home / TRAJECTORY)]
        command += ["-c", "mini.yaml", "-c", str(brief.room.home / "settings.yaml"), *self.args]
        home = {"settings.yaml": json.dumps(self.configured(settings))}
        return Launch(command, prompt, home_files=home, env=ENV)

    def _routed_model(self) -> str:
        if "/" in self.model:
            return self.model
        providers = {"claude": "anthropic", "gemini": "gemini", "deepseek": "deepseek"}
        provider = None if self.base_url else providers.get(self.model.partition("-")[0])
        return f"{provider or 'openai'}/{self.model}"

    @staticmethod
    def read_output(event: Node, account: Account) -> None:
        """Its standard output is for people; the file that it saves is one object."""
        info = event["info"]
        if not event["trajectory_format"].text.startswith("mini-swe-agent"):
            return
        account.begin("", info["mini_version"].text)
        for number, message in enumerate(event["messages"]):
            _read_message(str(number), message, account)
        status = info["exit_status"].text
        said = [message["content"].text for message in event["messages"] if message["role"].text == "exit"]
        if said and said[-1].startswith("litellm."):
            account.request_failed(said[-1].partition(" You can permanently")[0])
            account.end()
        elif status not in CUT_OFF:
            account.end(None if status == "Submitted" else f"it ended with {status}")

    @staticmethod
    def read_errors(text: str, account: Account) -> None:
        if retries := re.findall(r"(?m)^Retrying .* as it raised (.*)", text):
            account.request_failed(retries[-1])


def _read_message(number: str, message: Node, account: Account) -> None:
    extra = message["extra"]
    if extra["response"]:  # also on the message that rejects a malformed answer
        account.answer(
            number, _usage(extra["response"]["usage"], extra["cost"]), extra["response"]["model"].text
        )
    if message["role"].text == "assistant":
        account.say(message["content"].text)
    for action in extra["actions"]:
        account.call(action["tool_call_id"].text or number, "bash", {"command": action["command"].text})
    if "returncode" in extra.fields and account.calls:
        name = (message["tool_call_id"] or message["call_id"]).text or [*account.calls][-1]
        # The command by which it ends is recorded as not executed.
        ending = name in account.calls and SUBMIT in account.calls[name].arguments["command"]
        account.result(
            name, extra["raw_output"].text, exit_code=None if ending else extra["returncode"].integer
        )
    elif message["role"].text == "user":
        account.hear(message["content"].text)


def _usage(usage: Node, cost: Node) -> Usage:
    if not usage["prompt_tokens"]:  # LiteLLM fills in zeros for a server that counts nothing
        return Usage()
    read = usage["prompt_tokens_details"]["cached_tokens"].count
    written = usage["cache_creation_input_tokens"].count or 0
    return disjoint(
        less(usage["prompt_tokens"].count, read, written),
        read,
        written,
        usage["completion_tokens"].count,
        usage["completion_tokens_details"]["reasoning_tokens"].count,
        cost.dollars or None,  # 0 stands for a model without a price
    )
