"""`helper`: another program with the contract of `memory`, which is seeded through its own capture."""

import json
import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pydantic import Field

from memkit import tree
from memkit.errors import MemkitError
from memkit.memory import record_files
from memkit.memory.base import Attachment, SessionStore
from memkit.memory.call_log import HelperCall
from memkit.memory.command import helper_files
from memkit.memory.concurrent_edit import Call
from memkit.memory.external_helper import describe_call
from memkit.memory.helper.record import RECORD_BYTES, Json, as_draft
from memkit.memory.systems.solutions import Solutions
from memkit.models.record import RECORD_FOLDER, Record, Role, record_path
from memkit.sandbox import programs
from memkit.sandbox.base import Sandbox
from memkit.sandbox.process import run_for_output
from memkit.sandbox.workspace import new_workspace, scratch

CALL_S = 60
KEY = "'memory.command'"


class ExternalHelper(Solutions):
    command: list[str] = Field(min_length=1)

    def install_programs(self, protocol_folder: Path) -> list[Path]:
        return list(programs.command_files(self.command, protocol_folder, KEY, self.in_image).values())

    def system_version(self, protocol_folder: Path) -> str:
        files = self.install_programs(protocol_folder)
        # A script in bin/ usually has its code in lib/.
        scripts = [file.resolve() for file in files[0 if self.in_image else 1 :]]
        libraries = [script.parents[1] / "lib" for script in scripts if script.parent.name == "bin"]
        return programs.command_version(files, libraries)

    def convert_record(
        self, record: Record, origin: tree.Tree | None, sandbox: Sandbox, protocol_folder: Path
    ) -> Record:
        draft = as_draft(record.metadata)
        with scratch() as space, new_workspace(space) as workspace:
            project = workspace.project
            tree.write_tree(origin or {}, project)
            if origin is None:  # a helper insists on a file to track, and a note has none
                draft["files"] = [f"{record.id}.md"]
                tree.write_files({draft["files"][0]: record.text.encode()}, project)
            call = self._call(SessionStore(workspace, sandbox, protocol_folder), ["capture"], draft)
            files = project.glob(f"{RECORD_FOLDER}/**/{record.id}.md")
            file = next((file for file in files if tree.stays_inside(file, project)), None)
            content = tree.read_untrusted(file, RECORD_BYTES) if file and not call["exit_code"] else None
        if not (file and content):
            said = json.dumps(call["output"], ensure_ascii=False)[:400]
            raise MemkitError(
                f"the helper of {KEY} did not capture {record.id} as a file under {RECORD_FOLDER}/ "
                f"(it said {said}). It must behave as the `memory` command does; see docs/memory.md."
            )
        stored = {"path": str(file.relative_to(project)), "stored": content.decode(errors="replace")}
        return record.model_copy(update=stored)

    def attach_store(self, store: SessionStore) -> Attachment:
        return Attachment(helper_files(store, self._resolved(store)))

    def captured_records(
        self, contents: Mapping[str, str], calls: Sequence[HelperCall], role: Role, project: tree.Tree
    ) -> list[Record]:
        """Its files may be in any format, so their metadata is taken from its answers in the call log."""
        by_digest = {tree.sha256(text.encode()): path for path, text in contents.items()}
        translated, originals = dict(contents), {}
        for call in calls:
            output, name = call.output or {}, call.captured_id
            path = by_digest.get(str(output.get("digest")))
            if name and path and not contents[path].startswith("---\nrecord: "):
                originals[name] = {"path": path, "stored": contents[path]}
                translated[record_path(Path(name).name)] = record_files.as_ours(output.get("metadata"))
        records = super().captured_records(translated, calls, role, project)
        return [record.model_copy(update=originals.get(record.id)) for record in records]

    def _hash_statuses(self, store: SessionStore, seeded: Sequence[Record]) -> dict[str, str]:
        # Each call is a process, so it is only asked about the task's own records, or else the first.
        found = {record.id: record.evidence_status for record in seeded}
        for record in [record for record in seeded if record.role != "unrelated"] or seeded[:1]:
            output = self._call(store, ["inspect", "--id", record.id])["output"]
            if record.role != "unrelated" or "error" in output:
                found[record.id] = str(output.get("evidenceStatus") or output.get("error"))
        return found

    def _caller(self, store: SessionStore) -> Call:
        return partial(self._call, store)

    def _resolved(self, store: SessionStore) -> list[str]:
        return programs.resolved_command(self.command, store.protocol_folder, KEY, self.in_image)

    def _call(self, store: SessionStore, argv: list[str], draft: Json | None = None) -> Json:
        file = store.workspace.project / f".draft-{secrets.token_hex(6)}.json"
        command = [*self._resolved(store), *argv]
        try:
            if draft:
                file.write_text(json.dumps(draft))
                command += ["--input", file.name]
            command += ["--workspace", str(store.inside.project)]
            ending, stdout, stderr = run_for_output(store.sandbox, command, store.workspace, CALL_S)
        finally:
            file.unlink(missing_ok=True)
        return describe_call(1 if ending.code is None else ending.code, stdout, stderr)
