"""`opencode`."""

import json
import re
from typing import Any, ClassVar, Self

from pydantic import model_validator

from memkit.agents.account import Account
from memkit.agents.base import Brief, Launch
from memkit.agents.events import Node
from memkit.agents.transcript import Usage
from memkit.agents.vendor import VendorAgent

OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "SHARE")
OWN_PROTOCOL = ("anthropic", "google", "openai")  # at a base URL, any other speaks Chat Completions


class Opencode(VendorAgent):
    executable: ClassVar = "opencode"
    package: ClassVar = "npm install -g opencode-ai"
    skill_folder: ClassVar = ".config/opencode/skills"
    plugin_folder: ClassVar = ".config/opencode/local-plugins"

    @model_validator(mode="after")
    def _names_a_provider(self) -> Self:
        if "/" not in self.model and not self.base_url:
            raise ValueError(f"'model' lacks its provider; write it as PROVIDER/{self.model}")
        return self

    def key_variables(self) -> list[str]:
        provider = self._provider_and_model()[0]
        if provider == "google":
            return ["GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"]
        own = re.sub(r"\W", "_", provider).upper() + "_API_KEY"
        return [own, "OPENAI_API_KEY"] if self.base_url and provider not in OWN_PROTOCOL else [own]

    def start(self, brief: Brief) -> Launch:
        name, model = self._provider_and_model()
        # Listing the model lets it use one that is newer than its catalogue.
        provider: dict[str, Any] = {"models": {model: {}}}
        if self.base_url:
            provider["options"] = {"baseURL": self.versioned_url()}
            if name not in OWN_PROTOCOL:
                provider |= {"npm": "@ai-sdk/openai-compatible", "env": self.key_variables()[:1]}
        plugins = [f"file://{path}" for path in self.plugin_paths(brief)]
        settings = {"autoupdate": False, "share": "disabled", "provider": {name: provider}, "plugin": plugins}
        env = {f"OPENCODE_DISABLE_{feature}": "1" for feature in OFF}
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(self.configured(settings))
        if not self.login_files:  # its default plug-ins are the ones that sign in
            env["OPENCODE_DISABLE_DEFAULT_PLUGINS"] = "1"
        # Without a title it asks the model for one and does not count that. Its retries show only in the log.
        command = ["run", "--format", "json", "--auto", "-m", f"{name}/{model}", "--title", "task"]
        command += ["--print-logs", "--log-level", "ERROR", *([] if plugins else ["--pure"]), *self.args]
        home = {".config/opencode/AGENTS.md": brief.skill, ".config/opencode/.npmrc": "offline=true\n"}
        return Launch(command, brief.task.prompt, home_files=home, env=env)

    def _provider_and_model(self) -> tuple[str, str]:
        provider, slash, model = self.model.partition("/")
        return (provider, model) if slash else ("custom", self.model)

    @staticmethod
    def read_output(event: Node, account: Account) -> None:
        kind, part = event["type"].text, event["part"]
        if not event["sessionID"]:
            return
        account.begin(event["sessionID"].text)
        if kind == "step_start":
            account.ended, account.outage = False, None
        elif kind == "text":
            account.say(part["text"].text)
        elif kind == "tool_use":
            _read_call(part, account)
        elif kind == "step_finish":
            account.answer(part["id"].text or str(len(account.answers)), _usage(part))
            if part["reason"].text not in ("tool-calls", "unknown"):
                account.end(None if part["reason"].text == "stop" else f"it ended with {part['reason'].text}")
        elif kind == "error" and (name := event["error"]["name"].text) != "MessageAbortedError":
            if name == "MessageOutputLengthError":
                account.end(f"it ended with {name}")
            else:
                account.request_failed(f"{name}: {event['error']['data']['message'].text}")
                account.end()

    @staticmethod
    def read_errors(text: str, account: Account) -> None:
        if retries := re.findall(r'message="stream error".* error\.error="(.*)"', text):
            account.request_failed(retries[-1])


def _read_call(part: Node, account: Account) -> None:
    name, state = part["id"].text or part["callID"].text, part["state"]
    account.call(name, part["tool"].text, state["input"].arguments)
    if all(key.startswith("prt_") for key in account.calls):
        # A call is printed when it ends, but its id ascends in the order in which it was made.
        account.calls = dict(sorted(account.calls.items()))
    if state["status"].text == "completed":
        account.result(name, state["output"].text, exit_code=state["metadata"]["exit"].integer)
    else:
        refused = re.search("rejected permission|specified a rule", state["error"].text)
        account.result(name, state["error"].text, "refused" if refused else "failed")
    if part["tool"].text == "task":
        account.incomplete = True
        account.notes.append("opencode does not report the tokens or the actions of its sub-agents")


def _usage(part: Node) -> Usage:
    """It prints zeros for a server that counts nothing, and for a model that it has no price for."""
    tokens = part["tokens"]
    if not (tokens["input"] or tokens["output"]):
        return Usage()
    return Usage(
        input_tokens=tokens["input"].count,
        cache_read_tokens=tokens["cache"]["read"].count,
        cache_write_tokens=tokens["cache"]["write"].count,
        output_tokens=tokens["output"].count,
        reasoning_tokens=tokens["reasoning"].count,
        cost_usd=part["cost"].dollars or None,
    )
