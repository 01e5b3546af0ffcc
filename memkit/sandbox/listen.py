"""Opens a port on a sandbox's own loopback, hands it to a server outside, and then becomes the command.

No process stays behind that the command could see or kill.

Usage: listen.py PORT SOCKET COMMAND...
"""

import os
import signal
import socket
import sys


def hand_over(listener: socket.socket, address: str) -> None:
    """Returns once the server at that Unix socket accepts connections from `listener`."""
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"\n"], [listener.fileno()])
        if not server.recv(1):
            raise ConnectionError("the gateway did not take the session's port")


def main(port: int, address: str, command: list[str]) -> None:
    with socket.create_server(("127.0.0.1", port)) as listener:
        hand_over(listener, address)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command[0], command)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
