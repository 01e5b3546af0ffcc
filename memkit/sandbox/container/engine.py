"""Finds a working engine, and learns what memkit needs to know about an image."""

import csv
import io
import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from memkit.errors import MemkitError
from memkit.sandbox.base import Mount
from memkit.sandbox.container.relay import START_S
from memkit.sandbox.container.table import ContainerTable
from memkit.sandbox.workspace import scratch

ENGINES = ("podman", "docker")
ISOLATION = (
    *("--rm", "--pull=never", "--init=false", "--no-healthcheck", "--stop-timeout=0", "--label=memkit"),
    *("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--workdir=/"),
    *("--tmpfs=/tmp:rw,exec,mode=1777", "--tmpfs=/run/memkit:rw,mode=1777", "--hostname=localhost"),
    "--log-driver=none",  # or the engine would keep a copy of all traffic, with its secrets
    "--security-opt=label=disable",  # SELinux would otherwise need the user's own files relabelled
)
OWN_VARIABLES = ("PATH", "HOME", "TMPDIR", "LANG", "TZ", "TERM", "HOSTNAME", "container")
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# A project may need an older `python3` than memkit's own programs do.
FIND_PYTHON = """for name in python3 /usr/bin/python3 python3.14 python3.13 python3.12 python3.11; do
    "$name" -I -S -c "$0" 2>/dev/null && exit
done
echo null"""
DESCRIBE = """import ctypes, json, os, platform, shutil, sys
assert sys.version_info >= (3, 11)
try:
    open("/session/made", "w").close()
except OSError:
    pass
print(json.dumps({
    "python": sys.executable,
    "python_version": platform.python_version(),
    "python_names": [name for name in ("python3", "python") if shutil.which(name)],
    "system": platform.system() + " " + platform.machine(),
    "uid": os.getuid(),
    "gid": os.getgid(),
    "passwd": open("/etc/passwd", errors="replace").read() if os.path.exists("/etc/passwd") else "",
}))"""


class Contents(BaseModel, frozen=True):
    """What a container of an image says about itself."""

    python: str
    python_version: str
    python_names: list[str]
    system: str
    uid: int
    gid: int
    passwd: str


@dataclass(frozen=True)
class Image:
    name: str
    digest: str  # its ID, which no later tag or pull changes
    path: list[str]
    env: dict[str, str]
    user_options: Sequence[str]
    contents: Contents


@dataclass(frozen=True)
class Engine:
    program: str
    args: Sequence[str]

    @property
    def name(self) -> str:
        return Path(self.program).name

    def run_line(self, options: Iterable[str], digest: str, command: Sequence[str]) -> list[str]:
        first, *rest = command
        return [self.program, "run", *ISOLATION, *options, *self.args, f"--entrypoint={first}", digest, *rest]

    def examine(self, name: str) -> Image:
        """Starts one container, or more if the first is not given the right user."""
        found = _ask([self.program, "image", "inspect", name])
        if found.returncode:
            raise MemkitError(
                f"{self.name} has no image {name} ({last_words(found.stderr)}). memkit downloads none; "
                f"build it, or run `{self.name} pull {name}`. See docs/containers.md."
            )
        description = json.loads(found.stdout)[0]
        digest = "sha256:" + description["Id"].removeprefix("sha256:")
        env = dict(one.partition("=")[::2] for one in (description["Config"] or {}).get("Env") or [])
        path = env.get("PATH", DEFAULT_PATH).split(":")
        env = {key: value for key, value in env.items() if key not in OWN_VARIABLES}
        problems = []
        for options in self._ways_to_be_the_user():
            if isinstance(contents := self._try(name, digest, options), Contents):
                return Image(name, digest, path, env, options, contents)
            problems.append(contents)
        raise MemkitError(problems[-1])

    def _ways_to_be_the_user(self) -> list[tuple[str, ...]]:
        """Which is right depends on how the engine was set up, so the owner of a file decides."""
        user = f"--user={os.getuid()}:{os.getgid()}"
        rootless_podman = [("--userns=keep-id", user)] if self.name == "podman" and os.getuid() else []
        # In rootless Docker, the container's root is the user.
        return [*rootless_podman, ("--userns=host", user), *([("--user=0:0",)] if os.getuid() else [])]

    def _try(self, name: str, digest: str, user_options: Sequence[str]) -> Contents | str:
        """Gives the problem instead, if another user may help."""
        with scratch() as folder:
            options = [*user_options, "--network=none", mount_option(Mount(folder, Path("/session"), True))]
            result = _ask(self.run_line(options, digest, ["/bin/sh", "-c", FIND_PYTHON, DESCRIBE]))
            is_users = (folder / "made").exists() and (folder / "made").stat().st_uid == os.getuid()
        if result.stdout.strip() == "null":
            raise MemkitError(
                f"the image {name} has no Python 3.11 or later with its whole standard library, which "
                "memkit's own programs need; install the package python3 in it."
            )
        try:
            contents = Contents.model_validate_json(result.stdout)
        except ValidationError:
            return (
                f"{self.name} cannot start a container of {name} ({last_words(result.stderr)}). Check "
                f"'container.args', that the image has /bin/sh, and that {folder.parent} can be mounted."
            )
        if not is_users:
            return (
                f"a file that a container of {name} writes in {folder.parent} does not arrive as yours. Let "
                f"{self.name} share that folder, or set TMPDIR to one that it shares. An engine on another "
                "machine cannot be used."
            )
        return contents


def find_engine(table: ContainerTable) -> Engine:
    problems = []
    for name in [table.engine] if table.engine else ENGINES:
        if not (program := shutil.which(name)):
            problems.append(f"{name} is not installed")
        elif (result := _ask([program, "ps", "--quiet", "--filter=label=memkit"])).returncode:
            problems.append(f"{name} does not work ({last_words(result.stderr)})")
        else:
            return Engine(str(Path(program).absolute()), table.args)
    raise MemkitError(
        f"there is no engine for containers: {', and '.join(problems)}. Install "
        f"{table.engine or 'podman or Docker'} and start it; see docs/containers.md."
    )


def mount_option(mount: Mount) -> str:
    """Unlike --volume, this takes any path, and does not create a source that is missing."""
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
    line = io.StringIO()
    csv.writer(line).writerow(fields if mount.writable else [*fields, "readonly"])
    return f"--mount={line.getvalue().removesuffix(csv.excel.lineterminator)}"


def last_words(errors: str) -> str:
    lines = [line for line in errors.splitlines() if line.strip() and "--help'" not in line]
    return " ".join(" ".join(lines[-2:]).split())[-400:] or "it gave no reason"


def _ask(line: Sequence[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            line, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=START_S
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(line, 1, "", f"no answer within {START_S} s")
