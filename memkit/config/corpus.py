"""Reads a folder of real records, or of Markdown notes, as records that belong to no task."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from memkit.errors import MemkitError
from memkit.memory import record_files
from memkit.memory.helper.record import RECORD_BYTES, TEXT_LIMITS, HelperError, Json, parse, render
from memkit.models.record import Record, record_path
from memkit.userfiles import read_text

FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)\n?---[ \t]*(\n|\Z)", re.DOTALL)
RECORD_FENCES = re.compile(r"\s*---[ \t]*\n(record: .*)\n---[ \t]*\n")
# How programs that write YAML spell a letter that is not ASCII.
ESCAPE = re.compile(r"(?<!\\)\\(x[A-Fa-f][0-9A-Fa-f]|u[0-9A-Fa-f]{4}|U000[0-9A-Fa-f]{5})")
# Where a note may keep each field: a key of its front matter, or a heading.
FIELDS = {
    "problem": "problem|symptoms?|summary|description",
    "rootCause": "root.?cause|cause",
    "resolution": "resolution|solution|fix",
    "whenToUse": "when.?to.?use|applies.?when|prevention",
}


def note_files(folder: Path) -> list[Path]:
    files = (
        file for file in folder.rglob("*") if file.suffix.lower() in (".md", ".markdown") and file.is_file()
    )
    return sorted(
        file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )


def load_corpus(folder: Path) -> list[Record]:
    """A note's id is its file's name, or its path if two files have the same name."""
    if not (files := note_files(folder)):
        raise MemkitError(
            f"{folder} contains no Markdown file; give a folder of notes or records in Markdown."
        )
    names = [_slug(file.stem) for file in files]
    paths = (_slug(str(file.relative_to(folder).with_suffix(""))) for file in files)
    ids = [name if name and names.count(name) == 1 else path for name, path in zip(names, paths, strict=True)]
    ids = [
        name if name and ids.count(name) == 1 else f"{name[:90] or 'note'}-{n}"
        for n, name in enumerate(ids, 1)
    ]
    return [_record(file, name) for file, name in zip(files, ids, strict=True)]


def _record(file: Path, name: str) -> Record:
    text = read_text(file)
    if fenced := RECORD_FENCES.match(text):  # else a stray space would make it a note, under another id
        text = f"---\n{fenced[1]}\n---\n{text[fenced.end() :]}"
    try:
        name = parse(text.encode())[0]["id"]
    except HelperError:
        body = FRONT_MATTER.sub("", text).strip()
        metadata = _metadata(file, name, _front_matter(file, text), body)
        if written := _as_written(text):
            metadata["frontMatter"] = written
        text = render(metadata, body + "\n").decode()
    if len(text.encode()) > RECORD_BYTES:
        raise MemkitError(
            f"{file} is too large for a record (the limit is {RECORD_BYTES // 1024} KiB); split it, or move "
            "it out of the corpus folder."
        )
    return Record(id=name, role="unrelated", path=record_path(name), text=text, evidence_status="unknown")


def _as_written(text: str) -> str:
    """The whole front matter. Parsing would lose words: those after a #, and any in YAML that is invalid."""

    def character(escape: re.Match[str]) -> str:
        return escape[0].encode().decode("unicode_escape")

    match = FRONT_MATTER.match(text)
    return _text(ESCAPE.sub(character, match[1])) if match else ""


def _front_matter(file: Path, text: str) -> dict[str, Any]:
    match = FRONT_MATTER.match(text)
    try:
        found = yaml.load(match[1], yaml.BaseLoader) if match else None  # every value stays text
    except yaml.YAMLError:
        # People leave a colon in a title unquoted, and their tools read it all the same.
        found = dict(re.findall(r"(?m)^([\w-]+):[ \t]*(.+)$", match[1] if match else ""))
    if not isinstance(found, dict):
        return {}
    nested = [value for value in found.values() if isinstance(value, dict)]
    return {
        key.lower(): value for key, value in (nested[0] if len(found) == len(nested) == 1 else found).items()
    }


def _metadata(file: Path, name: str, front: dict[str, Any], body: str) -> Json:
    sections = {
        heading.lower(): text.strip()
        for heading, text in re.findall(r"(?ms)^#+ +(.+?)[ :]*$(.*?)(?=^#+ |\Z)", body)
    }
    heading = re.search(r"(?m)^#+ +(.+)$", body)
    title = _text(front.get("title")) or (heading[1].strip() if heading else file.stem)
    prose = re.sub(r"(?m)^#.*$", "", body).strip()[:600] or title

    def found(pattern: str) -> Iterator[str]:
        return (
            _text(value)
            for source in (sections, front)
            for key, value in source.items()
            if re.fullmatch(pattern, key)
        )

    fields = {
        key: next(filter(None, found(pattern)), prose if key == "resolution" else title)
        for key, pattern in FIELDS.items()
    }
    tags = [tag.strip(" []")[:64] for tag in re.split("[,;]", _text(front.get("tags"))) if tag.strip(" []")]
    return {
        "schemaVersion": 1,
        "note": True,
        "id": name,
        **{key: text[: TEXT_LIMITS[key]] for key, text in {"title": title, **fields}.items()},
        "tags": tags[:12] or ["note"],
        "verification": {"command": "none", "result": "It is a note, and was not verified."},
        "files": [],
        **dict.fromkeys(("createdAt", "updatedAt"), record_files.SEEDED_AT),
    }


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(filter(None, map(_text, value)))
    if not isinstance(value, str):
        return ""
    # YAML leaves an emoji that was escaped as in JSON in two halves, which cannot be saved.
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()


def _slug(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower()))[:100].strip("-")
