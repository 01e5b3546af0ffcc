"""Packs a program of memkit's own into one file that Python can run in a workspace."""

import io
import zipfile
from collections.abc import Mapping


def archive(modules: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as files:
        for name, source in modules.items():
            files.writestr(zipfile.ZipInfo(name), source)  # undated, so it is the same in every run
    return packed.getvalue()
