"""Turns a view into the mounts of a container."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from memkit.errors import MemkitError
from memkit.sandbox.base import Mount
from memkit.sandbox.view import View, holds_system


def refuse_system_folders(paths: Sequence[Path]) -> None:
    for path in filter(holds_system, paths):
        raise MemkitError(
            f"{path} in 'agent.read_paths' would replace the image's own programs with this machine's; "
            "remove it, and install what the agent needs in the image."
        )


def view_mounts(view: View, blanks: Path) -> list[Mount]:
    """What is hidden is covered with an empty file or folder, which is made in `blanks`.

    A tmpfs would not do, since podman fills one with what it covers.
    """
    mounts = []
    for number, (target, (path, shown)) in enumerate(dict(_places(view)).items()):
        if path.exists():  # the study's folder is made only after the proofs
            source = path if shown else blanks / str(number)
            _make_like(path, source)
            mounts.append(Mount(source, target, writable=False))
    return mounts


def make_mount_points(mounts: Sequence[Mount], root: Path) -> None:
    """Those that lie below `root`. The engine would make them as its own user, or fail to."""
    by_target = {mount.target: mount for mount in mounts}
    for mount in mounts:
        outer = next((by_target[place] for place in mount.target.parents if place in by_target), None)
        if outer and outer.source.is_relative_to(root):
            _make_like(mount.source, outer.source / mount.target.relative_to(outer.target))


def _places(view: View) -> Iterator[tuple[Path, tuple[Path, bool]]]:
    """A container cannot be given links, so what was named through one is mounted under that name too."""
    yield from ((path, (path, shown)) for path, shown in view.boundaries)
    for name, real in view.real_paths.items():
        is_mounted = any(map(view.shows, name.parents))  # and its link with it
        if name != real and view.shows(real) and not is_mounted:
            yield name, (real, True)
            below = ((path, shown) for path, shown in view.boundaries if real in path.parents)
            yield from ((name / path.relative_to(real), (path, shown)) for path, shown in below)


def _make_like(original: Path, path: Path) -> None:
    if path.exists() or path.is_symlink():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if original.is_dir():
        path.mkdir()
    else:
        path.touch()
