"""One conversation with an OpenAI-compatible endpoint."""

import http.client
import json
import os
import re
import sys
import time
import urllib.error
import urllib.request
from typing import Any

from .trajectory import EXIT_INFRASTRUCTURE, Json, Trajectory


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the key to another address."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Model:
    def __init__(self, settings: Json, trajectory: Trajectory) -> None:
        self._settings = settings
        self._trajectory = trajectory
        # Taken out of the environment, so that the model's own commands cannot print it.
        key = os.environ.pop(settings["api_key_env"] or "", "").strip()
        self._headers = {
            "Content-Type": "application/json",
            **({"Authorization": f"Bearer {key}"} if key else {}),
        }
        self._answered = False
        self.messages: list[Json] = []

    def tell(self, role: str, text: str) -> None:
        self.messages.append({"role": role, "content": text})
        self._trajectory.step(role, text)

    def ask(self, **fields: Any) -> Json:
        body = {
            **self._settings["request"],
            "model": self._settings["model"],
            "messages": self.messages,
            **fields,
        }
        if not self._answered:
            self._note_outage("the endpoint never answered")
        reply, message = self._post(body)
        self._answered = True
        self._trajectory.extra.pop("infra_error", None)
        self._trajectory.agent["model_name"] = reply.get("model") or self._settings["model"]
        if reply["choices"][0].get("finish_reason") == "length":
            self._trajectory.extra["note"] = "a reply was cut off at the token limit"
        self._trajectory.step("agent", text_of(message), metrics=metrics(reply.get("usage") or {}))
        self.messages.append({**message, "role": "assistant"})
        print(text_of(message), flush=True)
        return message

    def _post(self, body: Json) -> tuple[Json, Json]:
        url = self._settings["base_url"] + "/chat/completions"
        request = urllib.request.Request(url, json.dumps(body).encode(), self._headers)
        for attempt in range(self._settings["retries"] + 1):
            pause = 0.5 * 4.0**attempt
            try:
                with urllib.request.build_opener(NoRedirects).open(request) as response:
                    reply = json.load(response)
                return reply, dict(reply["choices"][0]["message"])
            except urllib.error.HTTPError as error:
                detail = " ".join(error.read(600).decode(errors="replace").split())
                cause = f"{url} answered {error.code}: {detail}"
                if (
                    self._answered
                    and error.code in (400, 413)
                    and re.search("context|too long|too large", detail)
                ):
                    self._trajectory.extra["note"] = "the conversation outgrew the model's context"
                    self._trajectory.save()
                    sys.exit(cause)  # the agent used up its budget, so the run is graded
                if error.code < 500 and error.code not in (408, 429):
                    break
                if (wait := error.headers.get("Retry-After", "")).isdigit():
                    pause = float(wait)
            except (OSError, http.client.HTTPException) as error:
                cause = f"{url} cannot be reached: {getattr(error, 'reason', error)}"
            except (ValueError, LookupError, TypeError):
                cause = f"{url} did not answer with a chat completion"
            self._note_outage(cause)
            if attempt < self._settings["retries"]:
                time.sleep(min(pause, 60))
        self._note_outage(cause)
        print(cause, file=sys.stderr)
        raise SystemExit(EXIT_INFRASTRUCTURE)

    def _note_outage(self, cause: str) -> None:
        """Written down before waiting, so that a time-out in the meantime is not the model's failure."""
        self._trajectory.extra["infra_error"] = cause
        self._trajectory.save()


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def metrics(usage: Json) -> Json:
    return {
        "prompt_tokens": usage.get("prompt_tokens"),
        "completion_tokens": usage.get("completion_tokens"),
        "cached_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        "extra": {"reasoning_tokens": (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")},
    }
