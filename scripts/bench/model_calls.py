"""The two ends of the gateway's benchmark: a scripted model, and an agent that times its calls to it.

Usage: model_calls.py serve SESSIONS PAUSE_S, or model_calls.py call
"""

import json
import os
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CALLS = 21
PIECES = 50  # of each streamed reply


def serve(sessions: int, pause_s: float) -> None:
    everyone = threading.Barrier(sessions)
    piece = {"choices": [{"index": 0, "delta": {"content": "word "}}]}
    end = {"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 9, "completion_tokens": 9}}
    reply = "".join(f"data: {json.dumps(event)}\n\n" for event in [*[piece] * PIECES, end]).encode()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            # The calls begin when every session has started, and are spread over one pause.
            time.sleep(everyone.wait() / sessions * pause_s if self.headers["X-Wait"] else pause_s)
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_: object) -> None:
            pass

    ThreadingHTTPServer.request_queue_size = 4 * sessions
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()


def call() -> None:
    """The conversation starts at 60 kB, and each call adds 4 kB."""
    url = os.environ["MEMKIT_MODEL_URL"] + "/chat/completions"
    messages = [{"role": "system", "content": "A line of instructions.\n" * 2400}]
    urllib.request.urlopen(urllib.request.Request(url, b"{}", {"X-Wait": "yes"})).read()
    for number in range(CALLS):
        messages.append({"role": "user", "content": f"Line of result {number:03}.\n" * 190})
        body = json.dumps({"stream": True, "messages": messages}).encode()
        began = time.perf_counter()
        urllib.request.urlopen(url, body).read()
        print(time.perf_counter() - began)
    # No session is checked while another is still being timed.
    urllib.request.urlopen(urllib.request.Request(url, b"{}", {"X-Wait": "yes"})).read()
    Path("state.txt").write_text("fixed\n")


if __name__ == "__main__":
    serve(int(sys.argv[2]), float(sys.argv[3])) if sys.argv[1] == "serve" else call()
