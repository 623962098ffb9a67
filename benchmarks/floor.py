"""A video's floor: what eventcap decodes at FFmpeg's rate, and what it embeds at the peak."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import av

from engine.media.files.decoder import Decoder

_PACKETS = 120  # from the start of a file, which set FFmpeg's rate

Decoded = Counter[bool]  # frames, by whether they are key frames


def backbone_gflop() -> float:
    """In the matrix products of a frame through SigLIP."""
    tokens, width, layers, patch_values = 196, 768, 12, 3 * 16 * 16
    block = 12 * width * width + 2 * tokens * width
    return 2e-9 * tokens * (layers * block + patch_values * width)


@contextmanager
def count_decoded() -> Iterator[Decoded]:
    """Counts the frames that eventcap decodes meanwhile. The count is filled in at the end."""
    counts, kinds, decode = Decoded(), list[bool](), Decoder.run

    def counted(decoder: av.VideoCodecContext, packet: av.Packet | None) -> list[av.VideoFrame]:
        frames = decode(decoder, packet)
        kinds.extend([bool(each.key_frame) for each in frames])
        return frames

    with patch.object(Decoder, "run", staticmethod(counted)):
        yield counts
    counts.update(kinds)


def _decode(path: Path, key_frames: bool) -> tuple[int, float]:
    """How many frames FFmpeg alone decodes at the file's start, and its seconds on one thread."""
    with av.open(path) as container:
        context = container.streams.video[0].codec_context
        context.thread_count = 1
        packets = [each for each in islice(container.demux(video=0), _PACKETS) if each.size]
        packets = [each for each in packets if each.is_keyframe or not key_frames]
        started = time.thread_time()
        for packet in (*packets, None):  # one that an edit list cuts is decoded, but not given
            context.decode(packet)
        return len(packets), time.thread_time() - started


@cache
def _frame_seconds(path: Path) -> dict[bool, float]:
    (keys, key_seconds), (frames, seconds) = (_decode(path, each) for each in (True, False))
    return {True: key_seconds / keys, False: max(seconds - key_seconds, 0) / max(frames - keys, 1)}


def decoding_seconds(path: Path, decoded: Decoded) -> float:
    """The CPU time that FFmpeg alone takes for as many of this file's frames."""
    assert decoded, "eventcap's decoding went uncounted"
    return sum(count * _frame_seconds(path)[kind] for kind, count in decoded.items())
