"""A small agent for the tests that speaks any of the four APIs, and writes no transcript.

Usage: api_agent.py API [RETRIES]. It runs in a session, so it imports nothing of memkit's.
"""

import json
import os
import re
import subprocess
import sys
import urllib.request

API, RETRIES = sys.argv[1], int([*sys.argv, 0][2])
KEY, URL = os.environ["MODEL_KEY"], os.environ["MEMKIT_MODEL_URL"]
FIELD = {"anthropic": "messages", "chat": "messages", "responses": "input", "gemini": "contents"}[API]
PATH = {
    "anthropic": "/messages",
    "chat": "/chat/completions",
    "responses": "/responses",
    "gemini": f"/models/m:streamGenerateContent?alt=sse&key={KEY}",
}[API]
HEADERS = {"anthropic": {"x-api-key": KEY}, "gemini": {}}.get(API, {"Authorization": f"Bearer {KEY}"})
END = {"anthropic": "message_stop", "responses": "response.completed", "chat": "DONE", "gemini": "totalToken"}


def message(role, text):
    if API == "gemini":
        return {"role": role.replace("assistant", "model"), "parts": [{"text": text}]}
    return {"role": role, "content": text}


def result(call, text):
    return {
        "anthropic": message("user", [{"type": "tool_result", "tool_use_id": call, "content": text}]),
        "chat": {"role": "tool", "tool_call_id": call, "content": text},
        "responses": {"type": "function_call_output", "call_id": call, "output": text},
        "gemini": {"parts": [{"functionResponse": {"id": call, "name": "shell", "response": {"out": text}}}]},
    }[API]


def ask(conversation):
    body = {"model": "m", "stream": True, "tools": [{"name": "shell"}], FIELD: conversation}
    request = urllib.request.Request(URL + PATH, json.dumps(body).encode(), HEADERS)
    for _ in range(RETRIES + 1):
        try:
            if END[API] in (stream := urllib.request.urlopen(request).read().decode()):
                return stream
        except Exception as error:
            print(repr(error), file=sys.stderr)
    return ""  # like many programs, it then stops as if it were done


conversation = [message("user", sys.stdin.read())]
# The tests' commands hold no quotes or backslashes, so they can be picked out of any of the formats.
while commands := re.findall(r'command\\?": \\?"([^"\\]*)', stream := ask(conversation)):
    conversation.append(message("assistant", "Working."))
    for call, command in zip(dict.fromkeys(re.findall(r'"(call_\d+_\d+)"', stream)), commands, strict=True):
        done = subprocess.run(
            command, shell=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        conversation.append(result(call, done.stdout))
