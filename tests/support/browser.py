"""Chromium through Playwright, with no network but this machine's."""

import shutil
from contextlib import contextmanager
from types import SimpleNamespace

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

# On a busy machine a seek ends before its frame is shown. A preview of hits has gaps with no frame,
# so the wait has an end.
_GRAY = """async (element) => {
    const isStale = () => {
        const frame = new VideoFrame(element), shown = frame.timestamp / 1e6;
        frame.close();
        return Math.abs(element.currentTime - shown) > 1.1;
    };
    if (element.decode) await element.decode();
    for (let left = 100; !element.decode && left && isStale(); left--)
        await new Promise((done) => setTimeout(done, 20));
    const canvas = document.createElement("canvas").getContext("2d");
    canvas.drawImage(element, 0, 0, 8, 8);
    return canvas.getImageData(4, 4, 1, 1).data[0];
}"""
CUES = "(video) => [...video.textTracks[0].activeCues].map((cue) => cue.getCueAsHTML().textContent)"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        flags = [*offline, "--allow-file-access-from-files"]  # to read a linked video's pixels
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        try:
            yield browser
        finally:
            browser.close()


def gray_of(locator):
    """Of an image or a video, at its middle."""
    return locator.evaluate(_GRAY)


def wait_for_picture(page):
    # Not wait_for_function, which needs the eval that the page's policy forbids.
    page.evaluate(
        """() => new Promise((done, fail) => {
            const video = document.querySelector("video");
            setInterval(() => video.readyState >= 2 && !video.seeking && done(), 20);
            setTimeout(() => fail(new Error("the video does not load")), 60000);
        })"""
    )


def drawn_cues(page):
    """Those in the player's own shadow tree, where one may stay that is no longer active."""
    session = page.context.new_cdp_session(page)
    nodes = [session.send("DOM.getDocument", {"depth": -1, "pierce": True})["root"]]
    session.detach()
    for node in nodes:
        nodes += node.get("children", []) + node.get("shadowRoots", [])
    cues = [node for node in nodes if node.get("attributes", [])[:2] == ["pseudo", "cue"]]
    return [text["nodeValue"] for cue in cues for text in cue.get("children", [])]


def click_and_play(page, button):
    """The player's time, gray and active cues, as soon as its clock runs after a real click."""
    page.evaluate(
        f"""() => {{
            const video = document.querySelector("video");
            video.pause();
            window.played = new Promise((done, fail) => {{
                let first;
                const look = () => {{
                    const runs = !video.paused && !video.seeking && video.readyState >= 2;
                    first = runs ? (first ?? video.currentTime) : undefined;
                    if (!(video.currentTime > first + 0.05)) return setTimeout(look, 5);
                    const cues = ({CUES})(video);
                    ({_GRAY})(video).then((gray) => done({{ time: first, gray, cues }}), fail);
                }};
                const options = {{ once: true, capture: true }};
                document.addEventListener("click", () => setTimeout(look), options);
                setTimeout(() => fail(new Error("it does not play")), 30000);
            }});
        }}"""
    )
    button.click()
    played = SimpleNamespace(**page.evaluate("played"))
    assert len(drawn_cues(page)) <= 1
    return played


def type_in(page, selector, text):
    """With real key presses, over whatever is there."""
    page.click(selector)
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)


def choose_file(page, label, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_text(label).click()
    chooser.value.set_files(path)
