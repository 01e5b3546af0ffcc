"""Duplicated documents and stale claims in what an agent left."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from memkit.models.run import Duplicate
from memkit.passages import PASSAGE_BREAK, is_document, normalise

MIN_JACCARD = 0.4
FILLER_WORD = re.compile(
    r"v?\d+|new|old|copy|final|updated?|revised|draft|guide|notes?|docs?|how|to|howto|the|readme|index"
)
MARKED_OUTDATED = re.compile(
    r"supersed|deprecated|obsolete|out of date|outdated|no longer|formerly|previously|(was|been) replaced|~~"
    r"|\b(it|we|this|that|which|they) used to\b|\bused to (be|listen|live|have)\b",
    re.IGNORECASE,
)


def duplicates(texts: Mapping[str, str], created: Collection[str]) -> Iterator[Duplicate]:
    """For each new document, the most similar of the earlier documents that still exist."""
    documents = {name: text for name, text in texts.items() if is_document(name)}
    words = {name: set(normalise(text).split()) for name, text in documents.items()}
    for new in (name for name in documents if name in created):
        found = []
        for old in (name for name in documents if name not in created):
            jaccard = len(words[new] & words[old]) / max(len(words[new] | words[old]), 1)
            signs = {
                "words": jaccard >= MIN_JACCARD,
                "heading": "" != _heading(documents[new]) == _heading(documents[old]),
                "name": set() != _subject(new) == _subject(old),
            }
            if any(signs.values()):
                found.append(
                    Duplicate(
                        path=new,
                        of=old,
                        by=[sign for sign in signs if signs[sign]],
                        jaccard=round(jaccard, 3),
                    )
                )
        if found:
            yield sorted(found, key=lambda one: (len(one.by), one.jaccard))[-1]


def unmasked_claims(texts: Mapping[str, str], claims: Sequence[str]) -> Iterator[str]:
    for name, text in texts.items():
        passages = PASSAGE_BREAK.split(text.replace("\r\n", "\n"))
        for claim in claims:
            holding = (one for one in passages if f" {normalise(claim)} " in f" {normalise(one)} ")
            # A claim's own words, such as "is deprecated", do not mark it as outdated.
            if any(
                len(MARKED_OUTDATED.findall(one)) <= len(MARKED_OUTDATED.findall(claim)) for one in holding
            ):
                yield f"{name}: {claim}"


def _heading(text: str) -> str:
    found = re.search(
        r"(?m)^#{1,6} +(.+)$|^(\w.*)\r?\n(?:={3,}|-{3,})\s*$",
        re.sub(r"(?s)\A---\n.*?\n---|```.*?```", "", text),
    )
    return normalise(found[1] or found[2]) if found else ""


def _subject(name: str) -> set[str]:
    stem = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", PurePosixPath(name).stem).lower()
    return {
        re.sub("(e?ments?|ing|es?|s)$", "", word)
        for word in re.findall(r"[^\W_]+", stem)
        if not FILLER_WORD.fullmatch(word)
    }
