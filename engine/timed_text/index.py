"""A full-text index of a cache's text, which shortlists the passages that may hold a phrase.

It is derived from the store's files, and brought up to date by each search.
"""

import logging
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from itertools import pairwise

import msgspec
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from engine.base.build_cache import writable_folder
from engine.base.console import progress_bar
from engine.base.errors import EventcapError, first_line
from engine.base.events import Event
from engine.base.storage import locked
from engine.base.watch import check_cancelled
from engine.timed_text.lines import Line, Track
from engine.timed_text.phrases import Phrase
from engine.timed_text.sidecars import settled_change
from engine.timed_text.store import SIDECARS, TextStore
from engine.timed_text.tokens import sound, tokenize

_NAME = "1.sqlite"  # with the version of its tables and of `sound`
_STRIDE, _OVERLAP = 60, 24  # tokens of a passage, and those that it shares with the next
_PATIENCE = 200, 100, 100, 50  # passages without a hit, for each way of looking
_MOST_VARIANTS, _MOST_WORDS = 24, 8
_TABLES = """
CREATE TABLE IF NOT EXISTS files(
    id INTEGER PRIMARY KEY, content, source, state, made_from, UNIQUE(content, source));
CREATE TABLE IF NOT EXISTS passages(id INTEGER PRIMARY KEY, file, terms, lines);
CREATE INDEX IF NOT EXISTS passages_by_file ON passages(file);
CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5(
    terms, content=passages, content_rowid=id, tokenize=ascii, columnsize=0);
CREATE TABLE IF NOT EXISTS folder(changed);
CREATE TABLE IF NOT EXISTS terms(length, term, PRIMARY KEY(length, term)) WITHOUT ROWID;
"""
_MATCHING = """
SELECT passages.id, content FROM search
JOIN passages ON passages.id = search.rowid JOIN files ON files.id = file WHERE search MATCH ?
"""


def _passages(track: Track) -> Iterator[tuple[list[str], Track]]:
    terms = [[sound(each.text) for each in tokenize(line.text)] for line in track]

    def after(at: int, count: int) -> int:
        while at < len(track) and count > 0:
            at, count = at + 1, count - len(terms[at])
        return at

    first = 0
    while first < len(track):
        stop = after(following := after(first, _STRIDE), _OVERLAP)
        yield [term for line in terms[first:stop] for term in line], track[first:stop]
        first = following if stop < len(track) else stop


def _quoted(*terms: str) -> str:
    return '"' + " ".join(terms).replace('"', '""') + '"'


class TextIndex:
    def __init__(self, store: TextStore) -> None:
        self._store = store
        self._path = writable_folder(store.folder.with_name("text-index")) / _NAME

    def delete(self) -> None:
        with locked(self._path.parent):
            self._path.unlink(missing_ok=True)

    def _add(self, db: sqlite3.Connection, content: str, source: str, state: str) -> None:
        if (stored := self._store.read(content, source)) is None:
            logging.getLogger("eventcap").warning(
                "leaving out %s: it is damaged", self._store.file(content, source)
            )
            return
        row = content, source, state, stored.made_from
        file = db.execute("INSERT INTO files VALUES(NULL, ?, ?, ?, ?)", row).lastrowid
        passages = [each for track in stored.tracks for each in _passages(track)]
        rows = ((file, " ".join(own), msgspec.json.encode(lines)) for own, lines in passages)
        db.executemany("INSERT INTO passages VALUES(NULL, ?, ?, ?)", rows)
        db.execute(
            "INSERT INTO search(rowid, terms) SELECT id, terms FROM passages WHERE file = ?", [file]
        )
        terms = {term for own, _ in passages for term in own}
        db.executemany("INSERT OR IGNORE INTO terms VALUES(?, ?)", ((len(t), t) for t in terms))

    def _update(self, db: sqlite3.Connection) -> None:
        db.executescript(_TABLES)
        changed = settled_change(self._store.folder)  # every file is put there by a rename
        if changed and db.execute("SELECT 1 FROM folder WHERE changed = ?", [changed]).fetchone():
            return
        states = {
            key: f"{(own := file.stat()).st_size} {own.st_mtime_ns}"
            for key, file in self._store.listed().items()
        }
        with db:
            for file, *key, state in db.execute(
                "SELECT id, content, source, state FROM files"
            ).fetchall():
                if states.get((key[0], key[1])) == state:
                    del states[key[0], key[1]]
                    continue
                db.execute(
                    "INSERT INTO search(search, rowid, terms) "
                    "SELECT 'delete', id, terms FROM passages WHERE file = ?",
                    [file],
                )
                db.execute("DELETE FROM passages WHERE file = ?", [file])
                db.execute("DELETE FROM files WHERE id = ?", [file])
            for (content, source), state in progress_bar(states.items(), "indexing", "text"):
                check_cancelled()
                self._add(db, content, source, state)
            db.execute("REPLACE INTO folder(rowid, changed) VALUES(1, ?)", [changed])

    def _run(self, work: Callable[[sqlite3.Connection], None]) -> None:
        """Our own lock stands in for SQLite's, which network file systems do not always keep."""
        with locked(self._path.parent):
            for is_last in (False, True):
                try:
                    with closing(sqlite3.connect(self._path)) as db:
                        self._update(db)
                        return work(db)
                except (sqlite3.DatabaseError, msgspec.MsgspecError) as error:
                    if is_last:
                        raise EventcapError(f"{self._path}: {first_line(error)}") from error
                    self._path.unlink(missing_ok=True)

    def sidecar_stamps(self) -> dict[str, str]:
        """By content."""
        stamps, select = dict[str, str](), "SELECT content, made_from FROM files WHERE source = ?"
        self._run(lambda db: stamps.update(db.execute(select, [SIDECARS])))
        return stamps

    @staticmethod
    def _variants(db: sqlite3.Connection, term: str) -> list[str]:
        """The indexed terms that may be this one misheard, and its ways of being split in two."""
        most = min(len(term) // 4, 3) * (not term.isdecimal())
        lengths = len(term) - most, len(term) + most
        select = "SELECT group_concat(term, ' ') FROM terms WHERE length BETWEEN ? AND ?"
        known = (db.execute(select, lengths).fetchone()[0] or "").split() if most else []
        near = process.extract(
            term, known, scorer=Levenshtein.distance, score_cutoff=most, limit=_MOST_VARIANTS
        )
        split = [_quoted(term[:at], term[at:]) for at in range(1, len(term)) if len(term) > 3]
        return list(dict.fromkeys([_quoted(term), *(_quoted(each[0]) for each in near), *split]))

    def _expressions(self, db: sqlite3.Connection, phrase: Phrase) -> Iterator[str]:
        """From the strictest, so that common words cannot crowd out the phrase itself."""
        sounds = [sound(each) for each in phrase.words]
        yield _quoted(*sounds)
        content = sorted(dict.fromkeys(map(sound, phrase.content)), key=len)[-_MOST_WORDS:]
        yield f"NEAR({' '.join(map(_quoted, content))}, {len(sounds) + len(content)})"
        choices = {term: self._variants(db, term) for term in content}
        for pair in (*pairwise(phrase.words), phrase.words):  # words may have been joined
            for term in choices.keys() & map(sound, pair):
                choices[term].append(_quoted(sound("".join(pair))))
        groups = [f"({' OR '.join(each)})" for each in choices.values()]
        yield " AND ".join(groups)
        if len(groups) > 1:  # one word may be beyond recognition by itself
            others = (groups[:at] + groups[at + 1 :] for at in range(len(groups)))
            yield " OR ".join(f"({' AND '.join(each)})" for each in others)

    def find(
        self, phrase: Phrase, among: Collection[str], videos: int, each: int = 1
    ) -> dict[str, list[Event]]:
        """Hits by content. It stops looking once it has `each` in that many `videos`."""
        found, passages = dict[str, list[Event]](), Counter[str]()  # those with hits

        def look(db: sqlite3.Connection) -> None:
            read = set[int]()
            for expression, patience in zip(self._expressions(db, phrase), _PATIENCE, strict=False):
                for passage, content in db.execute(_MATCHING, [expression]):
                    if not patience or (len(found) >= videos and content not in found):
                        break
                    # Two passages may share a hit, since they overlap.
                    if content in among and passage not in read and passages[content] < 2 * each:
                        read.add(passage)
                        select = "SELECT lines FROM passages WHERE id = ?"
                        (data,) = db.execute(select, [passage]).fetchone()
                        if hits := list(phrase.find(msgspec.json.decode(data, type=list[Line]))):
                            found.setdefault(content, []).extend(hits)
                            passages[content] += 1
                        patience -= not hits
                if len(found) >= videos:
                    break

        if phrase.words:
            self._run(look)
        return found
