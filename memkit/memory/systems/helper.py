"""`helper`: another program with the contract of `memory`, which is seeded through its own capture."""

import io
import json
import secrets
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from memkit import tree
from memkit.errors import MemkitError
from memkit.memory.external_helper import describe_call
from memkit.memory.helper.record import RECORD_BYTES, Json, as_draft
from memkit.memory.helper.store import STORE
from memkit.memory.systems.solutions import Solutions
from memkit.models.record import Record
from memkit.redact import Redactor
from memkit.sandbox.base import Sandbox
from memkit.sandbox.output import CappedOutput
from memkit.sandbox.programs import command_files, command_version
from memkit.sandbox.workspace import Workspace, new_workspace

CALL_S = 60
KEY = "'memory.command'"


class ExternalHelper(Solutions):
    command: list[str] = Field(min_length=1)

    def programs(self, protocol_folder: Path) -> list[Path]:
        return list(command_files(self.command, protocol_folder, KEY).values())

    def system_version(self, protocol_folder: Path) -> str:
        programs = self.programs(protocol_folder)
        # A script in bin/ usually has its code in lib/.
        script = programs[-1].resolve()
        library = script.parents[1] / "lib" if len(programs) > 1 and script.parent.name == "bin" else None
        return command_version(programs, [library] if library else [])

    def helper_command(self, protocol_folder: Path) -> list[str]:
        files = command_files(self.command, protocol_folder, KEY)
        return [str(files.get(place, word)) for place, word in enumerate(self.command)]


def call_helper(
    command: Sequence[str], sandbox: Sandbox, workspace: Workspace, argv: list[str], draft: Json | None = None
) -> Json:
    """The kit's own call, which is on no tape. Gives `exit_code` and `output`."""
    file = workspace.project / f".draft-{secrets.token_hex(6)}.json"
    stdout, stderr = io.BytesIO(), io.BytesIO()
    try:
        if draft:
            file.write_text(json.dumps(draft))
        ending = sandbox.run(
            [
                *command,
                *argv,
                *(["--input", file.name] if draft else []),
                "--workspace",
                str(sandbox.inside(workspace).project),
            ],
            workspace,
            env={},
            timeout_s=CALL_S,
            stdout=CappedOutput(stdout, Redactor({})),
            stderr=CappedOutput(stderr, Redactor({})),
        )
    finally:
        file.unlink(missing_ok=True)
    return describe_call(1 if ending.code is None else ending.code, stdout.getvalue(), stderr.getvalue())


def capture_through(
    command: Sequence[str], record: Record, origin: tree.Tree | None, sandbox: Sandbox, space: Path
) -> Record:
    """The record with the file that the helper writes for it in `origin`, the code that it was learned on."""
    draft = as_draft(record.metadata)
    with new_workspace(space) as workspace:
        tree.write_tree(origin or {}, workspace.project)
        if origin is None:  # a helper insists on a file to track, and a note has none
            draft["files"] = [f"{record.id}.md"]
            tree.write_files({draft["files"][0]: record.text.encode()}, workspace.project)
        call = call_helper(command, sandbox, workspace, ["capture"], draft)
        found = [
            file
            for file in workspace.project.glob(f"{STORE}/**/{record.id}.md")
            if tree.stays_inside(file, workspace.project)
        ]
        content = tree.read_untrusted(found[0], RECORD_BYTES) if found and not call["exit_code"] else None
        if not content:
            said = json.dumps(call["output"], ensure_ascii=False)[:400]
            raise MemkitError(
                f"the helper of {KEY} did not capture {record.id} as a file under {STORE}/ (it said {said}); "
                "see that it keeps the contract of `memory`."
            )
        path = str(found[0].relative_to(workspace.project))
    return record.model_copy(update={"path": path, "stored": content.decode(errors="replace")})
