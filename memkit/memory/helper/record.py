"""What a draft must hold, and how a record is written to a file and read back."""

import json
import re
from typing import Any

Json = dict[str, Any]

DRAFT_BYTES = 32 * 1024
RECORD_BYTES = 64 * 1024
TEXT_LIMITS = {"title": 160, "problem": 4000, "rootCause": 4000, "resolution": 4000, "whenToUse": 2000}
DRAFT_FIELDS = ("id", *TEXT_LIMITS, "tags", "verification", "files")
SECTIONS = {
    "problem": "Problem",
    "rootCause": "Root cause",
    "resolution": "Resolution",
    "whenToUse": "When to use",
}
_ID = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_FRONT_MATTER = re.compile(r"---\nrecord: ([^\n]*)\n---\n\n?")


class HelperError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def check_id(value: object) -> str:
    if not isinstance(value, str) or len(value) > 100 or not _ID.fullmatch(value):
        raise HelperError(
            "INVALID_ID", "id must be kebab-case, such as cache-key-order, and at most 100 characters"
        )
    return value


def check_path(value: object) -> str:
    """The path in its plain form, if it stays inside the workspace."""
    path = _text(value, "each of files", 1024)
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path.startswith("/") or "\0" in path or not parts or {"..", ".git"} & {part.lower() for part in parts}:
        raise HelperError(
            "UNSAFE_PATH", f"{path!r} must be a relative path inside the project, without .. or .git"
        )
    return "/".join(parts)


def check_draft(draft: object) -> Json:
    """The draft's fields, validated. Others are dropped, so a draft cannot vouch for itself."""
    if not isinstance(draft, dict):
        raise HelperError("INVALID_INPUT", "the draft must be a JSON object")
    if missing := [name for name in DRAFT_FIELDS if name not in draft]:
        raise HelperError("INVALID_INPUT", f"the draft lacks {', '.join(missing)}; every field is required")
    verification = draft["verification"]
    if not isinstance(verification, dict):
        raise HelperError("INVALID_INPUT", "verification must be an object with command and result")
    return {
        "id": check_id(draft["id"]),
        **{name: _text(draft[name], name, limit) for name, limit in TEXT_LIMITS.items()},
        "tags": [_text(tag, "each of tags", 64) for tag in _list(draft["tags"], "tags", 12)],
        "verification": {
            **{
                key: _text(verification.get(key), f"verification.{key}", 2000)
                for key in ("command", "result")
            },
            "source": "self-reported",
            "executedByHelper": False,
        },
        "files": list(dict.fromkeys(check_path(path) for path in _list(draft["files"], "files", 32))),
    }


def as_draft(metadata: Json) -> Json:
    return {name: metadata[name] for name in DRAFT_FIELDS} | {
        "files": [file["path"] for file in metadata["files"]]
    }


def render(metadata: Json, body: str | None = None) -> bytes:
    return (
        f"---\nrecord: {json.dumps(metadata, ensure_ascii=False)}\n---\n\n{body or render_body(metadata)}"
    ).encode()


def render_body(metadata: Json) -> str:
    verification = metadata["verification"]
    parts = [
        f"# {metadata['title']}",
        f"Tags: {', '.join(metadata['tags'])}",
        *(f"## {heading}\n\n{metadata[name]}" for name, heading in SECTIONS.items()),
        f"## Verification (self-reported)\n\nCommand: {verification['command']}",
        f"Result: {verification['result']}",
        "## Tracked files\n\n" + "\n".join(f"- {file['path']}" for file in metadata["files"]),
    ]
    return "\n\n".join(parts) + "\n"


def parse(data: bytes) -> tuple[Json, str]:
    """A record's front matter and body."""
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
        match = _FRONT_MATTER.match(text)
        if not match:
            raise ValueError("it does not start with a record's front matter")
        stored = json.loads(match[1])
        if stored["schemaVersion"] != 1:
            raise ValueError("its schemaVersion is not 1")
        files = [
            {"path": check_path(file["path"]), "sha256": _text(file["sha256"], "sha256", 64)}
            for file in stored["files"]
        ]
        # A note has its own body and front matter, and tracks nothing.
        note: Json = {"note": True} if stored.get("note") is True else {}
        if note and "frontMatter" in stored:
            note["frontMatter"] = _text(stored["frontMatter"], "frontMatter", RECORD_BYTES)
        draft = check_draft({**stored, "files": ["-"] if note else [file["path"] for file in files]}) | note
        dates = {name: _text(stored[name], name, 64) for name in ("createdAt", "updatedAt")}
    except (KeyError, TypeError, RecursionError):
        raise HelperError(
            "MALFORMED_RECORD", "its front matter lacks a field or has one of the wrong type"
        ) from None
    except (ValueError, HelperError) as error:
        raise HelperError("MALFORMED_RECORD", str(error)) from None
    return {"schemaVersion": 1, **draft, "files": files, **dates}, text[match.end() :]


def _text(value: object, name: str, limit: int) -> str:
    if not isinstance(value, str) or not value.strip():
        raise HelperError("INVALID_INPUT", f"{name} must be text and not empty")
    if len(value) > limit:
        raise HelperError("INVALID_INPUT", f"{name} has {len(value)} characters; shorten it to {limit}")
    if value.isascii() and "\r" not in value:
        return value.strip()
    return value.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n").strip()


def _list(value: object, name: str, limit: int) -> list[object]:
    if not isinstance(value, list) or not 1 <= len(value) <= limit:
        raise HelperError("INVALID_INPUT", f"{name} must be a list of 1 to {limit} entries")
    return value
