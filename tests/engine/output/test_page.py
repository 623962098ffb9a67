"""The HTML page, in a real browser."""

import json
import shutil
from dataclasses import replace
from importlib.util import find_spec

import av
import numpy as np
import pytest
from PIL import Image

from engine import Box, Event, RegionEvent
from engine.base.events import Explanation
from engine.output import page as page_module
from engine.output.results import Item, Result
from tests.support import browser, media, planted
from tests.support.browser import CUES, choose_file, click_and_play, gray_of, type_in

pytestmark = pytest.mark.skipif(
    not (browser.CHROMIUM and find_spec("playwright")), reason="needs Playwright and chromium"
)

LEVELS = [30] * 4 + [130] * 4 + [230] * 4
EVENTS = tuple(Event(4 * at, 4 * at + 4, planted.SENTENCES[at], 0.5) for at in range(3))


@pytest.fixture
def visit(chromium):
    page, faults = chromium.new_page(), []
    page.requested = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda note: "Security Policy" in note.text and faults.append(note.text))
    page.on("request", lambda request: page.requested.append(request.url))

    def open_(path):
        page.goto(path.as_uri())
        return page

    yield open_
    page.close()
    assert faults == []


def write_page(path, *results, embed=True):
    path.parent.mkdir(exist_ok=True)
    path.write_text(page_module.as_page(list(results), path.parent, embed), "utf-8")
    return path


def gray_video(path, codec="libx264", **container):
    media.write_video(path, media.gray_frames(LEVELS), codec=codec, **{"format": "mp4"} | container)
    return Item(path, path.stem, path.stem), Result(12.0, EVENTS)


def on_show(page):
    browser.wait_for_picture(page)
    video = page.locator("video")
    return video.evaluate("video => video.currentTime"), gray_of(video)


def assert_plays(page, button, event, offset=0):
    played = click_and_play(page, button)
    assert event.start - 0.01 <= played.time - offset < event.start + 3
    assert played.gray == pytest.approx(LEVELS[int(event.start)], abs=6)
    assert played.cues == [event.sentence]


def click_timeline(page, share):
    page.locator("video").evaluate("video => video.pause()")
    width = page.locator("#ticks").bounding_box()["width"]
    page.locator("#ticks").click(position={"x": share * width, "y": 10})


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])  # browsers play only the first
def test_a_page_alone_shows_the_video_and_clicks_play(visit, tmp_path, codec):
    path = write_page(tmp_path / "page.html", gray_video(tmp_path / "a.mp4", codec))
    (tmp_path / "a.mp4").unlink()
    page = visit(path)
    thumbnails = [gray_of(each) for each in page.locator("#list img").all()]
    assert thumbnails == pytest.approx([30, 130, 230], abs=6)
    assert page.locator("#notice").is_visible() == (codec == "mpeg4")

    assert_plays(page, page.locator("#list button").nth(2), EVENTS[2])
    assert_plays(page, page.locator(".block").nth(1), EVENTS[1])
    click_timeline(page, 1 / 8)
    assert on_show(page) == (pytest.approx(1.5, abs=0.05), pytest.approx(30, abs=6))

    page.locator("video").evaluate("video => { video.currentTime = 9; }")
    page.locator('#list [aria-current="true"]', has_text=planted.SENTENCES[2]).wait_for()
    assert [url for url in page.requested if not url.startswith(("blob:", "data:"))] == [page.url]


def test_a_large_video_plays_from_its_file_or_else_its_preview(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "VIDEO_BYTES", 100)
    video = tmp_path / "a: b#1?%20.mp4"
    path = write_page(tmp_path / "pages" / "a.html", gray_video(video))
    linked = write_page(tmp_path / "linked.html", gray_video(video), embed=False)
    for each in (path, linked):
        page = visit(each)
        browser.wait_for_picture(page)
        assert page.locator("video").evaluate("video => video.currentSrc").startswith("file:")

    moved = shutil.move(video, tmp_path / "moved.mp4")
    assert on_show(visit(path))[1] == pytest.approx(30, abs=6)
    assert "preview" in page.locator("#notice").inner_text()
    visit(linked).get_by_text("The video is missing").wait_for()
    choose_file(page, "Open the video", moved)
    browser.wait_for_picture(page)
    assert_plays(page, page.locator("#list button").nth(1), EVENTS[1])


def test_only_the_clicked_event_is_shown_and_none_in_a_gap(visit, tmp_path):
    events = Event(2, 12, "long", 0.5), Event(4, 5, "short", 0.5), Event(8, 12, "last", 0.5)
    item, _ = gray_video(tmp_path / "a.mp4")
    page = visit(write_page(tmp_path / "page.html", (item, Result(12.0, events))))
    marked = page.locator('#list [aria-current="true"] .sentence')
    assert marked.count() == 0
    assert_plays(page, page.locator("#list button").nth(2), events[2])
    assert_plays(page, page.locator(".block").nth(0), events[0])
    page.locator("video").evaluate("video => { video.pause(); video.currentTime = 4.5; }")
    browser.wait_for_picture(page)
    assert page.locator("video").evaluate(CUES) == marked.all_inner_texts() == ["long"]
    for share, wanted in ((4.5 / 12, ["short"]), (1 / 12, [])):
        click_timeline(page, share)
        browser.wait_for_picture(page)
        assert page.locator("video").evaluate(CUES) == marked.all_inner_texts() == wanted
        assert browser.drawn_cues(page) == wanted


@pytest.mark.parametrize(("format_", "codec"), [("mp4", "libx264"), ("webm", "libvpx")])
@pytest.mark.parametrize("offset", [10, 3600])
def test_a_linked_file_whose_timestamps_start_late_shows_the_right_scenes(
    visit, tmp_path, format_, codec, offset
):
    options = {"output_ts_offset": str(offset)}
    result = gray_video(tmp_path / f"a.{format_}", codec, format=format_, options=options)
    page = visit(write_page(tmp_path / "page.html", result, embed=False))
    browser.wait_for_picture(page)
    for at in (2, 0, 1):
        row = page.locator("#list button").nth(at)
        assert_plays(page, row, EVENTS[at], offset)
        assert row.get_attribute("aria-current") == "true"


def test_a_linked_file_of_which_only_the_sound_plays_says_so(visit, tmp_path):
    path = tmp_path / "a.mp4"
    with av.open(path, "w") as container:
        picture, sound = container.add_stream("mpeg4", 1), container.add_stream("aac", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 96000), np.float32), "fltp")
        silence.rate = 8000
        for frame in media.gray_frames(LEVELS):
            container.mux(picture.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux([*picture.encode(), *sound.encode(silence), *sound.encode()])
    result = Item(path, "a", "a"), Result(12.0, EVENTS)
    page = visit(write_page(tmp_path / "page.html", result, embed=False))
    page.get_by_text("this browser cannot play it").wait_for()
    assert not page.locator("video").is_visible()


def test_opening_an_unplayable_file_or_another_video_keeps_the_preview(visit, tmp_path):
    page = visit(write_page(tmp_path / "page.html", gray_video(tmp_path / "a.mp4", "mpeg4")))
    other = media.write_video(tmp_path / "b.mp4", media.gray_frames([0] * 30), codec="libx264")
    for file, why in ((tmp_path / "a.mp4", "cannot play a.mp4"), (other, "another video")):
        choose_file(page, "Open the video", file)
        page.get_by_text(why).wait_for()
        assert_plays(page, page.locator("#list button").nth(1), EVENTS[1])


@pytest.mark.parametrize("size", [(360, 700), (800, 360)])
@pytest.mark.parametrize("queries", [(), ("a dog",)])
def test_on_a_phone_the_player_is_in_sight_after_a_tap(visit, tmp_path, size, queries):
    item, _ = gray_video(tmp_path / "a.mp4")
    hits = hits_in(item, *((at / 4, 12, "a dog", 0.5) for at in range(20)))
    page = visit(write_hits(tmp_path / "page.html", queries, hits))
    page.set_viewport_size({"width": size[0], "height": size[1]})
    for button in (page.locator("#side li button:visible").last, page.locator(".block").last):
        assert click_and_play(page, button).cues == ["a dog"]
        box = page.locator("video").bounding_box()
        assert 0 < box["y"] + box["height"] / 2 < size[1]


def test_a_page_tells_of_damage(visit, tmp_path):
    item, result = gray_video(tmp_path / "a.mp4")
    page = visit(write_page(tmp_path / "page.html", (item, replace(result, damage="<b>cut"))))
    assert page.locator("#warnings").inner_text() == "a: <b>cut"
    item.path.write_bytes(b"as a browser stops at damage")
    visit(tmp_path / "page.html").get_by_text("a small preview").wait_for()


def test_a_turned_video_has_upright_pictures(visit, tmp_path):
    result = gray_video(tmp_path / "a.mp4", "mpeg4")
    media.set_display_matrix(tmp_path / "a.mp4", 0, 1, -1, 0)
    page = visit(write_page(tmp_path / "page.html", result))
    browser.wait_for_picture(page)
    assert page.locator("video").evaluate("v => [v.videoWidth, v.videoHeight]") == [32, 48]
    assert page.locator("img").first.evaluate("i => [i.naturalWidth, i.naturalHeight]") == [32, 48]


def test_names_and_sentences_stay_text(visit, tmp_path):
    text = """</script></title><!-- <img src=x> {{script}} &amp; "é" $&"""
    result = Result(5.0, (Event(0, 5, text, 1),), (Explanation(0, 5, (1.0,), ((text, 1.0),)),))
    page = visit(write_page(tmp_path / "page.html", (Item(tmp_path / "a.npy", text, "a"), result)))
    assert page.title().startswith(text) and page.locator("img").count() == 0
    for part in ("h1", ".sentence", ".block", ".word", "option"):
        assert page.locator(part).text_content().startswith(text)
    item, _ = gray_video(tmp_path / "a.mp4")
    page = visit(write_page(tmp_path / "page.html", (item, result)))
    assert click_and_play(page, page.locator("#list button")).cues == [text]


def test_the_command_shows_each_events_curve_and_words(visit, eventcap, model, features_file):
    other, path = features_file.with_name("other.npy"), features_file.with_name("page.html")
    command = ["run", features_file, shutil.copy(features_file, other), "--model", model]
    # Results that were kept for another format lack the curves.
    eventcap(*command, "--output", path.with_suffix(".json"))
    assert eventcap(*command, "--output", path).status == 0
    events = json.loads(path.with_suffix(".json").read_text())["results"]["other"]
    page = visit(path)
    page.locator("#videos").select_option(index=1)
    assert page.locator("h1").inner_text() == "other"
    middles = [sum(each["timestamp"]) / 2 for each in events]
    under = "(path, times) => times.map((x) => path.isPointInFill(new DOMPoint(x, 0.6)))"
    for at, event in enumerate(events):
        page.locator("#list button").nth(at).click()
        chips = [each.split() for each in page.locator(".word").all_inner_texts()]
        assert [word for word, _ in chips] == event["sentence"].split()
        assert sum(int(weight[:-1]) for _, weight in chips) == pytest.approx(100, abs=3)
        high = page.locator("#curve path").evaluate(under, middles)
        assert high == [each == at for each in range(len(events))]

    type_in(page, "#filter", events[1]["sentence"].upper())
    assert page.locator(".sentence:visible").all_inner_texts() == [events[1]["sentence"]]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


PLACE = """([mark, picture]) => {
    const [a, b] = [mark, picture].map((e) => document.querySelector(e).getBoundingClientRect());
    return [(a.left - b.left) / b.width, (a.top - b.top) / b.height, (a.right - b.left) / b.width,
            (a.bottom - b.top) / b.height, b.width / b.height];
}"""


def write_boxes(path, source, duration, events, embed=True):
    results = [(Item(source, source.stem, source.stem), Result(duration, tuple(events), ()))]
    path.write_text(page_module.as_page(results, path.parent, embed))
    return path


@pytest.mark.parametrize("embed", [True, False])
def test_boxes_are_drawn_on_the_image_with_their_phrases_as_text(visit, tmp_path, embed):
    Image.new("RGB", (90, 180), "gray").save(tmp_path / "tall.png")
    phrases = [f"<b>thing</b> {at}" for at in range(9)]
    events = [
        RegionEvent(0, 0, each, 0.5, (Box(0.1, at / 10, 0.6, 0.95),))
        for at, each in enumerate(phrases)
    ]
    page = visit(write_boxes(tmp_path / "a.html", tmp_path / "tall.png", 0.0, events, embed))
    assert page.get_attribute("#still", "src").startswith("data:" if embed else "./tall.png")
    assert page.locator(".mark:visible").all_inner_texts() == phrases[:6]
    page.locator("#list button").last.click()
    assert page.evaluate(PLACE, [".mark.chosen", "#boxes"]) == pytest.approx(
        [0.1, 0.8, 0.6, 0.95, 0.5], abs=0.01
    )
    left, top, right, bottom, _ = page.evaluate(PLACE, ["#boxes", "#still"])
    assert (left + right, top, bottom) == pytest.approx((1, 0, 1), abs=0.01)
    type_in(page, "#filter", "7")
    assert page.locator(".mark:visible").all_inner_texts() == [phrases[7]]


def test_a_box_moves_over_the_playing_video(visit, tmp_path):
    video = media.write_h264(tmp_path / "film.mp4", 40)
    moving = Box(0, 0, 0.25, 0.25, 0.5), Box(0.5, 0.5, 0.75, 0.75, 1.5)
    events = [
        RegionEvent(0, 2, "early", 0.5, moving),
        RegionEvent(2, 4, "late", 0.5, (Box(0.75, 0, 1, 0.25, 3),)),
    ]
    page = visit(write_boxes(tmp_path / "a.html", video, 4.0, events))
    browser.wait_for_picture(page)
    page.evaluate("seek(1)")
    assert page.locator(".mark:visible").all_inner_texts() == ["early"]
    assert page.evaluate(PLACE, [".mark", "#boxes"]) == pytest.approx(
        [0.25, 0.25, 0.5, 0.5, 1.5], abs=0.01
    )
    page.evaluate("Object.assign(player, { muted: true }).play()")
    page.locator(".mark", has_text="late").wait_for()
    assert page.locator(".mark:visible").count() == 1


def write_hits(path, queries, *results, embed=True):
    path.write_text(page_module.as_page(list(results), path.parent, embed, queries), "utf-8")
    return path


def hits_in(item, *hits):
    return item, Result(12.0, tuple(Event(*each) for each in hits))


def test_hits_are_listed_by_sentence_with_thumbnails_and_play_from_there(visit, tmp_path):
    (a, _), (b, _) = gray_video(tmp_path / "a.mp4"), gray_video(tmp_path / "b.mp4", "mpeg4")
    queries = ["a dog", "</script><b>a cat</b>", "a fox"]
    results = [
        hits_in(a, (4, 8, queries[0], 0.6)),
        hits_in(b, (8, 12, queries[0], 0.9)),
        hits_in(b, (1, 4, queries[1], 0.7)),
    ]
    path = write_hits(tmp_path / "hits.html", queries, *results)
    a.path.unlink(), b.path.unlink()
    page = visit(path)
    assert page.locator("h3").all_inner_texts() == queries
    assert page.locator("#hits h3 + p").all_inner_texts() == ["Nothing matched."]
    assert page.locator("#hits .name").all_inner_texts() == ["b", "a", "b"]
    thumbnails = [gray_of(each) for each in page.locator("#hits img").all()]
    assert thumbnails == pytest.approx([230, 130, 30], abs=6)
    assert on_show(page) == (8, pytest.approx(230, abs=6))
    for at, (item, result) in ((1, results[0]), (2, results[2]), (0, results[1])):
        assert_plays(page, page.locator("#hits button").nth(at), result.events[0])
        assert page.locator("#path").inner_text() == str(item.path)
    assert "preview of the hits" in page.locator("#notice").inner_text()
    click_timeline(page, 0.5)
    assert on_show(page) == pytest.approx((6, 0), abs=0.1)
    assert page.locator("video").evaluate(CUES) == ["The preview holds only the hits."]
    assert page.locator('#hits [aria-current="true"]').count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_long_hit_s_preview_lasts_to_its_end_and_stops_there(visit, tmp_path):
    path = media.write_video(tmp_path / "a.avi", media.gray_frames([130] * 120))
    hit = Item(path, "a", "a"), Result(120.0, (Event(10, 100, "a dog", 0.6),))
    page = visit(write_hits(tmp_path / "hits.html", ["a dog"], hit))
    click_and_play(page, page.locator("#hits button"))
    until_paused = "v => new Promise((done) => { v.currentTime = 99.5; v.onpause = () => done() })"
    page.locator("video").evaluate(until_paused)
    assert on_show(page) == (pytest.approx(100.5, abs=0.51), pytest.approx(130, abs=6))


def test_another_file_at_an_offline_video_s_path_is_not_shown(visit, tmp_path):
    item = replace(gray_video(tmp_path / "a.mp4")[0], offline=True)
    page = visit(write_hits(tmp_path / "hits.html", ["a dog"], hits_in(item, (4, 8, "a dog", 0.6))))
    assert page.locator("#hits button").inner_text().startswith("offline")
    assert page.get_by_text("The video is offline").is_visible()
    assert page.locator("video:visible, img").count() == 0


def test_an_offline_video_is_listed_and_plays_once_it_is_back(visit, tmp_path):
    item = Item(tmp_path / "a.mp4", "a", "a")
    path = write_hits(tmp_path / "hits.html", ["a dog"], hits_in(item, (4, 8, "a dog", 0.6)))
    page = visit(path)
    page.get_by_text("The video is missing").wait_for()
    assert page.locator("#hits button").inner_text().split()[:3] == ["offline", "a", "0:04"]
    gray_video(item.path)
    browser.wait_for_picture(visit(path))
    assert page.evaluate("player.currentTime") == 4


def test_a_page_says_when_nothing_matched(visit, tmp_path):
    nothing = Item(tmp_path / "a.mp4", "a", "a"), Result(None, ())
    page = visit(write_hits(tmp_path / "hits.html", ["a dog"], nothing))
    page.set_viewport_size({"width": 500, "height": 700})
    assert page.get_by_text("Nothing matched.").is_visible()
    assert page.locator("h1:visible").inner_text() == "“a dog”"
    assert not page.locator("#stage").is_visible()
