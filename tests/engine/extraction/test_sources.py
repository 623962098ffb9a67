"""Bytes, file objects, pipes and frames give what the file gives."""

import io
import itertools
import os
import threading
from contextlib import contextmanager

import av
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save

from engine import Captioner, EventcapError, Frames
from engine.captioner import pipeline_of
from tests.support import media, planted

RATE = 5


@pytest.fixture(scope="module")
def captioner(video_model):
    return Captioner(video_model[1], backbone=video_model[3], threads=1)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Longer than the model's window."""
    return media.write_h264(tmp_path_factory.mktemp("sources") / "a.mp4", 353, RATE)


def decoded(path):
    with av.open(path) as container:
        yield from container.decode(video=0)


def arrays(path):
    return (each.to_ndarray(format="rgb24") for each in decoded(path))


def in_one_buffer(path):
    buffer = np.empty((32, 48, 3), np.uint8)
    for each in arrays(path):
        buffer[:] = each
        yield buffer


@contextmanager
def piped(data):
    out, into = os.pipe()

    def write():
        with open(into, "wb") as file:
            file.write(data)

    threading.Thread(target=write, daemon=True).start()
    with open(out, "rb") as file:
        yield file


def same(ours, wanted):
    return ours.duration == pytest.approx(wanted.duration) and np.array_equal(
        ours.features, wanted.features
    )


SOURCES = {
    "bytes": lambda path: path.read_bytes(),
    "file object": lambda path: io.BytesIO(path.read_bytes()),
    "PyAV": decoded,
    "array": lambda path: Frames(np.stack(list(arrays(path))), fps=RATE),
    "one buffer": lambda path: Frames(in_one_buffer(path), fps=RATE),
    "Pillow": lambda path: Frames(map(Image.fromarray, arrays(path)), fps=RATE),
    "times": lambda path: Frames(arrays(path), times=(64 + n / RATE for n in itertools.count())),
    "pairs": lambda path: [(each, n / RATE) for n, each in enumerate(arrays(path))],
}


@pytest.fixture(scope="module")
def wanted(captioner, video):
    return pipeline_of(captioner).read(video), captioner.caption(video)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_each_gives_the_file_s_features_and_events(captioner, video, wanted, source):
    assert same(pipeline_of(captioner).read(source(video)), wanted[0])
    events = captioner.caption(source(video))
    assert [each.sentence for each in events] == [each.sentence for each in wanted[1]]
    assert [each.end for each in events] == pytest.approx([each.end for each in wanted[1]])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.ts", {}),
        ("a.mkv", {}),
    ],
)
def test_a_pipe_gives_the_same_and_is_copied_only_if_it_must_be(captioner, tmp_path, name, options):
    from engine.base.byte_source import ByteSource

    frames = media.moving_frames(100, (128, 192))
    path = media.write_video(tmp_path / name, frames, 10, "libx264", options=options)
    with piped(path.read_bytes()) as pipe:
        opened = ByteSource(pipe)
        assert opened.file.seekable() == (name == "a.mp4" and not options)
        assert same(pipeline_of(captioner).read(opened), pipeline_of(captioner).read(path))
        assert not pipe.closed


def test_features_come_as_bytes_too(captioner):
    features, npy, npz = planted.videos(1, seed=3)[0].features, io.BytesIO(), io.BytesIO()
    np.save(npy, features)
    np.savez_compressed(npz, features=features)
    with piped(npz.getvalue()) as pipe:
        sources = [npy, npy.getvalue(), pipe, save({"features": features})]
        assert captioner.caption_many(sources) == 4 * [captioner.caption(features)]


GRAY = media.gray_frames(range(4))
REFUSED = {
    r"pass Frames\(array, fps": np.stack(GRAY),
    r"\(4, 32, 48, 3\) is not features": np.stack(GRAY) / 255,
    "no clock": GRAY,
    "there are none": Frames([], fps=1),
    "of float64": Frames([GRAY[0] / 255], fps=1),
    r"not \(3, 32, 48\)": Frames([GRAY[0].transpose(2, 0, 1)], fps=1),
    "in order": Frames(GRAY, times=[0, 2, 1, 3]),
    "in seconds": Frames(GRAY, times=[0, 40_000, 80_000, 120_000]),
    "more of them than times": Frames(GRAY, times=[0, 1]),
    "fewer of them than times": Frames(GRAY, times=range(9)),
    "not nan": Frames(GRAY, times=[0, 1, 2, float("nan")]),
    "empty": b"",
    "not a video": b"no video at all",
    "'rb'": io.StringIO("text"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_no_video_is_refused_with_its_cause(captioner, cause):
    with pytest.raises(EventcapError, match=cause):
        captioner.caption(REFUSED[cause])


def test_gray_and_transparent_frames_are_seen_as_shown(captioner):
    wanted = pipeline_of(captioner).read(Frames(GRAY, fps=1))
    opaque = [np.dstack([each, np.full((32, 48), 255, np.uint8)]) for each in GRAY]
    for frames in ([each[..., 0] for each in GRAY], opaque):
        assert same(pipeline_of(captioner).read(Frames(frames, fps=1)), wanted)
