"""The vlogs: which are held out, which of their events are read, and their thumbnails."""

import random
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from engine import Captioner, Event, EventcapError, SearchOptions
from engine.base.storage import atomic, sha256
from engine.media.files.video import VideoReader

SPLITS = ("test", "dev")
FINER = SearchOptions(event_length=6)
_SEED = 0
_FPS = 2  # of the thumbnails
_SHORT_SIDE = 512  # SmolVLM2's input size, so that it loses nothing by reading a thumbnail


@dataclass(frozen=True)
class Drawn:
    video: Path
    event: Event
    default: bool  # whether the default search found it, or else the finer one

    @property
    def span(self) -> tuple[float, float]:
        return self.event.start, self.event.end


def source_of(name: str) -> str:
    """The id of the vlog that a clip was cut from."""
    return name[:11]


def videos_of(folder: Path, split: str) -> list[Path]:
    """Every second source, from the first, is for the test."""
    videos = sorted(folder.glob("*.mp4"))
    sources = sorted({source_of(each.name) for each in videos})[SPLITS.index(split) :: 2]
    if not sources:
        raise EventcapError(f"{folder}: there are no .mp4 files for the {split} split")
    return [each for each in videos if source_of(each.name) in sources]


def draw(captioner: Captioner, videos: Sequence[Path], count: int) -> list[Drawn]:
    """`count` of the default search's events. If those are too few, a finer search fills up."""
    rng, drawn = random.Random(_SEED), list[Drawn]()
    for options in (SearchOptions(), FINER):
        if len(drawn) < count:
            taken = {(each.video, *map(round, each.span)) for each in drawn}
            found = [
                Drawn(video, event, options is not FINER)
                for video in videos
                for event in captioner.caption(video, options=options)
                if (video, round(event.start), round(event.end)) not in taken
            ]
            drawn += rng.sample(found, min(count - len(drawn), len(found)))
    rng.shuffle(drawn)
    return drawn


def thumbnails(video: Path, work: Path) -> list[Path]:
    """All of the video's, so that another model's events need no second decoding."""
    folder = work / "thumbnails" / sha256(video)[:32]
    if not folder.exists():
        with atomic(folder) as scratch, closing(VideoReader(video, _FPS)) as frames:
            scratch.mkdir()
            for at, frame in enumerate(frames):
                image = Image.fromarray(frame)
                image.thumbnail((_SHORT_SIDE * max(image.size) / min(image.size),) * 2)
                image.save(scratch / f"{at:06d}.jpg", quality=92)
    return sorted(folder.iterdir())


def three_frames(drawn: Drawn, work: Path) -> list[Path]:
    """The thumbnails at a sixth, a half and five sixths of the event."""
    files, (start, end) = thumbnails(drawn.video, work), drawn.span
    times = (start + (end - start) * sixths / 6 for sixths in (1, 3, 5))
    return [files[min(int(each * _FPS), len(files) - 1)] for each in times]
