"""Starts a server in its sandbox, and offers it at a Unix socket that memkit can reach.

Usage: expose.py SOCKET PORT COMMAND...    (PORT is 0 for a server on standard input and output)
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress


def become_server(address: str, command: list[str]) -> None:
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        connection = listener.accept()[0]
    for descriptor in (0, 1):
        os.dup2(connection.fileno(), descriptor)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(command[0], command)


def forward_to_port(address: str, port: int) -> None:
    while True:  # the socket appears only once the server listens
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            break
        time.sleep(0.05)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        while True:
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for pair in (ends, ends[::-1]):
                threading.Thread(target=copy, args=pair, daemon=True).start()


def copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(1 << 16):
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)


def main(address: str, port: int, command: list[str]) -> None:
    if not port:
        become_server(address, command)
    threading.Thread(target=forward_to_port, args=(address, port), daemon=True).start()
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
