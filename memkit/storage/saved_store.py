"""store.zip: the memory that one step of a chain hands on, and its notes before and after that step."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from memkit import tree
from memkit.errors import MemkitError
from memkit.models.chain import Note
from memkit.storage.run_folder import RunFolder

LISTING, SYSTEM, PROJECT = "notes.json", "system/", "project/"


class DamagedStore(MemkitError):
    pass


class Listing(BaseModel, frozen=True):
    before: dict[str, Note]
    after: dict[str, Note]
    instructions: str | None = None  # if the memory is kept in the instruction file


@dataclass(frozen=True)
class SavedStore:
    listing: Listing
    system: Mapping[str, bytes]  # what the memory system's `save_store` wrote
    project: Mapping[str, bytes]  # memory in the project, outside the folders that the system declares

    def packed(self) -> bytes:
        with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(LISTING, self.listing.model_dump_json(indent=1))
            for prefix, files in ((SYSTEM, self.system), (PROJECT, self.project)):
                for name, content in files.items():
                    archive.writestr(prefix + name, content)
        return packed.getvalue()

    @staticmethod
    def of(packed: bytes) -> "SavedStore":
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        system, project = (
            {name.removeprefix(prefix): data for name, data in files.items() if name.startswith(prefix)}
            for prefix in (SYSTEM, PROJECT)
        )
        return SavedStore(Listing.model_validate_json(files[LISTING]), system, project)


def read_packed(folder: RunFolder) -> bytes:
    """The file as the session wrote it."""
    file, outcome = folder.root / folder.STORE, folder.outcome()
    packed = file.read_bytes() if file.is_file() else None
    if packed is None or not outcome or tree.sha256(packed) != outcome.store_sha256:
        raise DamagedStore(f"{file} is {'missing' if packed is None else 'damaged'}")
    return packed


def read_listing(folder: RunFolder) -> Listing:
    return SavedStore.of(read_packed(folder)).listing
