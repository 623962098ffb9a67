"""A library video's thumbnails, previews and clips."""

import mimetypes
import shutil
import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import av
from starlette.responses import FileResponse
from starlette.types import Message, Receive, Scope, Send

from engine.base.build_cache import cache_root
from engine.base.errors import BadInput
from engine.base.events import Event
from engine.base.storage import cache_key, clear_abandoned, scratch_folder
from engine.base.watch import check_cancelled
from engine.extraction.extractor import once
from engine.extraction.fingerprints import open_binary
from engine.media.files.container import open_container, picture_streams
from engine.media.files.excerpts import Excerpts, TimedPicture
from engine.output import page_media
from engine.output.clips import write_clip
from engine.output.encoding import require_encoder
from engine.output.results import Item
from engine.server.library.catalog import LibraryVideo
from engine.server.library.documents import file_name
from engine.server.pixel_budget import PixelBudget
from engine.server.settings import HttpError

_KEPT_BYTES, _KEPT_FILES = 512 << 20, 256  # since a player asks for one file in many ranges
_PAST_KEY_FRAME = 8  # frames. An index has decoding times, and pictures are shown a little later.

Span = tuple[float, float]


def media_type(video: LibraryVideo) -> str:
    """Never one that a browser would run, whatever a client called its upload."""
    guess = mimetypes.guess_type(file_name(video).replace(":", ""))[0] or ""
    is_safe = guess.startswith(("video/", "image/")) and "xml" not in guess
    return guess if is_safe else "application/octet-stream"


class RangedFile(FileResponse):
    """Refuses a malformed Range in JSON, as every other error is."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def checked(message: Message) -> None:
            if message.get("status") == 400:
                raise HttpError(400, "the Range must be of bytes, as in bytes=0-999")
            await send(message)

        await super().__call__(scope, receive, checked)


class _Cancellable(Excerpts):
    def frames(
        self, start: float, end: float, step: float = 0
    ) -> Generator[TimedPicture, None, None]:
        with closing(super().frames(start, end, step)) as frames:
            for each in frames:
                check_cancelled()
                yield each


def _quick_times(video: Excerpts, time: float) -> list[float]:
    """Just after the key frames on either side of it, if the file has an index of them."""
    with open_binary(video.path) as file, open_container(file, video.path) as container:
        stream = picture_streams(container, video.path)[0]
        tick, zero, index = (
            float(stream.time_base or 1),
            stream.start_time or 0,
            stream.index_entries,
        )
        stamp = zero + round((time - video.start) / tick)
        found = (index.search_timestamp(stamp, backward=each) for each in (True, False))
        keys = [video.start + (index[at].timestamp - zero) * tick for at in found if at >= 0]
    return [each + float(_PAST_KEY_FRAME / video.rate) for each in keys]


class Media:
    def __init__(self, budget: PixelBudget, stack: ExitStack) -> None:
        clear_abandoned(parent := cache_root() / "previews")

        def make_folder() -> Path:
            parent.mkdir(parents=True, exist_ok=True)
            return stack.enter_context(scratch_folder(parent))

        self._budget, self._folder = budget, once(make_folder)
        self._changed, self._making = threading.Condition(), set[Path]()
        self._made = OrderedDict[Path, tuple[Path, int]]()  # by its folder: the file and its size

    @contextmanager
    def _decoding(self, video: LibraryVideo) -> Iterator[Path]:
        path = video.require_file()
        try:
            with self._budget.reserve(video.pixels):
                yield path
        except (BadInput, av.FFmpegError) as error:
            raise BadInput(str(error).replace(str(path), video.name)) from error

    def thumbnail(self, video: LibraryVideo, time: float, within: float) -> bytes:
        with self._decoding(video) as path:
            if video.duration == 0:
                return page_media.still_picture(path, 0, 1).thumbnails[0]
            excerpts = Excerpts(path, page_media.PREVIEW_SIDE)
            if within:
                near = (each for each in _quick_times(excerpts, time) if abs(each - time) <= within)
                time = min(near, key=lambda each: abs(each - time), default=time)
            return page_media.thumbnail_at(
                excerpts, max(min(time, (video.duration or 0) - 0.01), 0)
            )

    def _remember(self, folder: Path) -> None:
        (file,), made = folder.iterdir(), self._made
        made[folder] = file, file.stat().st_size
        while len(made) > 2 and (
            len(made) > _KEPT_FILES or sum(size for _, size in made.values()) > _KEPT_BYTES
        ):
            shutil.rmtree(made.popitem(last=False)[0], ignore_errors=True)

    def _file(
        self, video: LibraryVideo, make: Callable[[Path, Path], object], **key: object
    ) -> Path:
        """`make(video's path, folder)` writes one file. Those who want the same one wait for it."""
        require_encoder("a clip or a preview")
        folder = self._folder() / video.id / cache_key(**key)
        with self._changed:
            while folder in self._making:
                self._changed.wait(0.25)
                check_cancelled()
            if folder in self._made and self._made[folder][0].exists():
                self._made.move_to_end(folder)
                return self._made[folder][0]
            self._making.add(folder)
        try:
            with self._decoding(video) as path:
                folder.mkdir(parents=True, exist_ok=True)
                make(path, folder)
            with self._changed:
                self._remember(folder)
                return self._made[folder][0]
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        finally:
            with self._changed:
                self._making.remove(folder)
                self._changed.notify_all()

    def preview(self, video: LibraryVideo, span: Span) -> Path:
        def make(path: Path, folder: Path) -> None:
            excerpts = _Cancellable(path, page_media.PREVIEW_SIDE)
            page_media.write_preview(excerpts, span, folder / "preview.mp4")

        return self._file(video, make, preview=span)

    def clip(self, video: LibraryVideo, span: Span) -> Path:
        def make(path: Path, folder: Path) -> None:
            item = Item(path, video.id, Path(file_name(video)).stem)
            write_clip(_Cancellable(path), item, Event(*span, "", 1), folder)

        return self._file(video, make, clip=span)

    def forget(self, id_: str) -> None:
        with self._changed:
            for folder in [
                each for each in (*self._made, *self._making) if each.parent.name == id_
            ]:
                self._made.pop(folder, None)
                shutil.rmtree(folder.parent, ignore_errors=True)


def span_of(video: LibraryVideo, start: float, end: float | None, longest: float) -> Span:
    video.require_ready()
    if not (duration := video.duration):
        raise HttpError(400, f"{video.name}: it is a still image")
    end = duration if end is None else min(end, duration)
    if end - start < 0.01:
        raise HttpError(400, f"start must come before end, and the video ends at {duration:g} s")
    if end - start > longest:
        raise HttpError(400, f"it can be at most {longest:g} s long; give start and end")
    return start, end
