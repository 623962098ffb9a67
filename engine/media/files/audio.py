"""Chooses a video's audio tracks, and mixes separate mono tracks down to stereo."""

from collections.abc import Iterable, Iterator
from itertools import tee, zip_longest
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

_DRIFT = 0.03  # seconds that sound may be from its timestamps before it is put right
_BLOCK = 4096  # samples
_ALTERNATIVE = (
    Disposition.dub | Disposition.comment | Disposition.descriptions | Disposition.visual_impaired
)


class AudioChunk(NamedTuple):
    time: float
    samples: np.ndarray  # (channels, count) of float32
    track: int = 0  # its place in `audio_tracks`


def audio_tracks(container: InputContainer) -> list[av.AudioStream]:
    """The best track that decodes. If it is mono, also the other channels of its programme.

    Broadcast cameras store each channel as a track. Another language or a commentary is no channel.
    """
    best = container.streams.best("audio")
    usable = [each for each in container.streams.audio if each.codec_context is not None]
    if not usable:
        return []
    main = max(usable, key=lambda each: (each is best, each.disposition & Disposition.default))

    def kind(track: av.AudioStream) -> object:
        return track.channels, track.name, track.language, track.disposition & _ALTERNATIVE

    return [each for each in usable if kind(each) == kind(main)] if main.channels == 1 else [main]


def panning(tracks: list[av.AudioStream]) -> np.ndarray:
    """(2, tracks) of gains: by each track's channel label, or else left and right in turn."""
    sides = [track.layout.channels[0].name[-1] for track in tracks]
    if not {"L", "R"} <= set(sides):
        sides = list("LR" * (len(tracks) // 2) + "C" * (len(tracks) % 2))
    gains = {"L": (1, 0), "R": (0, 1)}
    return np.array([gains.get(side, (0.5**0.5,) * 2) for side in sides], np.float32).T


def gapless(
    sound: Iterable[AudioChunk], span: tuple[float, float], rate: int
) -> Iterator[np.ndarray]:
    """The samples within `span`, with silence wherever the file has none before its last."""
    done, count = 0, round((span[1] - span[0]) * rate)
    for time, samples, _ in sound:
        gap = min(round((time - span[0]) * rate), count) - done
        if done and abs(gap) < _DRIFT * rate:
            gap = 0
        for at in range(0, gap, rate):
            yield np.zeros((len(samples), min(gap - at, rate)), np.float32)
        done += max(gap, 0)
        if (kept := samples[:, max(-gap, 0) :][:, : count - done]).size:
            yield np.ascontiguousarray(np.nan_to_num(kept))
            done += kept.shape[1]


def _blocks(
    sound: Iterable[AudioChunk], track: int, span: tuple[float, float], rate: int
) -> Iterator[np.ndarray]:
    """One mono track, cut at the same samples as every other."""
    held = np.zeros(0, np.float32)
    for samples in gapless((each for each in sound if each.track == track), span, rate):
        held = np.concatenate([held, samples[0]])
        while len(held) >= _BLOCK:
            yield held[:_BLOCK]
            held = held[_BLOCK:]
    if len(held):
        yield held


def downmix(
    sound: Iterable[AudioChunk], gains: np.ndarray, span: tuple[float, float], rate: int
) -> Iterator[AudioChunk]:
    """A sum, since spare tracks are mostly silent. It is turned down from where it would clip."""
    copies, peak = tee(sound, gains.shape[1]), 1.0
    tracks = [_blocks(copy, track, span, rate) for track, copy in enumerate(copies)]
    for at, blocks in enumerate(zip_longest(*tracks, fillvalue=np.zeros(0, np.float32))):
        length = max(map(len, blocks))
        mixed = gains @ np.stack([np.pad(each, (0, length - len(each))) for each in blocks])
        peak = max(peak, float(np.abs(mixed).max()))
        yield AudioChunk(span[0] + at * _BLOCK / rate, mixed / peak)
