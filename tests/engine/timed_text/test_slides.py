"""Slides and topics divide the picture's events."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from engine import Event, SearchOptions
from engine.output.subtitles import chapter_lines
from engine.timed_text.division import with_text
from engine.timed_text.lines import RAPIDOCR, Layout, Line, TextOptions, TimedText
from engine.timed_text.screen import ScreenReader
from engine.timed_text.slides import find_slides
from tests.support import media


def drawn(heading, *body):
    draw = ImageDraw.Draw(image := Image.new("RGB", (640, 360), "white"))
    draw.text((30, 20), heading, "navy", ImageFont.load_default(30))
    for at, text in enumerate(body):
        draw.text((40, 120 + 50 * at), text, "black", ImageFont.load_default(17))
    return np.array(image)


def test_each_line_is_read_once_and_each_slide_has_its_heading(tmp_path, monkeypatch):
    pictures = [
        drawn("Green Turtles"),
        drawn("Green Turtles", "Room 214"),
        drawn("Eggs", "Room 215"),
    ]
    video = media.write_video(tmp_path / "a.mp4", [*np.repeat([drawn(""), *pictures], 4, 0)])
    reader, detections = ScreenReader(TextOptions(screen_text=RAPIDOCR), 1), []
    detect = reader._ocr.detect
    monkeypatch.setattr(reader._ocr, "detect", lambda each: detections.append(1) or detect(each))
    with video.open("rb") as file:
        lines, _ = reader(file, video)
    wanted = [(4, 12, "Green Turtles"), (8, 12, "Room 214"), (12, 16, "Eggs"), (12, 16, "Room 215")]
    assert ([each[:3] for each in lines], len(detections)) == (wanted, 3)
    assert [(s.start, s.end, s.heading) for s in find_slides(lines)] == [wanted[0], wanted[2]]


def shown(start, end, text, top=0.05, size=0.07, left=0.05, plain=0.95, still=0.98):
    return Line(
        start, end, text, (), Layout(left, top, left + 0.4, top + size, size, plain, still, True)
    )


def divided(events, text, **options):
    events = [Event(start, end, "a screen", 0.5) for start, end in events]
    return list(with_text(events, text, SearchOptions(**options)))


@pytest.mark.parametrize(
    ("lines", "headings"),
    [
        ([shown(0, 9, "A Long"), shown(0, 9, "Heading", 0.13)], ["A Long Heading"]),
        ([shown(0, 9, "Reach"), shown(0, 9, "2 billion", 0.4, 0.2)], ["Reach"]),
        ([shown(0, 9, "Part I"), shown(9, 20, "Part II")], ["Part I", "Part II"]),
        ([shown(0, 9, "Crash Recovery"), shown(9, 20, "Crash Recov ry")], ["Crash Recovery"]),
        (
            [shown(0, 30, "ACME", 0.01, 0.08, 0.55),
             *(shown(a, a + 10, f"Step {a}") for a in (0, 10, 20))],
            ["Step 0", "Step 10", "Step 20"],
        ),
        (
            [shown(0, 20, "Results"),
             *(shown(a, a + 10, f"What was found on day {a}", 0.4, 0.04) for a in (0, 10))],
            ["Results", "Results"],
        ),
        ([shown(0, 900, "Camera 4 Lobby", plain=0.4, still=0.995)], []),
        ([shown(0, 9, "Fire Exit", plain=0.4, still=0.8)], []),
        ([shown(0, 9, "Jane Doe, reporter", 0.85)], []),
    ],
)  # fmt: skip
def test_headings(lines, headings):
    assert [each.heading for each in find_slides(lines)] == headings


def test_a_slide_is_one_event_whatever_the_picture_says():
    text = TimedText(
        [[Line(21, 23, "Hello.")]], screen=[shown(10.5, 30, "One"), shown(30, 34, "Two")]
    )
    events = divided([(0, 10), (10, 20), (20, 60)], text)
    assert [(e.start, e.end, e.sentence, e.evidence, e.speech) for e in events] == [
        (0, 10, "a screen", "seen", ""),
        (10, 30, "One", "written", "Hello."),
        (30, 34, "Two", "written", ""),
        (34, 60, "a screen", "seen", ""),
    ]
    assert list(chapter_lines("", events)) == ["0:00 a screen\n", "0:10 One\n", "0:30 Two\n"]
    assert [each.sentence for each in divided([(0, 60)], text, top_k=2)] == ["One", "Two"]


def test_speech_is_not_lost_where_the_picture_has_no_event():
    text = TimedText(speech=[Line(12, 14, "Who is there?"), Line(41, 42, "Bye.")])
    found = [(e.start, e.end, e.sentence) for e in divided([(5, 10), (20, 40)], text)]
    assert found[1::2] == [(10, 20, "Who is there?"), (40, 42, "Bye.")] and len(found) == 4


BREAD = """Mix the flour with water and yeast. Knead the dough until the dough is smooth.
Good flour makes a strong dough. Let the yeast work and the dough rise. Heat the oven well.
Shape the dough into a loaf. Dust the loaf with flour. Bake the loaf in the hot oven"""
BIKES = """Turn the bicycle over and free the wheel. Lever the tyre off the wheel.
Pull the tube out of the tyre. Pump the tube to find the puncture. Glue a patch on the puncture.
Check the tyre for glass. Tuck the tube into the tyre. Bolt the wheel to the bicycle"""


def spoken(*topics):
    sentences = [each.strip() for topic in topics for each in topic.split(".")]
    return TimedText([[Line(5 * at, 5 * at + 4, f"{own}.") for at, own in enumerate(sentences)]])


@pytest.mark.parametrize("spans", [[(0, 20)], [(0, 19.8), (19.8, 20)]])
def test_sound_that_just_outlasts_the_picture_joins_the_last_event(spans):
    text = TimedText(speech=(Line(1, 3, "Hello."), Line(20.3, 20.9, "put a")))
    events = list(with_text([Event(*each, "a jar", 1) for each in spans], text, SearchOptions()))
    assert [(each.start, each.end) for each in events] == [*spans[:-1], (spans[-1][0], 20.9)]
    assert events[-1].sentence == "a jar" and events[-1].speech.endswith("put a")


def test_a_change_of_topic_divides_a_still_picture():
    first, second = divided([(0, 80)], spoken(BREAD, BIKES))
    assert (first.end, second.start, first.evidence) == (40, 40, "said")
    assert first.sentence.startswith("a screen: dough") and "tyre" in second.sentence
    assert [each.sentence for each in divided([(0, 80)], spoken(BREAD, BREAD))] == ["a screen"]
