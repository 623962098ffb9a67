"""What a careful engineer would write: FFmpeg decodes only key frames, and shrinks them itself."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np

from benchmarks.harness import Run
from benchmarks.peers.runtimes import onnx_runtime
from benchmarks.peers.video import one_a_second
from engine.graphs.pretrained import SIGLIP, backbone_graph


def on_onnx_runtime(threads: int) -> Run:
    """Our int8 graph, a frame on each thread. Without VNNI it is quicker than OpenVINO's."""
    session = onnx_runtime(backbone_graph(SIGLIP, None, "int8"), 1)

    def run(pictures: Iterable[np.ndarray], _: int) -> np.ndarray:
        with ThreadPoolExecutor(threads) as pool:
            outputs = pool.map(lambda each: session({"pixels": each[None]}), pictures)
            return np.concatenate([each["features"] for each in outputs])

    return run


def _shrunk(frame: av.VideoFrame) -> np.ndarray:
    return frame.reformat(SIGLIP.size, SIGLIP.size, "rgb24", interpolation="BICUBIC").to_ndarray()


def _from_key_frames(path: Path, embed: Run, threads: int) -> np.ndarray:
    """Embeds each second's first key frame. A second without one repeats the row before it."""
    seconds: list[int] = []
    with av.open(path) as container:
        stream = container.streams.video[0]
        assert stream.time_base and stream.duration
        stream.thread_type, stream.codec_context.thread_count = "AUTO", threads
        stream.codec_context.skip_frame = "NONKEY"
        rows = math.floor(stream.duration * stream.time_base + 0.5)

        def pictures() -> Iterator[np.ndarray]:
            for packet in container.demux(stream):
                for frame in packet.decode() if packet.is_keyframe or not packet.size else ():
                    assert isinstance(frame, av.VideoFrame)
                    if int(frame.time) not in seconds[-1:]:
                        seconds.append(int(frame.time))
                        yield _shrunk(frame)

        features = embed(pictures(), 1)
    return features[np.maximum(np.searchsorted(seconds, np.arange(rows), "right") - 1, 0)]


def videos_to_features(open_embed: Callable[[], Run], threads: int, key_frames: bool) -> Run:
    """Without `key_frames`, for files that have too few, it takes a frame of every second."""
    embed = open_embed()

    def one(path: Path) -> np.ndarray:
        if key_frames:
            return _from_key_frames(path, embed, threads)
        return embed(map(_shrunk, one_a_second(path, threads)), 1)

    def run(paths: Sequence[Path], _: int) -> list[np.ndarray]:
        return list(map(one, paths))

    return run
