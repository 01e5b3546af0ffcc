"""Finds the fixtures and protocols that ship with memkit."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package; a checkout has them beside it.
BUNDLE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
SHIPPED = "memkit:"  # in a protocol or a command, this comes before the name of something shipped
