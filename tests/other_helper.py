"""A second helper with the contract of `memory`, and a store and file format of its own."""

import argparse
import hashlib
import json
import sys
from pathlib import Path


def digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def describe(file):
    metadata = json.loads(file.read_text())
    tracked = [(one["path"], root / one["path"], one["sha256"]) for one in metadata["files"]]
    files = [
        {
            "path": name,
            "status": "missing" if not path.exists() else "unchanged" if digest(path) == then else "changed",
        }
        for name, path, then in tracked
    ]
    worst = min((one["status"] for one in files), key=["missing", "changed", "unchanged"].index)
    return {
        "id": file.stem,
        "digest": digest(file),
        "metadata": metadata,
        "evidenceFiles": files,
        "evidenceStatus": worst,
    }


def refuse(code):
    sys.exit(json.dumps({"error": code, "message": code}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("command")
    parser.add_argument("--workspace", type=Path, required=True)
    for option in ("--query", "--id", "--input", "--replace"):
        parser.add_argument(option)
    given = parser.parse_args()
    root = given.workspace
    store = root / "docs/solutions/other"
    if given.command == "recall":
        answer = {"results": [describe(file) for file in sorted(store.glob("*.md"))]}
    elif given.command == "inspect":
        answer = describe(file) if (file := store / f"{given.id}.md").exists() else refuse("ENOENT")
    else:
        if Path(given.input).is_absolute():
            refuse("UNSAFE_PATH")
        draft = json.loads((root / given.input).read_text())
        file = store / f"{draft['id']}.md"
        if file.exists() and given.replace != digest(file):
            refuse("CONFLICT" if given.replace else "ALREADY_EXISTS")
        store.mkdir(parents=True, exist_ok=True)
        files = [{"path": name, "sha256": digest(root / name)} for name in draft["files"]]
        file.write_text(json.dumps(draft | {"files": files}))
        answer = describe(file)
    print(json.dumps(answer))
