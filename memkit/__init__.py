"""Find out whether a coding agent's memory helps, does nothing, or misleads."""

import lazy_loader

# __init__.pyi lists the public names. They load on first use, so that `memkit --help` starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
