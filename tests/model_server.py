"""A scripted model on loopback. It tests the kit and stands for no model."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.wire import Turn, render

HANG = object()
USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 30,
    "prompt_tokens_details": {"cached_tokens": 40},
    "completion_tokens_details": {"reasoning_tokens": 10},
}


@dataclass(frozen=True)
class Dropped:
    """The first half of a turn. Then the connection ends, as if the reply were over or as a break."""

    turn: Turn
    cleanly: bool = False


def say(text, *calls, usage=USAGE, finish="stop"):
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": f"id{number}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for number, (name, given) in enumerate(calls)
            for arguments in [given if isinstance(given, str) else json.dumps(given)]
        ]
    return 200, {
        "model": "scripted-model",
        "choices": [{"message": message, "finish_reason": finish}],
        "usage": usage,
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        server.keys.append(
            self.headers["Authorization"] or self.headers["x-api-key"] or self.headers["x-goog-api-key"]
        )
        server.paths.append(self.path)
        reply = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        reply = reply(json.dumps(server.requests[-1])) if callable(reply) else reply
        if reply is HANG:
            server.closing.wait()
            return
        if isinstance(reply, Dropped):
            self.drop(reply)
            return
        headers = {}
        if isinstance(reply, Turn):
            server.served.append(reply)
            status, (kind, body) = 200, render(reply, self.path, server.requests[-1], len(server.requests))
        else:
            status, kind, body = reply[0], "application/json", json.dumps(reply[1])
            headers = dict(*reply[2:])
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def drop(self, reply):
        kind, body = render(reply.turn, self.path, self.server.requests[-1], len(self.server.requests))
        self.send_response(200)
        self.send_header("Content-Type", kind)
        if not reply.cleanly:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2].encode())

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    """Gives its replies in order, and the last one for ever. A function chooses one by the request."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.replies, self.requests, self.keys = [say("Nothing to do.")], [], []
        self.served, self.paths = [], []
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def agent(self, **settings):
        return {"kind": "chat", "model": "asked-for", "base_url": self.url, "retries": 0, **settings}
