"""The library's page, in a real browser, with real key presses and clicks."""

import shutil

import av
import pytest

from tests.support import browser
from tests.support.browser import choose_file, click_and_play, gray_of, type_in
from tests.support.library import GRAYS, write_film
from tests.support.serving import serving_here

pytestmark = pytest.mark.skipif(not browser.CHROMIUM, reason="needs Chromium")

LOADED = "(image) => image.decode()"


@pytest.fixture
def page(chromium, shelf, tmp_path):
    """With the token typed in, which no URL may hold."""
    for name in ("plain", "old"):
        said = f"1\n00:00:12,000 --> 00:00:18,000\n{name} numbats yodel\n"
        (shelf.videos / f"{name}.srt").write_text(said)
    cache = shutil.copytree(shelf.cache, tmp_path / "cache")
    settings = {"cache": str(cache), "keep_megabytes": 5, "token": "open-sesame"}
    page, faults, urls = chromium.new_page(), [], []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: urls.append(request.url))
    try:
        with serving_here(shelf.open(cache), **settings) as server:
            page.goto(f"http://127.0.0.1:{server.port}/")
            page.get_by_text("Type the server's token").wait_for()
            page.keyboard.type("open-sesame\n")
            page.get_by_text("3 videos").wait_for()
            yield page
    finally:
        page.close()
        for name in ("plain", "old"):
            (shelf.videos / f"{name}.srt").unlink()
    assert faults == [] and "sesame" not in "".join(urls)


def card(page, name):
    return page.locator(".card", has_text=name).first


def test_a_sentence_finds_hits_that_play_and_download(page):
    assert "offline" in card(page, "gone.mp4").inner_text()
    type_in(page, "#sentence", "numbats yodel\n")
    for name in ("plain.mp4", "old.avi"):  # the second plays as a preview
        hit = page.locator(".card", has_text=name).filter(has_text="said")
        assert gray_of(hit.locator("img[src]")) == pytest.approx(GRAYS[1], abs=6)
        played = click_and_play(page, hit.locator(".opener"))
        assert played.gray == pytest.approx(GRAYS[1], abs=6) and played.cues == ["numbats yodel"]
        assert page.inner_text("h1") == name
        assert ("preview" in page.inner_text("#notice")) == (name == "old.avi")
        played = click_and_play(page, page.locator("#list button").first)
        assert played.gray == pytest.approx(GRAYS[0], abs=6)
        page.get_by_text("← Library").click()
    with page.expect_download() as download:
        hit.get_by_role("link", name="Download the clip").click()
    assert download.value.suggested_filename == "old_0h00m12s.mp4"
    with av.open(download.value.path()) as clip:
        assert clip.duration == pytest.approx(6e6, abs=1e5)
    type_in(page, "#sentence", "x")
    page.keyboard.press("Backspace")
    page.get_by_text("3 videos").wait_for()


def test_a_video_is_added_opened_and_deleted(page, tmp_path):
    (junk := tmp_path / "junk.mp4").write_bytes(b"junk" * 9)
    choose_file(page, "Add videos", [junk, write_film(tmp_path / "<b>new.mp4", 4)])
    page.get_by_text("junk.mp4: not a video").wait_for()
    card(page, "<b>new.mp4").locator("img").click()
    page.locator("#list img[src]").first.evaluate(LOADED)
    type_in(page, "#filter", "a dog\n")
    page.locator("#places button").or_(page.get_by_text("Not found in this")).first.wait_for()
    page.go_back()
    assert page.get_by_role("button", name="Delete").count() == 1
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").press("Enter")
    page.get_by_text("3 videos").wait_for()
    assert page.locator(".card").count() == 3
