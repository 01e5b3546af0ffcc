"""Watches a project's folder while the agent runs, and notes when each file changes."""

import contextlib
import os
import select
import stat
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from inotify_simple import Event, INotify, flags

from memkit import tree
from memkit.models.activity import Period
from memkit.passages import TEXT_BYTES

EVENTS = flags.CLOSE_WRITE | flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
NEW_FOLDERS = 500  # an agent may install thousands
DEEPEST = 50  # levels of folders
INSTALLED = frozenset({"node_modules", "site-packages"})
CLOCK_TICK_S = 0.02  # a file's date may be this much earlier than its change


@dataclass
class Change:
    first: Period
    last: Period
    first_text: str  # after the first change; empty for a file that is new, gone or large


@dataclass
class Watched:
    session: Period | None = None  # None: the folder was not watched, or some events were lost
    changes: dict[str, Change] = field(default_factory=dict)


@contextlib.contextmanager
def watching_edits(root: Path, project: tree.Tree) -> Iterator[Watched]:
    """The result is filled in when the block ends. `root` holds a fresh copy of `project`."""
    watched, began = Watched(), time.time()
    with contextlib.ExitStack() as stack:
        try:
            watcher = _Watcher(stack.enter_context(INotify()), root, project)
        except (OSError, AttributeError):  # the user's limit on watches is reached, or this is not Linux
            watcher = None
        if watcher:
            stack.enter_context(watcher.running())
        yield watched
    if watcher and watcher.saw_the_end and not watcher.lost_events:
        watched.session, watched.changes = (began, time.time()), watcher.changes


class _Watcher:
    def __init__(self, inotify: INotify, root: Path, project: tree.Tree) -> None:
        self.changes: dict[str, Change] = {}
        self.lost_events = self.saw_the_end = False
        self._inotify, self._root, self._project = inotify, root, project
        self._contents: dict[str, str | None] = {}  # of the project's files, as last seen
        self._folders: dict[int, str] = {}
        self._spare_watches = NEW_FOLDERS
        for name in ("", *(name for name, entry in project.items() if entry.kind == "folder")):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # a dependency took its place
                self._watch(name)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        ended, end = os.pipe()
        thread = threading.Thread(target=self._follow, args=[ended], daemon=True)
        thread.start()
        try:
            yield
        finally:
            os.close(end)
            thread.join()
            os.close(ended)

    def _follow(self, ended: int) -> None:
        poller = select.poll()
        for descriptor in (self._inotify.fileno(), ended):
            poller.register(descriptor, select.POLLIN)
        while True:
            is_last = ended in dict(poller.poll())
            for event in self._inotify.read(timeout=0):
                # The file may have gone again, which brings an event of its own.
                with contextlib.suppress(OSError):
                    self._handle(event)
            if is_last:
                self.saw_the_end = True
                return

    def _watch(self, name: str) -> None:
        mask = EVENTS | flags.ONLYDIR | flags.DONT_FOLLOW
        self._folders[self._inotify.add_watch(self._root / name, mask)] = name

    def _handle(self, event: Event) -> None:
        self.lost_events |= bool(event.mask & flags.Q_OVERFLOW)
        if event.name and event.wd in self._folders:
            name = os.path.join(self._folders[event.wd], event.name)  # noqa: PTH118
            # A file that is being written again is still empty; its closing says whether it changed.
            if not (event.mask == flags.CREATE and name in self._project and (self._root / name).is_file()):
                self._look_at(name)

    def _look_at(self, name: str) -> None:
        path = self._root / name
        if path.name in tree.IGNORED or not tree.stays_inside(path.parent, self._root):
            return
        status = path.lstat() if os.path.lexists(path) else None
        if status and stat.S_ISDIR(status.st_mode):
            self._enter(name)
        elif name in self._project:
            content = _content(path, status)
            if content != self._contents.get(name, self._project[name].content):
                self._contents[name] = content
                self._note(name, tree.read_untrusted(path, TEXT_BYTES) or b"")
        elif status:
            self._note(name, b"")

    def _enter(self, name: str) -> None:
        """A new folder may have been filled before it is watched."""
        if self._spare_watches and name.count("/") < DEEPEST and name.rpartition("/")[2] not in INSTALLED:
            self._spare_watches -= 1
            self._watch(name)
            for child in (self._root / name).iterdir():
                self._look_at(f"{name}/{child.name}")

    def _note(self, name: str, content: bytes) -> None:
        # The kernel's own date, since this thread may have had to wait. A deletion dates the folder.
        places = (self._root / one for one in (name, *tree.parents(name), ""))
        at = next(filter(os.path.lexists, places), self._root).lstat().st_ctime
        period = at, max(at, min(time.time(), at + CLOCK_TICK_S))
        self.changes.setdefault(name, Change(period, period, content.decode(errors="replace"))).last = period


def _content(path: Path, status: os.stat_result | None) -> str | None:
    """As `FileEntry.content` has it. None for a file that is gone, or that cannot be the project's."""
    if status and stat.S_ISLNK(status.st_mode):
        return str(path.readlink())
    content = tree.read_untrusted(path, 64 * TEXT_BYTES)
    return None if content is None else tree.sha256(content)
