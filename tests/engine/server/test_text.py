"""An upload's own subtitles, in the answers and on the page."""

import json

import pytest

from tests.support import browser
from tests.support.serving import serving_here
from tests.support.subtitled import CUES, srt, write_plain, write_with_track

MARKUP = "a < b & <img src=x onerror=alert(1)"


def test_an_upload_has_its_track_and_never_a_sidecar(server, tmp_path):
    data = write_with_track(tmp_path / "a.mkv").read_bytes()
    hit = json.loads(server.post("locate", data, "a.mkv", sentence="Okonkwo", format="jsonl").text)
    assert (hit["start"], hit["evidence"], hit["speech"]) == (4, "said", CUES[1][2])
    (tmp_path / "b.srt").write_text(srt(), "utf-8")
    video = write_plain(tmp_path / "b.mp4")
    for stream in (True, False):
        answer = server.post("caption", video.read_bytes(), str(video), stream=stream)
        assert answer.status == 200 and "speech" not in answer.text


@pytest.mark.skipif(not browser.CHROMIUM, reason="needs Chromium")
def test_the_transcript_follows_the_player_and_stays_text(chromium, captioner, tmp_path):
    video, page = (
        write_with_track(tmp_path / "a.mkv", [*CUES, (14, 15, MARKUP)]),
        chromium.new_page(),
    )
    page.set_default_timeout(60_000)
    with serving_here(captioner) as server:
        page.goto(f"http://127.0.0.1:{server.port}/")
        browser.choose_file(page, "Choose a video", video)
        lines = page.locator("#transcript button")
        lines.first.wait_for()
        assert MARKUP in lines.last.inner_text() and not page.locator("#transcript img").count()
        page.locator("#progress").wait_for(state="hidden")
        browser.wait_for_picture(page)
        assert browser.click_and_play(page, lines.nth(1)).time == pytest.approx(4, abs=0.5)
        assert "northern" in page.locator("#transcript li:nth-child(3) [aria-current]").inner_text()
        browser.type_in(page, "#filter", "sao tome")
        assert page.locator("#transcript li:visible").count() == 1
        page.keyboard.press("Enter")
        assert "said" in page.locator("#places button").first.inner_text()
    page.close()
