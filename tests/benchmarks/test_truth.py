"""The blind reading and the figures on pictures, on made-up videos and marks."""

import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from benchmarks.truth import __main__ as command
from benchmarks.truth import peer, pictures
from benchmarks.truth.sheets import Key, KeyEvent
from benchmarks.truth.vlogs import draw, videos_of
from benchmarks.truth.words import ACTIONS, names_action, names_person
from engine import Event
from engine.base import records
from tests.support.media import gray_frames, write_video


class Scripted:
    """Stands for a Captioner, on videos of 12 seconds."""

    def __init__(self, model=None, **_):
        self.model = model

    def caption(self, video, options):
        spans = [(0, 6), (6, 9), (9, 12)] if options.event_length else [(0, 6), (6, 12)]
        return [Event(start, end, f"a cat at {start}", 0.8125) for start, end in spans]

    def describe(self, video, segments):
        animal = "cat" if self.model.name == "twin" else "dog"
        return [Event(start, end, f"a {animal} at {start:.0f}", 0.5) for start, end in segments]


@pytest.fixture
def vlogs(tmp_path):
    (folder := tmp_path / "vlogs").mkdir()
    for at, name in enumerate(["-" * 11 + "+1", "-" * 11 + "+2", "B" * 11, "Z" * 11, "a" * 11]):
        write_video(folder / f"{name}.mp4", gray_frames(range(at, 240, 20)))
    return folder


@pytest.fixture
def truth(capsys):
    def run(*arguments):
        status = command.main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        assert (status, err.count("\n")) in ((0, 0), (2, 1)), err
        return err or out

    return run


def test_every_second_source_is_for_the_test(vlogs):
    assert [each.name[0] for each in videos_of(vlogs, "test")] == ["-", "-", "Z"]
    assert [each.name[0] for each in videos_of(vlogs, "dev")] == ["B", "a"]


@pytest.mark.parametrize(("count", "default", "finer"), [(4, 4, 0), (9, 6, 3), (100, 6, 6)])
def test_the_draw_is_repeatable_and_fills_up_with_new_spans(vlogs, count, default, finer):
    drawn = draw(Scripted(), videos := videos_of(vlogs, "test"), count)
    assert drawn == draw(Scripted(), videos, count)
    assert Counter(each.default for each in drawn) == Counter({True: default, False: finer})
    assert len({(each.video, each.span) for each in drawn}) == default + finer


def test_the_readers_files_give_nothing_away(vlogs, tmp_path, truth, monkeypatch):
    seen = []

    def describe(frames):
        seen.extend(frames)
        return ["A  Grey wall."] * len(frames)

    monkeypatch.setattr(command, "Captioner", Scripted)
    monkeypatch.setattr(peer, "_load", lambda _: describe)

    def sheets(output, *against):
        flags = [f"--against={each}={each}" for each in against]
        return truth("sheets", vlogs, "--work", tmp_path, "--output", tmp_path / output, *flags)

    assert "12 events of 3 clips, 6 of them" in sheets("one", "rival", "twin")
    asked = len(seen)
    sheets("two", "twin", "rival")
    assert len(seen) == asked > 0
    assert "exists already" in sheets("one")
    assert "a name of its own" in sheets("three", "model")

    one, two = (
        {each.name: each.read_bytes() for each in (tmp_path / name / "reader").iterdir()}
        for name in ("one", "two")
    )
    assert one == two
    assert set(one) == {"instructions.md", "sentences.txt", *(f"sheet-0{x}.png" for x in "123")}
    text = one["sentences.txt"].decode()
    for secret in ("model", "rival", "twin", "smolvlm", "0.81", "mp4", "default"):
        assert secret not in (text + one["instructions.md"].decode()).lower()

    events = json.loads((tmp_path / "one" / "key.json").read_text())["events"]
    assert {each["letters"]["model"] for each in events} == set("ABC")
    assert text.count(": ") == 3 * len(events)  # the twin's sentence is not repeated
    for number, event in enumerate(events, 1):
        cat, dog = (f"a {animal} at {event['start']:.0f}" for animal in ("cat", "dog"))
        said = {"model": cat, "twin": cat, "rival": dog, peer.NAME: "a grey wall"}
        for who, sentence in said.items():
            assert f"\n{number} {event['letters'][who]}: {sentence}\n" in text

    sheet = Image.open(tmp_path / "one" / "reader" / "sheet-02.png")
    for row, event in enumerate(events[4:8]):
        times = event["start"] + (event["end"] - event["start"]) * np.array([1, 3, 5]) / 6
        shown = [sheet.getpixel((x, 266 * row + 150))[0] for x in (210, 636, 1062)]
        assert shown == pytest.approx(20 * np.floor(times), abs=8)


MARKS = """1 A true\n1 B wrong ungrammatical # why\n\n2 a True\n3 A: true\n3 B partly
4 A partly ungrammatical\n4 B wrong\n"""


@pytest.fixture
def score(tmp_path, truth):
    def event(source, default, confidence, model, rival):
        letters = {"model": model, "rival": rival}
        sentences = dict.fromkeys(sorted({model, rival}), "a cat")
        return KeyEvent(source * 11, 0, 1, default, confidence, sentences, letters)

    rows = [("x", True, 0.9, *"AB"), ("x", True, 0.7, *"AA")]
    rows += [("y", True, 0.2, *"BA"), ("y", False, 0.4, *"BA")]
    (tmp_path / "key.json").write_text(records.dumps(Key([event(*each) for each in rows]), 1))
    (tmp_path / "reader").mkdir()

    def run(marks, *flags):
        (tmp_path / "reader" / "marks.txt").write_text(marks)
        return [" ".join(each.split()) for each in truth("score", tmp_path, *flags).splitlines()]

    return run


def test_known_marks_give_known_scores(score):
    lines = score(MARKS)
    assert "model-labelled" in lines[0]
    assert "human-labelled" in score(MARKS, "--labelled-by", "human")[0]
    assert lines[2] == "All: 4 events of 2 videos"
    assert lines[4:8] == [
        "model 2 = 50% [0, 100] 1 = 25% [0, 50] 1 = 25% [0, 50] 0 = 0% [0, 0]",
        # It is true once in each video, so only resampling events would widen the interval.
        "rival 2 = 50% [50, 50] 1 = 25% [0, 50] 1 = 25% [0, 50] 2 = 50% [50, 50]",
        "true, model minus rival: +0 points [-50, 50]",
        "true, model's more confident half 100%, the other 0%: +100 points [0, 100]",
    ]
    assert lines[9] == "Default search: 3 events of 2 videos"
    assert lines[11].startswith("model 2 = 67% [0, 100] 1 = 33% [0, 100] 0 = 0% [0, 0]")
    assert lines[16] == "Finer search: 1 events of 1 videos"


@pytest.mark.parametrize(
    ("new", "complaint"),
    [
        ("", "sentence 4 B has no mark"),
        ("4 B maybe", "line 8: '4 b maybe' is not"),
        ("4 B true ungrammatical", "only the last two"),
        ("4 C wrong", "sentence 4 C does not exist"),
        ("4 A wrong", "sentence 4 A is marked twice"),
    ],
)
def test_a_bad_mark_is_refused(score, new, complaint):
    (line,) = score(MARKS.replace("4 B wrong", new))
    assert complaint in line


@pytest.mark.parametrize(
    ("action", "named", "not_named"),
    [
        ("Brushing_Teeth", "He brushed his teeth.", "she brushes her hair"),
        ("Fencing", "two men are fencing", "a man by a fence"),
        ("Bowling", "a man bowls a strike", "a bowl of soup"),
        ("Push_Ups", "a man does push-ups", "a man pushes up a lid"),
        ("Breast_Stroke", "she swam a lap", "a pool"),
        ("Skate_Boarding", "a boy is skateboarding", "a boy skates"),
        ("Skiing", "a man skis downhill", "blue skies"),
    ],
)
def test_an_action_is_named_in_any_inflection(action, named, not_named):
    assert names_action(named, action) and not names_action(not_named, action)


def test_a_vague_sentence_names_no_action():
    vague = "a man is playing a game with a ball on a field, doing exercise, playing an instrument"
    assert len(ACTIONS) == 101
    assert [each for each in ACTIONS if names_action(vague, each)] == []


def test_people_are_told_from_animals_and_things():
    assert all(map(names_person, ["Two women.", "a man's hat", "skiers", "a baby and a cat"]))
    assert not any(map(names_person, ["baby elephants", "a DVD player", "many mangoes", "the hen"]))


def test_the_peers_first_sentence_is_kept_whole():
    first = 'A 1.5 l Dr. Pepper by a sign that says "Stop. Look."'
    assert peer.first_sentence(f"{first} It is red.") == peer.first_sentence(first) == first


def test_the_figures_on_pictures(tmp_path, monkeypatch):
    said = {f"coco/images/{x}": "a man" for x in "abc"} | {"coco/images/d": "a sink"}
    clips = {"g01_c01": "an archer", "g01_c02": "a man", "g04_c01": "a man", "g05_c01": "a man"}
    (tmp_path / "ucf" / "Archery").mkdir(parents=True)
    for clip, sentence in clips.items():
        (tmp_path / (name := f"ucf/Archery/v_Archery_{clip}.jpg")).touch()
        said[name] = sentence
    images = {name: {"captions": ["a sink", "a tap"], "objects": []} for name in "abcd"}
    images["a"]["objects"], images["b"]["captions"][1] = [{"label": "person"}], "a girl"
    (tmp_path / "coco").mkdir()
    (tmp_path / "coco" / "images.json").write_text(json.dumps(images))
    monkeypatch.setattr(pictures, "likeness", lambda a, b: 100 * (np.array(a) == np.array(b)))
    bench = pictures.PictureBench(
        SimpleNamespace(describe=lambda still, *_: [Event(0, 8, said[still[0, 0]], 1)]),
        lambda _, names: np.array(names)[:, None],
    )
    assert list(bench.coco(tmp_path / "coco")) == [
        "Likeness: 12.5 on 4 photographs",
        "Invented people: 50.0%, 1 of 2 photographs with nobody in them",
    ]
    assert "33.3%, 1 of 3 frames" in next(bench.ucf101(tmp_path / "ucf", None))
    assert "50.0%, 1 of 2 frames" in next(bench.ucf101(tmp_path / "ucf", 1))
