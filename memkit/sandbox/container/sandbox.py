"""The Sandbox whose programs all come from an image."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self

from memkit import tree
from memkit.errors import MemkitError
from memkit.sandbox.archive import archive
from memkit.sandbox.base import ROOT_INSIDE, Command, Mount, Port, Sandbox, reported_exit_code
from memkit.sandbox.container import relay
from memkit.sandbox.container.engine import Engine, Image, find_engine, last_words, mount_option
from memkit.sandbox.container.init import SOCKETS
from memkit.sandbox.container.mounts import make_mount_points, refuse_system_folders, view_mounts
from memkit.sandbox.container.table import ContainerTable
from memkit.sandbox.view import View, build_view
from memkit.sandbox.workspace import Workspace

INIT = Path("/run/memkit/init.pyz")
MODULES = ("listen.py", *(f"container/{name}.py" for name in ("__init__", "streams", "relay", "init")))


@dataclass(frozen=True)
class Container(Sandbox):
    isolates: ClassVar[bool] = True
    has_own_programs: ClassVar[bool] = True
    shell: ClassVar[tuple[str, ...]] = ("/bin/sh", "-c", 'exec "$@"', "sh")  # init.py is process 1

    # `configured` fills these in.
    engine: Engine = Engine("", ())  # noqa: RUF009 - it is frozen
    known_images: Mapping[str, Image] = field(default_factory=dict)
    chosen: str = ""

    @property
    def name(self) -> str:
        return "container" if type(self) is Container else super().name

    @property
    def image(self) -> Image:
        return self.known_images[self.chosen]

    @classmethod
    def view_of(
        cls,
        hidden_paths: Collection[Path],
        programs: Collection[Path] = (),
        read_paths: Sequence[Path] = (),
        tools: Collection[Path] = (),
    ) -> View:
        refuse_system_folders(read_paths)
        return build_view(hidden_paths, programs, read_paths, with_system=False)

    def configured(self, table: ContainerTable, images: Sequence[str | None]) -> Self:
        if not (table.image or (images and all(images))):
            raise MemkitError(
                "'container.image' is missing; name an image under [container], or in each fixture.toml. "
                "`memkit containerfile` prints the recipe of one that has the agents."
            )
        engine, names = find_engine(table), list(dict.fromkeys(filter(None, [table.image, *images])))
        known = {name: engine.examine(name) for name in names}
        return replace(self, engine=engine, known_images=known, chosen=names[0])

    def with_image(self, name: str | None) -> Self:
        return replace(self, chosen=name) if name else self

    @property
    def image_name(self) -> str:
        return self.chosen

    @property
    def images(self) -> dict[str, str]:
        return {name: image.digest for name, image in self.known_images.items()}

    @property
    def description(self) -> str:
        images = ", ".join(f"{name} ({digest[:19]})" for name, digest in self.images.items())
        return f"{self.name}, with {self.engine.name} and {images}"

    @property
    def python(self) -> str:
        return self.image.contents.python

    @property
    def python_names(self) -> list[str]:
        return self.image.contents.python_names

    @property
    def system(self) -> dict[str, str]:
        contents = self.image.contents
        return {"python": contents.python_version, "system": contents.system, "image": self.image.digest}

    @property
    def variables(self) -> Mapping[str, str]:
        return self.image.env

    def depends_on(self) -> list[Path | str] | None:
        # The engine's arguments, like a subclass, may bring in any file or variable.
        if type(self) is not Container or self.engine.args:
            return None
        return [Path(self.engine.program), repr(self.image)]

    def search_path(self, workspace: Workspace) -> str:
        return ":".join([*map(str, self.inside(workspace).programs), *self.image.path])

    def socket_address(self, workspace: Workspace, name: str) -> Path:
        return SOCKETS / name

    def open_port(self, arguments: list[str], port: Port, workspace: Workspace) -> list[str]:
        return arguments

    def wrap(self, command: Command) -> list[str]:
        kit = next(mount.source for mount in command.mounts if mount.target == ROOT_INSIDE / "kit")
        # A workspace may have two commands at once. The relay removes this folder.
        folder, name = Path(tempfile.mkdtemp(prefix="", dir=kit.parent)), f"memkit-{secrets.token_hex(8)}"
        tree.write_files({"relay.pyz": _program("relay"), INIT.name: _program("init")}, folder)
        mounts = [
            Mount(folder / INIT.name, INIT, writable=False),
            *self._account(folder),
            *view_mounts(self.view, folder),
            *command.mounts,
        ]
        make_mount_points(mounts, kit.parent)
        options = [
            *("--interactive", f"--name={name}", f"--network={'host' if command.network else 'none'}"),
            *self.image.user_options,
            *map(mount_option, mounts),
        ]
        port = command.port
        sockets = {
            file.name: str(file)
            for file in kit.iterdir()
            if file.is_socket() and not (port and file == port.server)
        }
        settings = {
            "run": self.engine.run_line(options, self.image.digest, [self.python, "-ISB", str(INIT)]),
            "remove": [self.engine.program, "rm", "--force", "--volumes", name],
            "runner": os.getpid(),
            "status_fd": command.status_fd,
            "sockets": sockets,
            "port_server": port and str(port.server),
            "job": {"folder": str(command.folder), "port": port and port.number, "sockets": list(sockets)},
        }
        (folder / relay.SETTINGS).write_text(json.dumps(settings))
        return [sys.executable, "-ISB", str(folder / "relay.pyz"), *command.arguments]

    def wrapper_environment(self, command: Command) -> dict[str, str]:
        own = {name: value for name, value in os.environ.items() if not name.startswith(relay.INSIDE)}
        return own | {relay.INSIDE + name: value for name, value in command.env.items()}

    def is_running(self, status: bytes) -> bool:
        return _reports(status).keys() == {"started"}

    def end(self, process: subprocess.Popen[bytes]) -> None:
        while process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.terminate()  # the relay then removes the container
                process.wait(0.5)

    def failure(self, status: bytes) -> str | None:
        reports = _reports(status)
        if "exit-code" in reports:
            return None
        if "failure" not in reports:
            return "memkit's link to the container was ended from outside"
        said = f" ({last_words(reports['said'])})" if reports["said"].strip() else ""
        return f"{reports['failure']}{said}; check that {self.engine.name} works and has {self.image.name}"

    def exit_code(self, returncode: int, status: bytes) -> int | None:
        return reported_exit_code(status)

    def _account(self, folder: Path) -> list[Mount]:
        """Docker gives the user no entry in /etc/passwd, and Node's os.userInfo() fails without one."""
        contents = self.image.contents
        if any(line.split(":")[2:3] == [str(contents.uid)] for line in contents.passwd.splitlines()):
            return []
        entry = f"agent:x:{contents.uid}:{contents.gid}::{ROOT_INSIDE}/home:/bin/sh"
        (folder / "passwd").write_text("\n".join([*contents.passwd.splitlines(), entry, ""]))
        return [Mount(folder / "passwd", Path("/etc/passwd"), writable=False)]


def containerfile() -> str:
    """The recipe of an image that has every agent with an adapter, each at its tested version."""
    return Path(__file__).with_name("Containerfile").read_text(encoding="utf-8")


@cache
def _program(entry: str) -> bytes:
    sources = {f"sandbox/{name}": (Path(__file__).parents[1] / name).read_bytes() for name in MODULES}
    start = f"from sandbox.container.{entry} import main\nmain()\n".encode()
    return archive({"__main__.py": start, "sandbox/__init__.py": b"", **sources})


def _reports(status: bytes) -> dict[str, Any]:
    whole_lines = status.split(b"\n")[:-1]
    return {key: value for line in whole_lines for key, value in json.loads(line).items()}
