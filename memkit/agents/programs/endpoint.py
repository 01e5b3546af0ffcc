"""One conversation with an OpenAI-compatible endpoint."""

import http.client
import json
import os
import random
import re
import sys
import time
import urllib.error
import urllib.request
from typing import Any, NoReturn

from .replies import Answer, Failure, read_reply, text_of
from .trajectory import EXIT_INFRASTRUCTURE, Json, Trajectory

LONGEST_PAUSE_S = 60  # of those that the program chooses itself
LONGEST_WAIT_S = 600  # if the server asks for a longer one, the run is given up at once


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
        self._request = dict(settings["request"])
        self._answered = False
        self.messages: list[Json] = []

    def tell(self, role: str, text: str) -> None:
        self.messages.append({"role": role, "content": text})
        self._trajectory.step(role, text)

    def ask(self, **fields: Any) -> Json:
        if not self._answered:
            self._note_outage("the endpoint never answered")
        answer = self._answer({"model": self._settings["model"], "messages": self.messages, **fields})
        self._answered = True
        self._trajectory.extra.pop("infra_error", None)
        model = self._trajectory.agent["model_name"] = answer.model or self._settings["model"]
        if answer.note:
            self._trajectory.extra["note"] = answer.note
        self._trajectory.step("agent", text_of(answer.message), model_name=model, metrics=answer.metrics)
        # Sent back whole, since a reasoning model needs its reasoning and its signatures again.
        self.messages.append({**answer.message, "role": "assistant"})
        print(text_of(answer.message), flush=True)
        return answer.message

    def _answer(self, fields: Json) -> Answer:
        url, failures = self._settings["base_url"] + "/chat/completions", 0
        while True:
            began = time.monotonic()
            reply = self._post(url, self._request | fields)
            if isinstance(reply, Answer):
                return reply
            if reply.status == 400 and "max_tokens" in self._request and self._asks_for_new_name(reply):
                self._request.setdefault("max_completion_tokens", self._request.pop("max_tokens"))
                continue
            if reply.metrics:
                self._trajectory.step("agent", "", metrics=reply.metrics)
            cause = f"{url} {reply.cause}"
            if self._answered and self._is_overflow(reply):
                self._trajectory.extra.pop("infra_error", None)
                self._trajectory.extra["note"] = "the conversation outgrew the model's context"
                self._trajectory.save()
                sys.exit(cause)  # the agent used up its budget, so the run is graded
            if not reply.temporary or failures == self._settings["retries"]:
                self._give_up(cause + self._advice(reply))
            if (reply.wait_s or 0) > LONGEST_WAIT_S:
                self._give_up(f"{cause} It asks for a wait of {reply.wait_s:.0f} s; resume the study later.")
            self._note_outage(cause)
            # The random part keeps runs that failed together from coming back together.
            pause = min(0.5 * 4 ** min(failures, 9), LONGEST_PAUSE_S) * random.uniform(1, 1.25)
            time.sleep(max(pause, reply.wait_s or 0))
            lost_s = self._trajectory.extra.get("outage_s", 0) + time.monotonic() - began
            self._trajectory.extra["outage_s"], failures = round(lost_s, 3), failures + 1

    def _post(self, url: str, body: Json) -> Answer | Failure:
        request = urllib.request.Request(url, json.dumps(body).encode(), self._headers)
        try:
            try:
                response = urllib.request.build_opener(NoRedirects).open(request)
            except urllib.error.HTTPError as error:
                response = error
            with response:
                return read_reply(response.status, response.headers, response.read())
        except (OSError, http.client.HTTPException) as error:
            return Failure(f"cannot be reached: {getattr(error, 'reason', error)}")

    def _asks_for_new_name(self, failure: Failure) -> bool:
        """OpenAI's reasoning models take the limit only under a name that many other servers ignore."""
        return "max_completion_tokens" in failure.cause and not self._is_overflow(failure)

    def _is_overflow(self, failure: Failure) -> bool:
        if re.search("(?i)rate.?limit|per minute", failure.cause):  # Groq answers one with 413
            return False
        said = re.search(self._settings["overflow"], failure.cause, re.IGNORECASE)
        return failure.status == 413 or (failure.status in (400, 422) and bool(said))

    def _advice(self, failure: Failure) -> str:
        """A refused setting is never dropped, since the study would then not be the one that was frozen."""
        if not isinstance(failure.parameter, str) or failure.parameter not in self._request:
            return ""
        return f" Change or remove '{failure.parameter}' in [agent] or in 'agent.request'."

    def _give_up(self, cause: str) -> NoReturn:
        self._note_outage(cause)
        print(cause, file=sys.stderr)
        raise SystemExit(EXIT_INFRASTRUCTURE)

    def _note_outage(self, cause: str) -> None:
        """Written down before waiting, so that a time-out in the meantime is not the model's failure."""
        self._trajectory.extra["infra_error"] = cause
        self._trajectory.save()
