"""The one exception that memkit raises on purpose."""


class MemkitError(Exception):
    """The work could not be done. The message names the file, the cause and the mend."""
