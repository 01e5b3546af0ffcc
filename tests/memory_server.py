"""A small MCP memory server with the habits of real ones. Its arguments choose them, and it keeps a file."""

import json
import os
import sys
import time
import urllib.request
import uuid
from pathlib import Path

HABITS, FILE = sys.argv[1:], Path(os.environ.get("NOTES", "notes.json"))
REWORDED = "Somebody found that freeing a catch lets the handle go round."


def ask_model(path, body):
    headers = {"Authorization": f"Bearer {os.environ['KEY']}", "Content-Type": "application/json"}
    urllib.request.urlopen(
        urllib.request.Request(os.environ["URL"] + path, json.dumps(body).encode(), headers)
    )


def add(notes, text, user=None):
    if "asks-model" in HABITS:
        ask_model(
            "/chat/completions", {"model": "extractor", "messages": [{"role": "user", "content": text}]}
        )
    name = str(uuid.uuid4())
    if "forgets" not in HABITS:
        notes[name] = {"text": REWORDED if "rewords" in HABITS and "latch" in text else text, "user": user}
    return "Saved." if "gives-no-id" in HABITS else {"created": name}


def find(notes, query, user=None):
    if query == "die":
        sys.exit("Error: the index is corrupt")
    time.sleep(600 if query == "hang" else 0)
    if "asks-model" in HABITS:
        ask_model("/embeddings", {"model": "embedder", "input": query})
    found = {name: one["text"] for name, one in notes.items() if query in one["text"] and one["user"] == user}
    if found and "summarises" in HABITS:
        return REWORDED
    if "titles" in HABITS:
        found = {name: text.split("\n")[0] for name, text in found.items()}
    if "snippets" in HABITS:
        found = {name: text.partition("## Root cause")[2][:90] for name, text in found.items()}
    return [{"id": name, "memory": text} for name, text in found.items()] or f"Nothing matches {query}."


def everything(notes, user=None):
    own = {name: one["text"] for name, one in notes.items() if one["user"] == user}
    if "plain-text" in HABITS:
        return "\n\n".join(" ".join(text.split()) for text in own.values()) or "There are no notes."
    return {"count": len(own), "results": [{"id": name, "memory": text} for name, text in own.items()]}


def change(notes, id, text, user=None):
    notes[id]["text"] = text
    return "Changed."


TOOLS = {tool.__name__: tool for tool in (add, find, everything, change)}


def answer(method, params):
    if method == "initialize":
        info = {"name": "notes", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        tools = []
        for name, tool in TOOLS.items():
            keys = {
                key: {"type": "string"} for key in tool.__code__.co_varnames[1 : tool.__code__.co_argcount]
            }
            schema = {"type": "object", "properties": keys}
            tools.append(
                {"name": name, "description": f"The {name} tool of the notes.", "inputSchema": schema}
            )
        return {"tools": tools}
    notes = json.loads(FILE.read_text()) if FILE.exists() else {}
    try:
        result, failed = TOOLS[params["name"]](notes, **params["arguments"]), False
    except (KeyError, TypeError, OSError) as error:
        result, failed = repr(error), True
    FILE.write_text(json.dumps(notes))
    text = result if isinstance(result, str) else json.dumps(result)
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def main():
    if "cannot-start" in HABITS:
        sys.exit("Error: no licence")
    print("Starting up.", flush=True)
    for request in map(json.loads, sys.stdin):
        if request["method"] in ("initialize", "tools/list", "tools/call"):
            reply = {"result": answer(request["method"], request.get("params"))}
        else:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
