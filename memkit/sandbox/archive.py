"""Packs a program of memkit's own into one file, which is quick to put in a room."""

import io
import marshal
import zipfile
from collections.abc import Mapping
from functools import lru_cache
from importlib.util import MAGIC_NUMBER, source_hash

UNCHECKED_HASH = (1).to_bytes(4, "little")  # PEP 552: valid whatever the source file's date


def archive(modules: Mapping[str, bytes]) -> bytes:
    """A zip of these modules. It holds their bytecode, as Python cannot cache that."""
    return _packed(tuple(modules.items()))


@lru_cache(maxsize=8)
def _packed(modules: tuple[tuple[str, bytes], ...]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as files:
        for name, source in modules:
            files.writestr(zipfile.ZipInfo(name), source)
            files.writestr(zipfile.ZipInfo(f"{name}c"), _compiled(name, source))
    return packed.getvalue()


@lru_cache(maxsize=64)
def _compiled(name: str, source: bytes) -> bytes:
    code = compile(source, name, "exec", dont_inherit=True, optimize=0)
    return MAGIC_NUMBER + UNCHECKED_HASH + source_hash(source) + marshal.dumps(code)
