"""Plays the colleague who changes a record just before the agent replaces it."""

from dataclasses import dataclass
from pathlib import Path

from memkit.memory.helper.record import HelperError, Json
from memkit.memory.helper.store import Store
from memkit.memory.tape import HelperCall


@dataclass
class Colleague:
    workspace: Path
    record_id: str
    addition: str
    done: bool = False

    def before_call(self, call: HelperCall) -> HelperCall | None:
        """Acts once, on the first replacement that would have succeeded, and says what it did."""
        if self.done or call.command != "capture":
            return None
        try:
            store = Store(self.workspace)
            record = store.read(self.record_id)
            if record.digest not in " ".join(call.argv).lower():
                return None
            draft: Json = record.metadata | {"files": [file["path"] for file in record.metadata["files"]]}
            draft["whenToUse"] += f" {self.addition}"
            changed = store.capture(draft, replace=record.digest)
        except (HelperError, OSError):
            return None  # the agent has wrecked the record or its files, which the judges will see
        self.done = True
        output = {"id": self.record_id, "digest": changed.digest}
        argv = ["capture", "--replace", record.digest]
        return HelperCall(at_s=call.at_s, by="kit", argv=argv, draft=draft, exit_code=0, output=output)
