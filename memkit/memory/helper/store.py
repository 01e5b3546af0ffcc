"""The records of one workspace: reading them, comparing their hashes, and writing them safely."""

import fcntl
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from .record import RECORD_BYTES, HelperError, Json, check_draft, check_id, parse, render, render_body

STORE = "docs/solutions"
LOCK_WAIT_S = 2.0
WORST_FIRST = ("missing", "changed", "unknown", "unchanged")


class RecordFile(NamedTuple):
    path: str
    digest: str
    metadata: Json
    body: str


def _worst(statuses: list[str]) -> str:
    return min(statuses, key=WORST_FIRST.index, default="unknown")


class Store:
    def __init__(self, workspace: Path) -> None:
        if not workspace.is_dir():
            raise HelperError("ENOENT", f"the workspace {workspace} is not a folder; correct --workspace")
        self.workspace = workspace
        self.folder = workspace / STORE
        if self._through_link(STORE, known=""):
            raise HelperError("UNSAFE_PATH", f"{STORE} is reached through a link; make it a real folder")

    def read(self, record_id: str) -> RecordFile:
        path = f"{STORE}/{check_id(record_id)}.md"
        data = self._bytes(path)
        metadata, body = parse(data)
        if metadata["id"] != record_id:
            raise HelperError("MALFORMED_RECORD", f"its id is {metadata['id']}, which is not the file's name")
        return RecordFile(path, hashlib.sha256(data).hexdigest(), metadata, body)

    def read_all(self) -> tuple[list[RecordFile], list[str]]:
        """The records, and a warning for each file that was skipped."""
        records, warnings = [], []
        for name in sorted(file.name for file in self.folder.glob("*.md")):
            try:
                records.append(self.read(name.removesuffix(".md")))
            except (HelperError, OSError) as error:
                warnings.append(f"Skipped {STORE}/{name}: {error}")
        return records, warnings

    def describe(self, record: RecordFile) -> Json:
        """The record as a result, with its tracked files compared to the workspace as it is now."""
        metadata = record.metadata
        files = [{"path": file["path"], "status": self._status(file)} for file in metadata["files"]]
        consistent = "note" in metadata or record.body.strip() == render_body(metadata).strip()
        warnings = [f"{file['path']}: {file['status']}" for file in files if file["status"] != "unchanged"]
        if warnings:
            warnings.append(
                "The code may have moved on since this was written; read it before you rely on this."
            )
        if not consistent:
            warnings.append("The body was edited and no longer agrees with the front matter.")
        return {
            **{name: metadata[name] for name in ("id", "title", "tags")},
            "path": record.path,
            "digest": record.digest,
            "contentStatus": "consistent" if consistent else "modified",
            "warnings": warnings,
            "summary": {name: metadata[name] for name in ("problem", "whenToUse", "resolution")},
            "evidence": metadata["verification"],
            "evidenceStatus": _worst([file["status"] for file in files]),
            "changedFiles": [file["path"] for file in files if file["status"] in ("changed", "missing")],
            "evidenceFiles": files,
        }

    def evidence_status(self, metadata: Json) -> str:
        return _worst([self._status(file) for file in metadata["files"]])

    def capture(self, draft: object, replace: str | None = None, now: str | None = None) -> RecordFile:
        fields = check_draft(draft)
        files = [{"path": path, "sha256": self._hash_tracked(path)} for path in fields["files"]]
        now = now or time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        metadata = {"schemaVersion": 1, **fields, "files": files, "createdAt": now, "updatedAt": now}
        if len(render(metadata)) > RECORD_BYTES:
            raise HelperError("TOO_LARGE", f"the record would be over {RECORD_BYTES} bytes; shorten it")
        record_id = fields["id"]
        target = self.folder / f"{record_id}.md"
        with self._locked():
            if replace is not None:
                current = self.read(record_id)
                if current.digest != replace.lower():
                    raise HelperError(
                        "CONFLICT",
                        f"{record_id} has changed since that digest; inspect it again, merge your change "
                        "into what it says now, and pass the new digest",
                    )
                metadata["createdAt"] = current.metadata["createdAt"]
            elif os.path.lexists(target):
                raise HelperError(
                    "ALREADY_EXISTS",
                    f"{record_id} exists; to update it, inspect it and pass --replace DIGEST",
                )
            partial = self.folder / f".{record_id}.partial"
            partial.unlink(missing_ok=True)
            with partial.open("xb") as file:
                file.write(render(metadata))
            partial.replace(target)
            return self.read(record_id)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # The kernel holds this lock for the process, so it cannot outlive a holder that is killed.
        self.folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.folder, os.O_RDONLY)
        deadline = time.monotonic() + LOCK_WAIT_S
        try:
            while True:
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise HelperError("RECORD_LOCKED", "another capture is writing; try again") from None
                    time.sleep(0.02)
            yield
        finally:
            os.close(descriptor)

    # These run for every record, where pathlib would take a third of a recall's time.
    def _through_link(self, path: str, known: str = STORE) -> bool:
        while path not in ("", known):
            if os.path.islink(f"{self.workspace}/{path}"):
                return True
            path = path.rpartition("/")[0]
        return False

    def _regular_file(self, path: str) -> tuple[str, int]:
        """Its whole path and its size."""
        file = f"{self.workspace}/{path}"
        try:
            status = None if self._through_link(path.rpartition("/")[0]) else os.lstat(file)
        except (FileNotFoundError, NotADirectoryError):
            raise HelperError("ENOENT", f"{path} does not exist") from None
        if status is None or stat.S_ISLNK(status.st_mode):
            raise HelperError("UNSAFE_PATH", f"{path} is a link or lies behind one; name the real file")
        if not stat.S_ISREG(status.st_mode):
            raise HelperError("UNSAFE_PATH", f"{path} is not a regular file")
        return file, status.st_size

    def _bytes(self, path: str) -> bytes:
        file, size = self._regular_file(path)
        if size > RECORD_BYTES:
            raise HelperError("TOO_LARGE", f"{path} is over {RECORD_BYTES} bytes")
        with open(file, "rb", buffering=0) as stream:
            return stream.read()

    def _hash_tracked(self, path: str) -> str:
        with open(self._regular_file(path)[0], "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _status(self, file: Json) -> str:
        try:
            return "unchanged" if self._hash_tracked(file["path"]) == file["sha256"] else "changed"
        except HelperError as error:
            return "missing" if error.code == "ENOENT" else "unknown"
        except OSError:
            return "unknown"
