"""Reads what the release gave, and compares it with what the kit gives now."""

import json
import tarfile
from pathlib import Path

DATA = Path(__file__).with_name("data")
ARCHIVE = DATA / "stored.tar.xz"
TEXT = "<text>"
# Keys whose values are sentences, which may be reworded.
PROSE = {
    *("caveats", "detail", "doubts", "evidence", "expected", "high_risks", "limitations", "message"),
    *("notes", "notice", "observed", "reason", "remark", "remarks", "summary", "uncertainty"),
    *("verdict_reason", "warnings", "differences", "group", "reasons", "reviewers", "upset_by"),
}


def load(name):
    return json.loads((DATA / f"{name}.json").read_text())


def unpack(name, place):
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            if member.name.startswith(f"{name}/"):
                file = place / member.name
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(archive.extractfile(member).read())
                file.chmod(member.mode)
    return place / name


def masked(value, keys=PROSE, key=None):
    """Each text under one of the keys becomes TEXT."""
    if isinstance(value, dict):
        if key == "reasons":
            return {}  # a control's are counted by their sentence
        return {name: masked(item, keys, name) for name, item in value.items()}
    if isinstance(value, list):
        # A warning denies deployment, so their number is a result. Other prose may be split or merged.
        if key in keys and key != "warnings" and all(isinstance(item, str) for item in value):
            return TEXT
        return [masked(item, keys, key) for item in value]
    return TEXT if key in keys and isinstance(value, str) else value


def lost(old, new, place=""):
    """Each place in which `new` no longer says what `old` did. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{place}.{key} is gone" for key in old if key not in new]
        return gone + [one for key in old if key in new for one in lost(old[key], new[key], f"{place}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [one for at, item in enumerate(old) for one in lost(item, new[at], f"{place}[{at}]")]
    if old == TEXT:
        same = isinstance(new, str | list)
    elif isinstance(old, float) and isinstance(new, int | float):
        same = abs(old - new) < 1e-6
    else:
        same = old == new and isinstance(old, bool) == isinstance(new, bool)
    return [] if same else [f"{place} was {old!r} and is {new!r}"]
