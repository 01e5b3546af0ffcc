"""A folder of the user's own modules, as a new Python would find it each time."""

import importlib
import sys

import pytest

from tests.lab import write


class UserModules:
    def __init__(self, root):
        self.root = root

    def save(self, files):
        write(self.root, files)
        self.forget()

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.save({name: text.replace(old, new)})

    def forget(self):
        for name in [name for name in sys.modules if name.startswith("my_")]:
            del sys.modules[name]
        importlib.invalidate_caches()


@pytest.fixture
def modules(tmp_path, monkeypatch):
    folder = UserModules(tmp_path / "code")
    (folder.root / "site-packages").mkdir(parents=True)
    monkeypatch.syspath_prepend(folder.root / "site-packages")
    monkeypatch.syspath_prepend(folder.root)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # it would outlast an edit in the same second
    yield folder
    folder.forget()
