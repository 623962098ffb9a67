"""The page at /, in a real browser, with real key presses and clicks."""

import json
import threading

import pytest
from PIL import Image

from engine import EventcapError
from engine.captioner import pipeline_of
from tests.support import browser, media
from tests.support.browser import choose_file, click_and_play, gray_of, type_in
from tests.support.serving import serving, serving_here

pytestmark = pytest.mark.skipif(not browser.CHROMIUM, reason="needs Chromium")

DROP = """([bytes, name]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
# Playwright does not show the files in a request.
COUNT_UPLOADS = """{
    const real = fetch;
    window.uploads = 0;
    window.fetch = (url, options) => {
        uploads += options?.body?.get("file").size > 0;
        return real(url, options);
    };
}"""
# As on a busy machine, but every time: `seeked` comes while the old frame is still shown.
LATE_FRAMES = """() => {
    const { get, set } = Object.getOwnPropertyDescriptor(HTMLMediaElement.prototype, "currentTime");
    const early = (at) => (set.call(eye, at), at > 1 && eye.dispatchEvent(new Event("seeked")));
    Object.defineProperty(eye, "currentTime", { get, set: early });
}"""


@pytest.fixture
def visit(chromium):
    page, faults = chromium.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.add_init_script(COUNT_UPLOADS)

    def open_(server, video=None):
        page.goto(f"http://127.0.0.1:{server.port}/")
        if video:
            choose_file(page, "Choose a", video)
            page.locator("#downloads").wait_for()
            page.locator("#progress").wait_for(state="hidden")
        return page

    yield open_
    page.close()
    assert faults == []


def asked(server, route, video, **fields):
    return json.loads(server.post(route, video.read_bytes(), "a", **fields).text)["results"]["a"]


def search(page, words):
    type_in(page, "#filter", words)
    page.keyboard.press("Enter")


def sentences(page):
    return page.locator("#list .sentence").all_inner_texts()


def test_a_video_is_sent_once_and_played_searched_and_downloaded(visit, server, film):
    page, events = visit(server, film), asked(server, "caption", film)
    assert sentences(page) == [each["sentence"] for each in events]
    page.locator("#list img").first.wait_for()
    for button in ("#list button", ".block"):
        played = click_and_play(page, page.locator(button).last)
        assert played.time == pytest.approx(events[-1]["timestamp"][0] + 1, abs=1.01)
        assert played.cues == [events[-1]["sentence"]]

    search(page, words := "a dog zzz")
    (place,) = asked(server, "locate", film, sentence=words)
    played = click_and_play(page, page.locator("#places button").first)
    assert played.time == pytest.approx(place["timestamp"][0] + 1, abs=1.01)
    assert played.cues == [words] and not page.locator("#nothing").is_visible()

    for label, name in (("SRT", "srt"), ("WebVTT", "vtt"), ("JSON", "json")):
        with page.expect_download() as download:
            page.get_by_role("button", name=label).click()
        assert download.value.suggested_filename == f"a.{name}"
        wanted = server.post("caption", film.read_bytes(), "a.webm", format=name).text
        assert download.value.path().read_text() == wanted
    assert page.evaluate("uploads") == 1


@pytest.mark.parametrize(
    ("name", "codec", "offset"),
    [
        ("a.avi", "mpeg4", 0),
        ("a.ts", "libx264", 0),
        ("a.mp4", "libx265", 0),
        ("a.mp4", "libx264", 10),
    ],
)
def test_what_the_browser_cannot_play_gets_a_preview(visit, server, tmp_path, name, codec, offset):
    frames = media.gray_frames([30] * 20 + [230] * 20, (64, 96))
    options = {"output_ts_offset": str(offset)}
    video = media.write_video(tmp_path / name, frames, 1, codec, options=options)
    page = visit(server, video)
    last = max(asked(server, "caption", video), key=lambda each: each["timestamp"][0])
    played = click_and_play(page, page.locator("#list button").last)
    assert played.gray == pytest.approx(230 if last["timestamp"][0] >= 20 else 30, abs=6)
    assert played.cues == [last["sentence"]] and "preview" in page.inner_text("#notice")
    thumbnail = page.locator("#list button").last.locator("img")
    assert gray_of(thumbnail) == pytest.approx(230, abs=6)
    assert page.evaluate("uploads") == 1


def test_a_thumbnail_waits_for_a_frame_that_comes_after_its_seek(visit, server, tmp_path):
    frames = media.gray_frames([30] * 20 + [230] * 20, (64, 96))
    page = visit(server)
    page.evaluate(LATE_FRAMES)
    choose_file(page, "Choose a", media.write_video(tmp_path / "a.mp4", frames, 1, "libx264"))
    page.locator("#downloads").wait_for()
    assert gray_of(page.locator("#list button").last.locator("img")) == pytest.approx(230, abs=6)
    assert page.locator("#list img").count() == page.locator("#list button").count()


def test_a_file_that_is_no_video_leaves_the_result(visit, server, film):
    page = visit(server, film)
    before = sentences(page)
    page.evaluate(DROP, [list(b"junk" * 9), "<i>.mp4"])
    page.locator("#status", has_text="<i>.mp4: not a video").wait_for()
    assert sentences(page) == before and page.inner_text("h1") == "a.webm"
    assert click_and_play(page, page.locator("#list button").last).cues == before[-1:]
    assert page.locator("#downloads").is_visible()


def test_the_damage_warning_stays(visit, server, film, tmp_path):
    (cut := tmp_path / "cut.webm").write_bytes(film.read_bytes()[: film.stat().st_size // 3])
    for _ in range(2):  # the second is from the server's memory
        page = visit(server, cut)
        search(page, "a dog")
        page.locator("#places button").first.wait_for()
        assert page.get_by_text("cut.webm: damaged at").locator("visible=true").count() == 1


def test_a_slow_search_s_hits_are_not_shown_under_newer_words(visit, captioner, film, monkeypatch):
    pipeline = pipeline_of(captioner)
    begun, go_on, locate = threading.Event(), threading.Event(), pipeline.locate

    def slowly(*given, **named):
        begun.set()
        go_on.wait()
        return locate(*given, **named)

    monkeypatch.setattr(pipeline, "locate", slowly)
    with serving_here(captioner) as server:
        page = visit(server, film)
        search(page, "a dog")
        assert begun.wait(120)
        page.keyboard.type(" runs")
        go_on.set()
        server.wait_for("eventcap_requests_accepted", 0)
        page.wait_for_timeout(300)
        assert page.inner_text("#places") == ""


def test_a_wrong_token_is_called_wrong(visit, captioner, film):
    with serving_here(captioner, token="open") as server:
        page = visit(server)
        page.locator("#token").wait_for()
        choose_file(page, "Choose a video", film)
        page.get_by_text("Type the server's token").wait_for()
        for token in ("shut", "ключ", "open"):
            type_in(page, "#token", token)
            page.keyboard.press("Enter")
            page.locator("#downloads" if token == "open" else "text=token is wrong").wait_for()
        assert page.evaluate("uploads") == 1


def test_a_list_that_is_incomplete_says_so(visit, captioner, film, monkeypatch):
    def one_event(*given, stream=captioner.stream, **named):
        yield next(stream(*given, **named))
        raise EventcapError("the graph failed")

    monkeypatch.setattr(captioner, "stream", one_event)
    with serving_here(captioner) as server:
        page = visit(server)
        choose_file(page, "Choose a video", film)
        page.get_by_text("the graph failed").wait_for()
        search(page, "a dog")
        page.locator("#places button").first.wait_for()
        assert page.get_by_text("This list is incomplete").is_visible()
        assert len(sentences(page)) == 1 and not page.locator("#downloads").is_visible()
        monkeypatch.undo()
        page.get_by_text("Try again").click()
        page.locator("#downloads").wait_for()
        assert len(sentences(page)) > 1 and not page.locator("#warnings").is_visible()


def test_a_dead_server_is_named_and_a_new_one_is_sent_the_file(visit, video_model, captioner, film):
    with serving(*video_model) as server:
        page = visit(server, film)
    search(page, "a dog")
    page.get_by_text("The server cannot be reached").wait_for()
    with serving_here(captioner, server.port):
        page.get_by_text("Try again").click()
        page.locator("#places button").first.wait_for()
        assert page.evaluate("uploads") == 2 and page.inner_text("#status") == ""


def test_an_image_gets_its_boxes(visit, seeing_model, tmp_path):
    Image.fromarray(media.scene_frames([1])[0]).save(image := tmp_path / "a.png")
    with serving(*seeing_model("vsa")) as server:
        page = visit(server, image)
        assert sentences(page) == [each["sentence"] for each in asked(server, "caption", image)]
    page.locator(".mark").first.wait_for()
    assert page.locator("#downloads button:visible").all_inner_texts() == ["JSON"]
