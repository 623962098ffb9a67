"""Remakes docs/page.jpg from the demo clips: python -m docs.page_picture [RUN FLAGS]"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from engine import run
from engine.cli.demo import demo_videos
from engine.media.files.video import VideoReader
from tests.support import browser, media

PICTURE = Path(__file__).with_name("page.jpg")
_FPS, _SIZE = 5, (640, 360)


def _joined(path: Path) -> Path:
    frames = []
    for clip in demo_videos():
        with VideoReader(Path(clip), _FPS) as video:
            frames += [np.asarray(ImageOps.fit(Image.fromarray(each), _SIZE)) for each in video]
    return media.write_video(path, frames, _FPS, "libx264")


def main(flags: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        video, html = _joined(Path(folder, "demo.mp4")), Path(folder, "demo.html")
        if status := run.main([str(video), "--output", str(html), *flags]):
            return status
        with browser.chromium() as chromium:
            page = chromium.new_page(viewport={"width": 1000, "height": 640})
            page.goto(html.as_uri())
            browser.wait_for_picture(page)
            page.locator("#curve").click(position={"x": 600, "y": 30})
            browser.wait_for_picture(page)
            page.wait_for_timeout(1500)  # for the player's spinner to go
            page.locator("body").screenshot(path=PICTURE, quality=85)
    print(PICTURE)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
