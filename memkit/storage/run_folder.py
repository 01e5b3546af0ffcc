"""The run folder: its layout, and reading and writing it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from memkit import tree
from memkit.aliases import aliases
from memkit.errors import MemkitError
from memkit.gateway.log import FILE as GATEWAY_LOG_FILE
from memkit.gateway.log import GatewayLog, read_log
from memkit.gateway.transcript import FORMAT as GATEWAY_FORMAT
from memkit.gateway.transcript import with_gateway
from memkit.memory.call_log import FILE as CALL_LOG_FILE
from memkit.memory.call_log import HelperCall
from memkit.models.activity import Activity
from memkit.models.entries import SeededStore, ServerUse
from memkit.models.outcome import Fault, Outcome, OutputFormat, Recheck
from memkit.models.run_spec import RunSpec
from memkit.models.transcript import Transcript
from memkit.models.unchecked import Unchecked
from memkit.redact import Redactor
from memkit.transcripts.atif import read_atif
from memkit.transcripts.reading import decode, read_native

Model = TypeVar("Model", bound=BaseModel)


@aliases(setup="spec", tape="call_log")
@dataclass(frozen=True)
class RunFolder:
    """Whatever comes from the agent is written through `redactor`."""

    root: Path
    redactor: Redactor = Redactor({})  # noqa: RUF009 - it has no state that changes

    SPEC = "run.json"
    PROMPT = "prompt.md"
    STDOUT = "stdout.txt"
    STDERR = "stderr.txt"
    TRAJECTORY = "trajectory.json"
    CALL_LOG = CALL_LOG_FILE
    GATEWAY_LOG = GATEWAY_LOG_FILE
    MEMORY = "memory.json"
    MEMORY_GATEWAY_LOG = "memory-gateway.jsonl"  # the memory system's own model calls
    SERVER_LOG = "memory-server.txt"
    STORE = "store.zip"
    DIFF = "diff.patch"
    FILES = "files"
    OUTCOME = "outcome.json"
    LOGS = "logs"
    TEXTS = "texts.json"
    IMAGES = "images"
    RECEIPT = "receipt.txt"
    RECHECKS = "rechecks"
    FORMAT = "logs/format.json"
    ACTIVITY = "activity.json"
    UNCHECKED = "unchecked.json"

    def create(self, spec: RunSpec) -> None:
        self.root.mkdir(parents=True)
        for name in (self.PROMPT, self.STDOUT, self.STDERR):
            (self.root / name).touch()
        self.write_spec(spec)

    def write_spec(self, spec: RunSpec) -> None:
        self._write_model(self.SPEC, spec.model_copy(update={"store": None}) if spec.store else spec)

    def write(self, name: str, content: bytes) -> None:
        tree.write_atomically(self.root / name, self.redactor.data(content))

    def write_prompt(self, prompt: str) -> None:
        # Replacing or truncating the empty file would make some filesystems wait for the disk.
        with (self.root / self.PROMPT).open("ab") as file:
            file.write(self.redactor.data(prompt.encode()))

    def write_json(self, name: str, value: Any) -> None:
        text = json.dumps(self.redactor.value(value), indent=1, ensure_ascii=False)
        tree.write_atomically(self.root / name, text.encode() + b"\n")

    def keep_file(self, content: bytes) -> str:
        """Stores a file of the agent's under its hash, since its name is the agent's text too."""
        content = self.redactor.data(content)
        tree.write_files({f"{self.FILES}/{tree.sha256(content)}": content}, self.root)
        return tree.sha256(content)

    def declare(self, output: OutputFormat) -> None:
        (self.root / self.LOGS).mkdir(exist_ok=True)
        self._write_model(self.FORMAT, output)

    def keep_logs(self, logs: Sequence[bytes]) -> None:
        for number, log in enumerate(logs, 1):
            self.write(f"{self.LOGS}/{number:03}.log", decode(log).encode())

    def finish(self, outcome: Outcome) -> None:
        self._write_model(self.OUTCOME, outcome)

    def finish_early(self, fault: Fault, worker: str | None = None) -> None:
        """For a run whose own process is gone. What it had saved by then is kept."""
        saved = self.unchecked()
        self.finish(
            (saved.outcome if saved else Outcome()).model_copy(update={"fault": fault, "worker": worker})
        )

    def mark_unchecked(self, unchecked: Unchecked) -> None:
        self._write_model(self.UNCHECKED, unchecked)

    def unchecked(self) -> Unchecked | None:
        """It is there from the agent's end until the check of its work has given a result."""
        return self._read_model(self.UNCHECKED, Unchecked) if (self.root / self.UNCHECKED).exists() else None

    def forget_unchecked(self) -> None:
        (self.root / self.UNCHECKED).unlink(missing_ok=True)

    def add_recheck(self, recheck: Recheck) -> None:
        (self.root / self.RECHECKS).mkdir(exist_ok=True)
        self._write_model(f"{self.RECHECKS}/{len(self._rechecks()) + 1:03}.json", recheck)

    def _rechecks(self) -> list[Path]:
        return sorted((self.root / self.RECHECKS).glob("[0-9]*.json"))

    def _write_model(self, name: str, model: BaseModel) -> None:
        # Not redacted as a whole: a passed value such as "task" would garble the kit's own words.
        tree.write_atomically(self.root / name, model.model_dump_json(indent=1).encode() + b"\n")

    def _read_model(self, name: str, model: type[Model]) -> Model:
        try:
            return model.model_validate_json((self.root / name).read_bytes())
        except ValueError:
            raise MemkitError(
                f"{self.root / name} is damaged; restore it from a copy of the study."
            ) from None

    def spec(self) -> RunSpec:
        return self._read_model(self.SPEC, RunSpec)

    def outcome(self) -> Outcome | None:
        path = self.root / self.OUTCOME
        return self._read_model(self.OUTCOME, Outcome) if path.exists() else None

    def activity(self) -> Activity | None:
        """None in a run of an older memkit."""
        return self._read_model(self.ACTIVITY, Activity) if (self.root / self.ACTIVITY).exists() else None

    def as_last_checked(self) -> tuple[RunSpec, Outcome | None]:
        """With the result of a corrected check in place of the first."""
        spec, outcome = self.spec(), self.outcome()
        for file in self._rechecks()[-1:]:
            recheck = Recheck.model_validate_json(file.read_bytes())
            if outcome and recheck.obstacle:
                outcome.notes.append(recheck.obstacle)
            elif outcome:
                outcome.check, outcome.shortcut_check = recheck.check, recheck.shortcut_check
                outcome.undone, outcome.measurement = recheck.undone, recheck.measurement
                spec = spec.model_copy(update={"required_tests": recheck.required_tests})
        return spec, outcome

    def text(self, name: str) -> str:
        path = self.root / name
        return path.read_bytes().decode(errors="replace") if path.exists() else ""

    def store(self) -> dict[str, str]:
        """The store's files as the agent left them, by path, less a corpus that it left alone."""
        return dict(self.json(self.MEMORY).get("after") or {})

    def seeded_store(self) -> SeededStore | None:
        """None unless the store lay outside the project."""
        memory = self.json(self.MEMORY)
        return SeededStore(**memory["seeded"], entries=memory["before"]) if "seeded" in memory else None

    def server_use(self) -> ServerUse | None:
        use = self.json(self.MEMORY).get("server")
        return ServerUse.model_validate(use) if use else None

    def memory_tools(self) -> list[str]:
        return list(use.tools) if (use := self.server_use()) else []

    def json(self, name: str) -> dict[str, Any]:
        return dict(json.loads(self.text(name) or "{}"))

    def call_log(self) -> list[HelperCall]:
        # What follows the last line end is a line that a killed runner did not finish.
        return [HelperCall.model_validate_json(line) for line in self.text(self.CALL_LOG).split("\n")[:-1]]

    def format(self) -> OutputFormat | None:
        text = self.text(self.FORMAT)
        return OutputFormat.model_validate_json(text) if text else None

    def logs(self) -> list[str]:
        return [decode(file.read_bytes()) for file in sorted(self.root.glob(f"{self.LOGS}/*.log"))]

    def gateway_log(self, name: str = GATEWAY_LOG) -> GatewayLog:
        """It is empty if the session had no gateway."""
        file = self.root / name
        return read_log(file) if file.exists() else GatewayLog()

    def transcript(self) -> Transcript | None:
        """None if neither the agent nor the gateway left one that can be read."""
        return with_gateway(self.own_transcript(), self.gateway_log())

    def own_transcript(self) -> Transcript | None:
        # An agent's own files are read afresh, so that a fix to a reader also fixes old runs.
        if native := self.format():
            if native.kind == GATEWAY_FORMAT:
                return None
            start = native.late_errors_from
            late = b"" if start is None else (self.root / self.STDERR).read_bytes()[start:]
            return read_native(
                native.kind, [self.text(self.STDOUT), *self.logs()], late.decode(errors="replace")
            )
        try:
            return read_atif((self.root / self.TRAJECTORY).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
