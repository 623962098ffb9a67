"""What the library answers. Each method runs on a request's thread."""

from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from starlette.responses import Response

from engine.base.byte_source import ByteSource
from engine.base.errors import BadInput, EventcapError
from engine.base.options import Ranking
from engine.captioner import Captioner, pipeline_of
from engine.media.pictures.image import read_image
from engine.output.formats import FORMATS
from engine.output.results import Result
from engine.retrieval import Wanted
from engine.server import schemas
from engine.server.fields import Listing, Moment, Search, Stretch
from engine.server.library import documents
from engine.server.library.catalog import Catalog, LibraryVideo
from engine.server.library.keeper import Keeper, used_bytes
from engine.server.library.media import Media, RangedFile, media_type, span_of
from engine.server.library.stored import UploadFolder
from engine.server.library.worker import Worker
from engine.server.pixel_budget import frame_pixels, header_seconds, image_pixels
from engine.server.settings import HttpError, Settings
from engine.server.uploads import Uploads

_LONGEST_CLIP = 600  # seconds, since it is encoded at the video's own size
_PRIVATE = {"cache-control": "no-store"}
_SANDBOXED = {"cache-control": "private, no-cache", "content-security-policy": "sandbox"}


def _json(answer: schemas.Video | schemas.Videos, status: int = 200) -> Response:
    return Response(answer.model_dump_json() + "\n", status, _PRIVATE, "application/json")


class Library:
    def __init__(
        self, captioner: Captioner, settings: Settings, uploads: Uploads, stack: ExitStack
    ) -> None:
        self._pipeline, self._settings, self._uploads = pipeline_of(captioner), settings, uploads
        self._is_video = self._pipeline.manifest.alignment is None
        root, quota = Path(settings.cache or "").absolute(), settings.keep_megabytes
        if not self._pipeline.manifest.backbone:
            raise EventcapError("a library needs a model with a backbone")
        if not (quota or root.is_dir()):
            raise EventcapError(f"{settings.cache}: no such folder; engine.run --cache fills one")
        folder = UploadFolder(root)
        self._keeper = keeper = Keeper(folder, quota) if quota else None
        if keeper:
            stack.callback(keeper.close)
        lock = keeper.changed if keeper else nullcontext()
        self.catalog = catalog = Catalog(self._pipeline, root, folder, lock)
        catalog.warm_up(may_be_unusable=bool(quota))
        self._media = Media(uploads.budget, stack)
        self._worker = keeper and Worker(captioner, uploads, keeper, catalog.upload_cache)
        if self._worker:
            self._worker.start(catalog.uploaded().archive.videos)
            stack.callback(self._worker.stop)

    @property
    def keeper(self) -> Keeper:
        if self._keeper is None:
            raise HttpError(403, "this server keeps no uploads; see its --keep-megabytes")
        return self._keeper

    def _described(self, video: LibraryVideo) -> schemas.Video:
        upload, progress = video.upload, self._worker.progress if self._worker else {}
        damage = [f"{video.name}: {video.damage}"] if video.damage else []
        return schemas.Video(
            id=video.id,
            name=video.name,
            duration=video.duration,
            status=upload.status if upload else "ready",
            offline=video.path is None,
            uploaded=datetime.fromtimestamp(upload.time, UTC) if upload else None,
            progress=progress.get(video.id) if upload and upload.status == "captioning" else None,
            error=upload.error if upload else None,
            warnings=list(upload.warnings) if upload else damage,
        )

    def listing(self, fields: Listing) -> Response:
        videos, total = self.catalog.listing(fields.name, fields.offset, fields.limit)
        return _json(
            schemas.Videos(
                videos=list(map(self._described, videos)),
                total=total,
                used_megabytes=used_bytes(self.catalog.folder.uploads().values()) / 1e6,
                keep_megabytes=self._settings.keep_megabytes,
            )
        )

    def video(self, id_: str) -> Response:
        return _json(self._described(self.catalog.find(id_)))

    def add(self, file: IO[bytes], name: str) -> Response:
        """What is plainly no video is refused now, and not when its turn comes."""
        if (source := ByteSource(file, name)).is_features:
            raise BadInput(
                f"{name}: these are features, and the library keeps only what it can show"
            )
        if self._is_video:
            self._uploads.check_length(header_seconds(source))
            pixels = frame_pixels(source)
        else:
            with self._uploads.budget.reserve(pixels := image_pixels(source)):
                read_image(source)
        video = self.catalog.kept_video(self.keeper.add(file, name, pixels))
        return _json(self._described(video), 202)

    def delete(self, id_: str) -> Response:
        if (upload := self.catalog.find(id_).upload) is None:
            raise HttpError(403, "this video is the operator's own; only uploads can be deleted")
        self.keeper.delete(upload)
        if self._worker:
            self._worker.cancel(id_)
        self._media.forget(id_)
        return Response(status_code=204)

    def _picture(self, picture: ByteSource) -> Wanted:
        with self._uploads.budget.reserve(image_pixels(picture)):
            return self._pipeline.wanted(read_image(picture))

    def _hits(self, wanted: Wanted, fields: Search) -> documents.Found:
        per_video = fields.per_video or (fields.top_k if fields.video else 1)
        ranking = Ranking(fields.top_k, per_video, fields.min_confidence)
        if fields.video is None:
            hits = self.catalog.search(wanted, ranking)
        else:
            clip = self.catalog.clip(video := self.catalog.find(fields.video))
            hits = [(video, each) for each in self._pipeline.locate(clip, wanted, None, ranking)]
        return [(video, Result(video.duration, (event,))) for video, event in hits]

    def search(self, fields: Search, picture: tuple[IO[bytes], str] | None) -> Response:
        chosen = FORMATS[fields.format or "json"]
        if (chosen.for_player or chosen.timeline) and not self._is_video:
            raise HttpError(400, f"{chosen.name} is for videos, and this model describes images")
        wanted = [self._pipeline.wanted(each) for each in dict.fromkeys(fields.sentence)]
        wanted += [self._picture(ByteSource(*picture))] if picture else []
        found = [hit for each in wanted for hit in self._hits(each, fields)]
        queries = [each.query.text if each.query else str(each.sentence) for each in wanted]
        if chosen.for_player and fields.video is None:
            named = {"content-disposition": 'attachment; filename="hits.zip"'}
            return Response(
                documents.zipped(found, chosen, queries), 200, _PRIVATE | named, schemas.ZIP
            )
        pixels = max((video.pixels for video, _ in found if chosen.explained), default=0)
        with self._uploads.budget.reserve(pixels):
            text = documents.document(found, chosen, queries).encode("utf-8", "backslashreplace")
        return Response(
            text, 200, _PRIVATE, schemas.MEDIA_TYPES.get(chosen.name, schemas.PLAIN_TEXT)
        )

    def thumbnail(self, id_: str, fields: Moment) -> Response:
        (video := self.catalog.find(id_)).require_ready()
        duration = video.duration or 0
        if (fields.time or 0) > duration:
            raise HttpError(400, f"time: the video ends at {duration:g} s")
        # Early, since formats without an index are read from their start.
        early = min(duration / 2, 10)
        when = (early, 0.9 * early) if fields.time is None else (fields.time, fields.within)
        picture = self._media.thumbnail(video, *when)
        return Response(picture, 200, {"cache-control": "private, max-age=600"}, "image/jpeg")

    def file(self, id_: str) -> Response:
        video = self.catalog.find(id_)
        name = documents.file_name(video)
        return RangedFile(video.require_file(), 200, _SANDBOXED, media_type(video), filename=name)

    def preview(self, id_: str, fields: Stretch) -> Response:
        video = self.catalog.find(id_)
        span = span_of(video, fields.start, fields.end, self._settings.max_seconds)
        return RangedFile(self._media.preview(video, span), 200, _SANDBOXED, "video/mp4")

    def clip(self, id_: str, fields: Stretch) -> Response:
        video = self.catalog.find(id_)
        clip = self._media.clip(video, span_of(video, fields.start, fields.end, _LONGEST_CLIP))
        return RangedFile(clip, 200, _SANDBOXED, "video/mp4", filename=clip.name)
