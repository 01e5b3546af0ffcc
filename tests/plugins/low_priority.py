"""A whole sandbox in one file: it runs each command at a low priority, and isolates nothing."""

import memkit


class LowPriority(memkit.Sandbox):
    def wrap(self, command):
        return ["nice", "-n", "19", *command.arguments]
