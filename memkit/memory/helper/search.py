"""Finds the records that a query is about, and none for a query about something else."""

import re
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from .store import RecordFile

METHOD = "fts5-bm25"
MOST_TERMS = 200
_GRAMMAR = """
    a about after again all already also always am an and any anything are as at be because been before
    being both but by can cannot could did do does doing done don doesn each either else even ever every for
    from get gets give gives got had has have here how i if in instead into is isn it its just keep like may
    me more most must my never no none not nothing now of off on once one only or other our out over own
    please rather same she should since so some something still such than that the their them then there
    these they this those through to too two under until up us very was we were what when where whether
    which while who why will with without would yet you your
"""
# Nearly every bug report and every record has these, so sharing one says nothing.
_SHOP_TALK = """
    add broken bug bugs call called calls change changed changes check code error errors fail failed failing
    fails failure file files fix fixed fixes function issue js make makes md need needs new problem project
    py python return returned returns run running runs task test tests use used uses using work working
    works wrong
"""
GRAMMAR = frozenset(_GRAMMAR.split())
SHOP_TALK = frozenset(_SHOP_TALK.split())
_CAMEL_HUMP = re.compile(r"[A-Z](?<=[a-z0-9].)")
# Every note of a team has the same keys, so a query with "module" or "type" would find them all.
_KEY = re.compile(r"(?m)^(?:[\w-]+| +[a-z][\w-]*):(?!\S)")
_UNSPACED = r"[\u3040-\u30ff\u3400-\u9fff]{2,}"  # slow to compile, and seldom needed


def search(query: str, records: Sequence[RecordFile]) -> list[tuple[RecordFile, float]]:
    """The records that share enough with the query, best first, each with its score."""
    terms = _terms(query)
    if not terms or not records:
        return []
    points: Counter[int] = Counter()
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute(
            "create virtual table records using fts5(headline, text, content='', tokenize='porter unicode61')"
        )
        index.executemany(
            "insert into records(rowid, headline, text) values (?, ?, ?)",
            ((row, *_fields(record)) for row, record in enumerate(records)),
        )
        # BM25 only ranks: in a store of one record every word has the same weight, so it cannot reject.
        # A shared term is worth one point, and two in the id, title, tags or file names.
        for term in terms:
            for match in (term, f"headline: {term}"):
                points.update(row for (row,) in index.execute("select rowid from records(?)", [match]))
        ranks = dict(
            index.execute("select rowid, -bm25(records, 3, 1) from records(?)", [" OR ".join(terms)])
        )
    needed = 1 if len(terms) <= 2 else 2 if len(terms) <= 6 else 3 if len(terms) <= 20 else 4
    scored = [
        (records[row], round(count + ranks[row], 3)) for row, count in points.items() if count >= needed
    ]
    return sorted(scored, key=lambda pair: (-pair[1], pair[0].path))


def _terms(query: str) -> list[str]:
    """The query's telling words as FTS5 expressions. Only letters and digits get through."""
    words = [word for word in re.findall(r"[^\W_]{2,}", _segment(query).lower()) if word not in GRAMMAR]
    telling = [word for word in words if word not in SHOP_TALK] or words
    # Six letters stand for a longer word, so that "config" and "configuration" find each other.
    by_start = {word[:6].removesuffix("s"): word for word in telling}
    terms = [f'("{word}" OR "{word[:6]}"*)' if len(word) >= 6 else f'"{word}"' for word in by_start.values()]
    return terms[:MOST_TERMS]


def _fields(record: RecordFile) -> tuple[str, str]:
    metadata = record.metadata
    names = [file["path"].rsplit("/", 1)[-1] for file in metadata["files"]]
    headline = " ".join([metadata["id"], metadata["title"], *metadata["tags"], *names])
    text = " ".join(metadata[name] for name in ("problem", "rootCause", "resolution", "whenToUse"))
    if "note" in metadata:
        text += f" {record.body} {_KEY.sub(' ', metadata.get('frontMatter', ''))}"
    return f"{headline} {_segment(headline)}", f"{text} {_segment(text)}"


def _segment(text: str) -> str:
    """Splits camelCase, and cuts scripts that have no spaces into overlapping pairs."""

    def pairs(run: re.Match[str]) -> str:
        return " " + " ".join(run[0][start : start + 2] for start in range(len(run[0]) - 1)) + " "

    spaced = _CAMEL_HUMP.sub(r" \g<0>", text)
    return spaced if spaced.isascii() else re.sub(_UNSPACED, pairs, spaced)
