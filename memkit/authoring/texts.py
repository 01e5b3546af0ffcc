"""Drafts a prompt and a record from a commit's message."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import tomli_w

from memkit.authoring.history import Commit
from memkit.fixture.drafts import as_draft

TRAILER = re.compile(r"(?im)^([\w-]+-by|change-id|cc):.*$")


def title_of(commit: Commit) -> str:
    merged = commit.subject.startswith("Merge ") and commit.body
    return (
        " ".join((commit.body.partition("\n")[0] if merged else commit.subject).split())[:160] or "Untitled"
    )


def draft_prompt(commit: Commit) -> str:
    advice = (
        "This is the commit's message, which may give the fix away. Describe the symptom. "
        "No agent sees this line."
    )
    text = f"{title_of(commit)}\n\n{_body(commit)}".strip() + "\n"
    return as_draft(text, advice, markdown=True)


def draft_record(commit: Commit, files: Sequence[str], other_id: str = "") -> tuple[str, str]:
    """Its id and its text."""
    title, body, names = title_of(commit), _body(commit)[:3000], ", ".join(files[:5])[:800]
    name = "-".join(re.findall("[a-z0-9]+", title.lower())[:6])[:80].strip("-") or "earlier-fix"
    name += f"-{commit.id[:6]}" * (name == other_id)
    record = {
        "id": name,
        "title": title,
        "tags": list(dict.fromkeys(PurePosixPath(file).stem[:64] for file in files))[:12],
        "problem": title,
        "root_cause": body or f"The cause lay in {names}.",
        "resolution": f"It was mended in {names}.",
        "when_to_use": f"When working on {names}.",
        "files": list(files),
    }
    advice = "This comes from the commit's message. Say what was seen, why it happened, and what mended it."
    return name, as_draft(tomli_w.dumps(record, multiline_strings=True), advice)


def _body(commit: Commit) -> str:
    body = TRAILER.sub("", commit.body).strip()
    return body.removeprefix(title_of(commit)).strip()
