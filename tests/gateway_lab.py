"""What the tests of the gateway share."""

from pathlib import Path

import psutil

from tests.lab import write
from tests.wire import Turn

KEY = "real-key-0123456789"
APIS = ("anthropic", "chat", "responses", "gemini")
PRICES = {"input": 2, "output": 10, "cache_read": 1, "cache_write": 3}


def shell(*commands, **counts):
    return Turn(calls=tuple(("shell", {"command": command}) for command in commands), **counts)


def api_agent(lab, server, monkeypatch, api="chat", retries=0, **keys):
    monkeypatch.setenv("MODEL_KEY", KEY)
    write(lab.root, {"agent/api_agent.py": Path(__file__).with_name("api_agent.py").read_text()})
    command = ["python3", "agent/api_agent.py", api, str(retries)]
    return {"command": command, "base_url": server.url, "api_key_env": "MODEL_KEY", **keys}


def own_gateways():
    children = psutil.Process().children()
    return [one for one in children if one.status() != "zombie" and "memkit.gateway.server" in one.cmdline()]


def kill_gateway(_request):
    """For use as a reply of the scripted model."""
    for gateway in own_gateways():
        gateway.kill()
    return Turn("Too late.")
