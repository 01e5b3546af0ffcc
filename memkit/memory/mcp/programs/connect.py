"""What the agent starts as its MCP server: it joins standard input and output to memkit's socket.

Usage: connect.py SOCKET
"""

import os
import socket
import sys
import threading
from contextlib import suppress


def main(address: str) -> None:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)

    def send() -> None:
        with suppress(OSError):
            while chunk := os.read(0, 1 << 16):
                connection.sendall(chunk)
            connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=send, daemon=True).start()
    with suppress(OSError):
        while chunk := connection.recv(1 << 16):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
