"""Writes an ATIF trajectory, whole after every step, so that a time-out loses nothing."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

EXIT_INFRASTRUCTURE = 75  # EX_TEMPFAIL: how an agent says that the fault was not its own
FILE_CLOCK_S = 0.02  # more than a tick of the clock that dates a change to a file


class Trajectory:
    def __init__(self, name: str, version: str, model: str | None = None) -> None:
        self.agent: Json = {"name": name, "version": version, "model_name": model}
        self.extra: Json = {"all_calls_recorded": True}
        self._steps: list[Json] = []
        self._calls = 0
        self._last_result = 0.0
        self._path = Path(os.environ["MEMKIT_TRAJECTORY"])

    def step(self, source: str, message: str, **fields: Any) -> None:
        self._steps.append({"step_id": len(self._steps) + 1, "source": source, "message": message, **fields})
        self.save()

    def call(self, name: str, arguments: Json) -> None:
        """Adds a tool call to the last step."""
        self._calls += 1
        call: Json = {"tool_call_id": f"call-{self._calls}", "function_name": name, "arguments": arguments}
        call["extra"] = {"turn": len(self._steps), "started_at": time.time()}
        self._steps[-1].setdefault("tool_calls", []).append(call)
        self.save()

    def result(self, content: str) -> None:
        """Adds the result of the last call."""
        self._steps[-1]["tool_calls"][-1]["extra"]["ended_at"] = self._last_result = time.time()
        results = self._steps[-1].setdefault("observation", {"results": []})["results"]
        results.append({"source_call_id": f"call-{self._calls}", "content": content})
        self.save()

    def act(self, name: str, arguments: Json, tool: Callable[[], str]) -> str:
        """Runs a tool in a step that the program takes by itself, with no model call."""
        self.step("agent", "", llm_call_count=0)
        self.call(name, arguments)
        self.result(result := tool())
        return result

    def pause_before_edit(self) -> None:
        """Waits until a file's time can show that it changed after the last call had ended."""
        if 0 <= (since := time.time() - self._last_result) < FILE_CLOCK_S:
            time.sleep(FILE_CLOCK_S - since)

    def save(self) -> None:
        document = {
            "schema_version": "ATIF-v1.7",
            "agent": self.agent,
            "steps": self._steps,
            "extra": self.extra,
        }
        partial = self._path.with_suffix(".partial")
        partial.write_text(json.dumps(document))
        partial.replace(self._path)
