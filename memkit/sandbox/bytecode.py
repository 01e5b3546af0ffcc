"""Compiles the programs that memkit copies into a room, where Python cannot cache their bytecode itself."""

import marshal
import sys
from collections.abc import Mapping
from functools import cache
from importlib.util import MAGIC_NUMBER, source_hash
from pathlib import PurePosixPath

UNCHECKED_HASH = (1).to_bytes(4, "little")  # PEP 552: valid whatever the source file's date


def with_bytecode(sources: Mapping[str, bytes]) -> dict[str, bytes]:
    files = dict(sources)
    for name, source in sources.items():
        path = PurePosixPath(name)
        files[f"{path.parent}/__pycache__/{path.stem}.{sys.implementation.cache_tag}.pyc"] = _compiled(
            name, source
        )
    return files


@cache
def _compiled(name: str, source: bytes) -> bytes:
    code = compile(source, name, "exec", dont_inherit=True, optimize=0)
    return MAGIC_NUMBER + UNCHECKED_HASH + source_hash(source) + marshal.dumps(code)
