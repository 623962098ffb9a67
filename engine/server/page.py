"""The page at `/`: that of `--format html`, with a way to send it a video, and the library."""

from pathlib import Path
from typing import IO

import engine.output
from engine.base.byte_source import ByteSource
from engine.output.page import SCRIPTS, VIDEO_BYTES, fill_template, media_fields
from engine.output.page_media import preview_of
from engine.server.fields import PageCaption
from engine.server.handler import Handler, server_sent

_OUTPUT, _OWN = Path(engine.output.__file__).parent, Path(__file__).parent
_SCRIPTS = ("front.api.js", "front.js", "front.library.js")
_NO_VIDEO_YET = '{"name": "eventcap", "duration": 1, "still": false, "events": []}'


def _read(*paths: Path) -> str:
    return "".join(each.read_text("utf-8") for each in paths)


def front_page() -> tuple[str, str]:
    """The HTML, and the part of its content security policy that must be sent as a header."""
    script = _read(*(_OUTPUT / each for each in SCRIPTS), *(_OWN / each for each in _SCRIPTS))
    style = _read(_OUTPUT / "page.css", _OWN / "front.css")
    videos = f'<script type="application/json">{_NO_VIDEO_YET}</script>\n'
    template = (
        _read(_OUTPUT / "page.html")
        .replace("default-src 'none';", "default-src 'none'; connect-src 'self';")
        .replace("img-src", "img-src blob:")
        .replace("<main>", _read(_OWN / "front.html", _OWN / "front.library.html") + "<main>")
    )
    return fill_template(
        template, "Caption a video", style, script, videos
    ), "frame-ancestors 'none'"


class PageHandler(Handler):
    """Sends the events, then the downloads and any preview, so that a video is uploaded once."""

    def _answer(self, file: IO[bytes]) -> str:
        assert isinstance(self._fields, PageCaption)
        upload, uploads = ByteSource(file, self._name), self._uploads
        key = uploads.key(upload)
        with self._upload_events(upload, key, self._is_video) as (_, found):
            events = self._streamed(found)
        clip = uploads.remembered(key, upload)
        self._emit(server_sent("result", self._page_result(events, clip, key)))
        # Browsers stop at damage that the decoder passes over.
        if clip and self._is_video and (self._fields.preview or clip.damage):
            with uploads.decoding(upload):
                preview = preview_of(upload, clip.duration, VIDEO_BYTES)
            self._emit(server_sent("preview", media_fields(preview)))
        return server_sent("done", {})
