"""What is found in text, by reading it all and through the index alike."""

import pytest

from engine.timed_text.index import TextIndex
from engine.timed_text.lines import Line, Word
from engine.timed_text.phrases import Phrase
from engine.timed_text.store import SPEECH, Stored, TextStore

FILLER = [Line(at, at + 1, "We went on for a while about other matters.") for at in range(40)]


@pytest.fixture(params=["scan", "index"])
def find(request, tmp_path):
    def found(query, *lines):
        track, phrase = [*FILLER, *lines], Phrase(query)
        if request.param == "scan":
            return list(phrase.find(track))
        (store := TextStore(tmp_path)).write("video", SPEECH, Stored("", [track]))
        return TextIndex(store).find(phrase, {"video"}, 1).get("video", [])

    return found


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("sao tome", "Welcome to São Tomé."),
        ("STRASSE", "in der Straße"),
        ("battery", "Change the batteries."),
        ("boxes", "one box"),
        ("1500 turtles", "about 1,500 turtles"),
        ("forty two", "room 42"),
        ("205", "two hundred and five of them"),
        ("2,000,000", "over 2 million people"),
        ("nineteen eighty four", "in 1984"),
        ("3.5 percent", "up 3.5% on the year"),
        ("the ninth of May", "on the 9th of May"),
        ("555-0142", "call 555 0142"),
        ("Katherine Okonkwo", "said Catherine Oconquo"),
        ("microservices", "we use micro services here"),
        ("data base", "the database"),
        ("glaciers carve deep valleys", "the glaciers curve deep valleys"),
        ("Lisbon budget", "the budget for Lisbon"),
        ("do not swim", "Don't swim!"),
        ("東京タワー", "これは東京タワーです"),
        ("서울", "서울에서 만나요"),
        ("москва", "Добро пожаловать, Москва!"),
        ("दिल्ली", "यह दिल्ली है"),
        ('"NEAR(a* OR', 'he typed "near(a* or'),
    ],
)
def test_it_is_found(find, query, text):
    hits = find(query, Line(50, 52, text))
    assert {(e.start, e.end, e.evidence, e.speech) for e in hits} == {(50, 52, "said", text)}
    assert max(each.confidence for each in hits) > 0.5


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("cat", "a category"),
        ("horse", "a house"),
        ("Austria", "in Australia"),
        ("room 42", "room 43"),
        ("42", "all 420 of them"),
        ("35", "about 3.5"),
        ("a person lying on the floor", "a person standing on the floor"),
        ("a lot without cars", "a lot with cars"),
        ("it is safe to swim", "It is not safe to swim."),
        ("the drug is legal", "The drug is illegal."),
        ("a man rides a horse", "A man hides a house."),
        ("C++", "vitamin C"),
        ("東京", "京都の東"),
    ],
)
def test_it_is_not(find, query, text):
    assert find(query, Line(50, 52, text)) == []


def test_recognized_speech_may_be_misheard_and_a_denial_counts_less(find):
    assert find("the write ahead log", Line(50, 52, "the right ahead lop", (Word(0, 50, 52, 0.4),)))
    hits = find("an empty room", Line(50, 52, "It is not an empty room."))
    assert max(each.confidence for each in hits) == 0.6


def test_a_phrase_has_the_times_of_its_own_words(find):
    words = Word(0, 50, 51), Word(4, 54, 55), Word(10, 57, 58)
    lines = Line(50, 58, "The green turtle", words), Line(58, 60, "nests here")
    assert max(find("green turtle", *lines), key=lambda each: each.confidence).start == 54
    assert {(e.start, e.end) for e in find("turtle nests", *lines)} == {(57, 60)}
    assert find("turtle nests", lines[0], Line(70, 72, "nests here")) == []


def test_the_index_follows_its_files_and_survives_damage(tmp_path):
    store = TextStore(tmp_path)
    for text, wanted in (("green turtles", {"a"}), ("grey seals", set())):
        store.write("a", SPEECH, Stored("", [[Line(0, 1, text)]]))
        assert set(TextIndex(store).find(Phrase("turtle"), {"a"}, 9)) == wanted
    next(tmp_path.rglob("*.sqlite")).write_bytes(b"not a database" * 999)
    assert set(TextIndex(store).find(Phrase("seal"), {"a"}, 9)) == {"a"}
