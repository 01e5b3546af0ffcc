"""Packs a program of memkit's own into one file that Python can run in a workspace."""

import importlib.util
import io
import marshal
import zipfile
from collections.abc import Mapping

NEVER_STALE = b"\x01\0\0\0"  # the flags of a .pyc that is not compared with its source (PEP 552)


def archive(modules: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as files:
        for name, source in modules.items():
            files.writestr(zipfile.ZipInfo(name), source)  # undated, so it is the same in every run
    return packed.getvalue()


def with_bytecode(modules: Mapping[str, bytes]) -> dict[str, bytes]:
    """Python caches nothing for an archive, so it would compile these at each start.

    Another version of Python, as in an image, skips the bytecode and uses the source.
    """
    compiled = {}
    for name, source in modules.items():
        header = importlib.util.MAGIC_NUMBER + NEVER_STALE + importlib.util.source_hash(source)
        code = compile(source, name, "exec", dont_inherit=True, optimize=0)
        compiled[f"{name}c"] = header + marshal.dumps(code)
    return {**modules, **compiled}
