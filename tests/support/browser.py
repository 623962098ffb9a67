"""Chromium through Playwright, with no network."""

import shutil
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=offline)
        try:
            yield browser
        finally:
            browser.close()


def wait_for_picture(page):
    # Not wait_for_function, which needs the eval that the page's policy forbids.
    page.evaluate(
        """() => new Promise((done, fail) => {
            const video = document.querySelector("video");
            setInterval(() => video.readyState >= 2 && !video.seeking && done(), 20);
            setTimeout(() => fail(new Error("the video does not load")), 60000);
        })"""
    )
