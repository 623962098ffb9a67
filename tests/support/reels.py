"""Videos whose frames show their own numbers."""

from fractions import Fraction

import av
import numpy as np

_BITS = 12


def numbered(number):
    bits = (number >> np.arange(_BITS)) & 1
    return np.broadcast_to((40 + 170 * bits).repeat(8)[:, None], (32, 8 * _BITS, 3)).astype("u1")


def frames_in(path):
    """Each frame's time and number, as plain FFmpeg decodes them."""
    with av.open(path) as container:
        frames = [(each.time, each.to_ndarray(format="gray")) for each in container.decode(video=0)]
    return [
        (time, int((picture[16, 4::8] > 128) @ (1 << np.arange(_BITS)))) for time, picture in frames
    ]


def write_reel(path, count, rate=25, *, times=None, late=0, channels=0, tags=None, x264="", **more):
    """`times` are in milliseconds. The picture begins `late` frames after any sound."""
    codec, rate = more.pop("codec", "libx264"), Fraction(rate)
    with open(path, "wb") as file, av.open(file, "w", **more) as container:
        container.metadata.update(tags or {})
        settings = {"x264-params": f"keyint=48:scenecut=0:b-adapt=0:threads=1:{x264}"}
        video = container.add_stream(codec, rate, settings if codec == "libx264" else {})
        video.height, video.width = numbered(0).shape[:2]
        video.codec_context.time_base = unit = Fraction(1, 1000) if times else 1 / rate
        packets = []
        if channels:
            layout, mxf = ("mono", "stereo")[channels - 1], path.suffix == ".mxf"
            audio = container.add_stream("pcm_s16le" if mxf else "aac", 48000, layout=layout)
            silence = np.zeros((channels, int((count + late) / rate * 48000)), np.float32)
            sound = av.AudioFrame.from_ndarray(silence, "fltp", layout)
            sound.rate, sound.pts, sound.time_base = 48000, 0, Fraction(1, 48000)
            packets += [*audio.encode(sound), *audio.encode()]
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(numbered(number)), "rgb24")
            frame.pts, frame.time_base = times[number] if times else number + late, unit
            packets += video.encode(frame)
        packets += video.encode()
        container.mux(sorted(packets, key=lambda each: each.dts * each.time_base))
    return path


def stream_copy(source, path, skipped):
    """As `ffmpeg -ss SKIPPED -c copy` makes it: an MP4 hides the first seconds by an edit list."""
    with av.open(source) as old, av.open(path, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in old.demux(video=0):
            if packet.size:
                shift = round(skipped / packet.time_base)
                packet.pts, packet.dts, packet.stream = (
                    packet.pts - shift,
                    packet.dts - shift,
                    stream,
                )
                new.mux(packet)
    return path


def uneven_times(count):
    """A phone's: about 30 frames a second, and fewer in the dark."""
    steps = np.random.default_rng(0).choice([31, 33, 33, 33, 34, 36, 50, 71], count - 1)
    return [0, *np.cumsum(steps).tolist()]
