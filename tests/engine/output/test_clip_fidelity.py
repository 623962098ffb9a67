"""What a clip keeps of its video: every channel, clean edges, its time and its projection."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from av.sidedata.sidedata import Type as SideData
from av.stream import Disposition

from engine import Event
from engine.base.errors import BadInput
from engine.output.clips import WithClips
from engine.output.destinations import open_destination
from engine.output.results import Item, Result
from tests.support import media, players

RATE = 48000


def cut(source, start=1, end=2, **item):
    folder, item = source.parent / "clips", Item(source, "a", "a", **item)
    final = open_destination(str(source.parent / "out.txt"), None, [item])
    destination = WithClips(final, [item], folder)
    destination.write([(item, Result(None, (Event(start, end, "words", 1),)))])
    destination.finish()
    (clip,) = folder.iterdir()
    return clip


def write_tones(path, *tracks, codec="pcm_s16le", tags=None, rate=25):
    """Three seconds. A track has `hertz`, and may have a `level`, `layout`, `language`, `flags`."""
    with av.open(path, "w") as container:
        container.metadata.update(tags or {})
        video = container.add_stream("mpeg2video", rate, width=64, height=48)
        streams = [
            container.add_stream(codec, RATE, layout=t.get("layout", "mono")) for t in tracks
        ]
        for stream, track in zip(streams, tracks, strict=True):
            stream.metadata["language"] = track.get("language", "und")
            stream.disposition = track.get("flags", 0)
        packets = []
        for at, picture in enumerate(media.moving_frames(round(3 * rate), (48, 64))):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts = at
            packets += video.encode(frame)
        for stream, track in zip(streams, tracks, strict=True):
            for at in range(0, 3 * RATE, 1920):
                wave = np.sin(2 * np.pi * track["hertz"] * np.arange(at, at + 1920) / RATE)
                samples = np.tile(track.get("level", 0.2) * wave, (stream.channels, 1))
                frame = av.AudioFrame.from_ndarray(samples.astype("f4"), "fltp", stream.layout.name)
                frame.rate, frame.pts, frame.time_base = RATE, at, Fraction(1, RATE)
                packets += stream.encode(frame)
        packets += [packet for each in container.streams for packet in each.encode()]
        container.mux(sorted(packets, key=lambda each: each.dts * each.time_base))
    return path


def samples_of(clip):
    with av.open(clip) as container:
        return np.hstack([each.to_ndarray() for each in container.decode(audio=0)])[:, :RATE]


def tones_of(clip):
    """In each channel of a clip of one second, the frequencies that are heard."""
    levels = 2 * np.abs(np.fft.rfft(samples_of(clip), RATE)) / RATE
    return [np.flatnonzero(each > 0.1).tolist() for each in levels]


@pytest.mark.parametrize(
    ("name", "hertz", "wanted"),
    [
        ("a.mxf", [440, 1000], [[440], [1000]]),
        ("a.mov", [440, 1000, 700], [[440, 700], [700, 1000]]),
        ("a.mkv", [440, 1000, 600, 1300], [[440, 600], [1000, 1300]]),
        ("a.mxf", [440, 1000, 0, 0, 0, 0, 0, 1300], [[440], [1000, 1300]]),
    ],
)
def test_mono_tracks_are_all_heard(tmp_path, name, hertz, wanted):
    source = write_tones(tmp_path / name, *({"hertz": each} for each in hertz))
    assert tones_of(cut(source)) == wanted


def test_labelled_tracks_go_to_their_own_sides(tmp_path):
    tracks = [{"hertz": h, "layout": at} for h, at in ((700, "FC"), (1000, "FR"), (440, "FL"))]
    assert tones_of(cut(write_tones(tmp_path / "a.mov", *tracks))) == [[440, 700], [700, 1000]]


def test_loud_tracks_do_not_clip_when_mixed(tmp_path):
    source = write_tones(tmp_path / "a.mxf", *[{"hertz": 440, "level": 0.9}] * 4)
    assert np.sqrt(2 * np.mean(samples_of(cut(source)) ** 2)) == pytest.approx(0.95, abs=0.06)


@pytest.mark.parametrize("other", [{"language": "fra"}, {"flags": Disposition.comment.value}])
def test_another_language_or_a_commentary_is_not_mixed_in(tmp_path, other):
    main = {"hertz": 440, "language": "eng", "flags": Disposition.default.value}
    source = write_tones(tmp_path / "a.mkv", {"hertz": 1000, "language": "eng"} | other, main)
    clip = cut(source)
    assert tones_of(clip) == [[440]]
    with av.open(clip) as container:
        assert container.streams.audio[0].language == "eng"


@pytest.mark.parametrize("spatial_first", [False, True])
def test_a_track_with_no_decoder_gives_way_to_one_that_has(tmp_path, spatial_first):
    tracks = [{"hertz": 440, "layout": "stereo"}, {"hertz": 1000, "layout": "4.0"}]
    tracks = [each | {"flags": Disposition.default.value} for each in tracks]
    order = -1 if spatial_first else 1
    source = write_tones(tmp_path / "a.mp4", *tracks[::order], codec="aac")
    data = source.read_bytes()
    at = (data.index if spatial_first else data.rindex)(b"mp4a", data.rindex(b"moov"))
    source.write_bytes(data[:at] + b"apac" + data[at + 4 :].replace(b"esds", b"free", 1))
    with av.open(source) as container:
        assert container.streams.best("audio").codec_context is None
    assert tones_of(cut(source)) == [[440], [440]]


def write_interlaced(path, order):
    """An upright bar that moves 4 pixels a field."""
    options = {"x264-params": f"{order}=1:threads=1", "crf": "10", "flags": "+ildct"}
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, options, width=192, height=64)
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_buffer(None, 192, 64, "rgb24", None, Fraction(1, 10)),
            graph.add("setfield", order),
            graph.add("buffersink"),
        ).configure()
        for at in range(20):
            picture = np.zeros((64, 192, 3), np.uint8)
            for field, row in enumerate((0, 1) if order == "tff" else (1, 0)):
                picture[row::2, 8 * at + 4 * field :][:, :20] = 255
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts = at
            graph.push(frame)
            container.mux(stream.encode(graph.pull()))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(("name", "order"), [("a.ts", "tff"), ("a.ts", "bff"), ("a.mp4", "bff")])
def test_interlaced_video_gets_straight_edges_at_its_first_fields_time(tmp_path, name, order):
    with av.open(cut(write_interlaced(tmp_path / name, order))) as container:
        frames = [(each.time, each.to_ndarray(format="gray")) for each in container.decode(video=0)]
    edges = [set(np.argmax(picture[4:-4] > 128, axis=1).tolist()) for _, picture in frames]
    assert edges == [{8 * at} for at in range(10, 20)]
    assert [time for time, _ in frames] == pytest.approx(np.arange(10) / 10)


def tags_of(clip):
    with av.open(clip) as container:
        return container.streams.video[0].metadata | container.metadata


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.mxf"])
def test_a_clip_is_dated_by_its_first_frame(tmp_path, name):
    source = write_tones(tmp_path / name, tags={"creation_time": "2021-06-05T23:59:59Z"})
    assert tags_of(cut(source, 2, 3))["creation_time"] == "2021-06-06T00:00:01.000000Z"


def test_a_phones_own_date_and_the_credits_are_kept_but_not_its_location(tmp_path):
    tags = {
        "creation_time": "2024-01-01T00:00:00Z",
        "com.apple.quicktime.creationdate": "2021-06-05T12:00:00+0200",
        "location": "+48.8584+002.2945/",
        "COPYRIGHT": "© Zoë",
    }
    kept = tags_of(cut(write_tones(tmp_path / "a.mkv", tags=tags)))
    assert (kept["creation_time"], kept["copyright"]) == ("2021-06-05T10:00:01.000000Z", "© Zoë")
    assert "location" not in kept


def test_an_undated_video_gives_an_undated_clip(tmp_path):
    source = write_tones(tmp_path / "a.mkv", tags={"modification_date": "last summer"})
    assert not {"creation_time", "timecode"} & tags_of(cut(source)).keys()


@pytest.mark.parametrize(
    ("rate", "first", "wanted"),
    [
        (25, "09:59:59:20", "10:00:00:20"),
        (25, "23:59:59:00", "00:00:00:00"),
        (Fraction(30000, 1001), "01:00:59;01", "01:01:00;02"),
        (Fraction(30000, 1001), "01:09:59;01", "01:10:00;00"),
        (Fraction(30000, 1001), "01:00:59;00", "01:00:59;29"),
    ],
)
def test_the_timecode_is_that_of_the_first_frame(tmp_path, rate, first, wanted):
    source = write_tones(tmp_path / "a.mov", tags={"timecode": first}, rate=rate)
    assert tags_of(cut(source, 0.99 if rate != 25 else 1))["timecode"] == wanted


def box(name, body):
    return struct.pack(">I4s", 8 + len(body), name) + body


def projection_of(path):
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    found = (frames[0].side_data.get(each) for each in (SideData.SPHERICAL, SideData.STEREO3D))
    return [each and bytes(each)[:36] for each in found]


@pytest.mark.parametrize(
    ("mapping", "stereo"),
    [
        (box(b"equi", bytes(20)), 0),
        (box(b"equi", struct.pack(">5I", 0, 1 << 20, 1 << 21, 1 << 30, 1 << 29)), 1),
        (box(b"cbmp", struct.pack(">3I", 0, 0, 2)), 2),
    ],
    ids=["equirectangular", "part, top and bottom", "cube map, side by side"],
)
def test_360_degree_and_3d_video_stays_so(tmp_path, mapping, stereo):
    pose = box(b"prhd", struct.pack(">4i", 0, 90 << 16, -10 << 16, 5 << 16))
    boxes = box(b"st3d", bytes([0, 0, 0, 0, stereo])) * bool(stereo)
    boxes += box(b"sv3d", box(b"svhd", bytes(5)) + box(b"proj", pose + mapping))
    source = write_tones(tmp_path / "a.mp4", {"hertz": 440}, codec="aac")
    players.add_boxes(source, boxes)
    sphere, depth = projection_of(source)
    assert sphere and bool(depth) == bool(stereo)
    clip = cut(source)
    assert projection_of(clip) == [sphere, depth] and tones_of(clip) == [[440]]


def test_whatever_took_an_offline_videos_place_is_not_cut(tmp_path, caplog):
    with pytest.raises(BadInput, match="1 of 1 clips"):
        cut(write_tones(tmp_path / "a.mp4"), offline=True)
    assert "offline" in caplog.text and not list(tmp_path.glob("clips/*"))
