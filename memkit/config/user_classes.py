"""Turns a mistake in a user's Agent, MemorySystem or Sandbox class into a plain message."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any

from memkit.agents.base import Agent
from memkit.errors import MemkitError, cause_of, is_users_module, naming
from memkit.memory.base import MemorySystem
from memkit.sandbox.base import Sandbox
from memkit.sandbox.process import Interrupted

INTERFACES = (Agent, MemorySystem, Sandbox)
WRONG_ARGUMENTS = re.compile(r"(\w+)\.(\w+)\(\) (takes|missing|got) ")


@contextmanager
def explaining_user_errors() -> Iterator[None]:
    """Any other exception passes unchanged, so that a fault of memkit's own keeps its traceback."""
    try:
        yield
    except (MemkitError, Interrupted):
        raise
    except (Exception, SystemExit) as error:
        if not (found := _method_that_raised(error)):
            raise
        cls, method, start = found
        raise MemkitError(
            f"the method `{method}` of {cls.__module__}:{cls.__qualname__} raised "
            f"{cause_of(error, start)}; correct that."
        ) from error


def checked_call(owner: Agent | MemorySystem, method: str, *arguments: Any, returns: type) -> Any:
    """A forgotten `return` would otherwise fail later, in code that does not name the class."""
    if not isinstance(value := getattr(owner, method)(*arguments), returns):
        raise MemkitError(
            f"the method `{method}` of {owner.kind} returned {value!r}; its result must be of the type "
            f"{returns.__name__}."
        )
    return value


def version_of(agent: Agent, sandbox: Sandbox, protocol_folder: Path) -> str:
    """A study has one version of its agent, so each of its images must have the same."""
    if not sandbox.images or not agent.in_image:
        return str(checked_call(agent, "version", protocol_folder, returns=str))
    versions: dict[str, str] = {}
    for name in sandbox.images:
        with naming(f"the image {name}"):
            versions[name] = checked_call(
                agent, "version_in", sandbox.with_image(name), protocol_folder, returns=str
            )
    if len(set(versions.values())) > 1:
        listed = ", ".join(f"{version} in {name}" for name, version in versions.items())
        raise MemkitError(f"{agent.kind} has the version {listed}; install the same one in each image.")
    return versions.popitem()[1]


def programs_of(owner: Agent | MemorySystem, protocol_folder: Path) -> list[Path]:
    method = "programs" if isinstance(owner, Agent) else "install_programs"
    return [Path(one) for one in checked_call(owner, method, protocol_folder, returns=Iterable)]


def _method_that_raised(error: BaseException) -> tuple[type, str, TracebackType | None] | None:
    """The outermost one, which is the one that memkit called."""
    step = error.__traceback__
    while step:
        frame = step.tb_frame
        if is_users_module(frame.f_globals.get("__name__", "")) and (found := _method_of(frame)):
            return *found, step
        step = step.tb_next
    # A call with the wrong arguments fails before the method has a frame.
    if isinstance(error, TypeError) and (named := WRONG_ARGUMENTS.match(str(error))):
        return next(((cls, named[2], None) for cls in _user_classes() if cls.__name__ == named[1]), None)
    return None


def _method_of(frame: FrameType) -> tuple[type, str] | None:
    outer, _, inner = frame.f_code.co_qualname.partition(".")
    candidates = (
        (type(frame.f_locals.get("self")), frame.f_code.co_name),
        (frame.f_globals.get(outer), inner.partition(".")[0]),  # a static method or a class method
    )
    for cls, name in candidates:
        if isinstance(cls, type) and issubclass(cls, INTERFACES):
            return cls, name
    return None


def _user_classes() -> Iterator[type]:
    pending: list[type] = list(INTERFACES)
    while pending:
        pending += (cls := pending.pop()).__subclasses__()
        if is_users_module(cls.__module__):
            yield cls
