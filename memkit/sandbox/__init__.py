"""Runs untrusted programs: what they can see, how they end, and what of their output is kept."""

import pkgutil

from memkit.errors import MemkitError, import_failure
from memkit.sandbox.base import Sandbox
from memkit.sandbox.bubblewrap import Bubblewrap
from memkit.sandbox.container.sandbox import Container
from memkit.sandbox.local import Local

SANDBOXES: dict[str, type[Sandbox]] = {
    "auto": Bubblewrap,
    "bubblewrap": Bubblewrap,
    "container": Container,
    "none": Local,
}


def sandbox_class(name: str) -> type[Sandbox]:
    """The class that a protocol's `sandbox` names: one of SANDBOXES, or module:Class."""
    try:
        found = SANDBOXES.get(name) or pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        raise MemkitError(f"'sandbox' names {name}, {import_failure(name, error)}") from None
    if not (isinstance(found, type) and issubclass(found, Sandbox)) or found.__abstractmethods__:
        raise MemkitError(f"'sandbox' names {name}; it must be a subclass of memkit.Sandbox that has `wrap`.")
    return found


def sandbox_if_available(name: str = "auto") -> type[Sandbox]:
    """For work that may go without isolation on a machine that offers none."""
    wanted = sandbox_class(name)
    return SANDBOXES["none"] if wanted.unavailable() else wanted
