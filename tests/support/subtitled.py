"""Subtitles, and videos that carry them."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from engine.timed_text.lines import Line
from tests.support import media

CUES = [
    (1.0, 3.5, "Welcome to São Tomé."),
    (4.0, 7.0, "Dr Okonkwo counted 1,500 turtles"),
    (7.2, 9.0, "on the northern beaches."),
    (12.0, 14.0, "It is not safe to swim."),
]
LINES = [Line(*each) for each in CUES]


def _clock(seconds, point):
    return f"00:{int(seconds) // 60:02}:{seconds % 60:06.3f}".replace(".", point)


def srt(cues=CUES):
    timed = (f"{_clock(a, ',')} --> {_clock(b, ',')}\n{text}" for a, b, text in cues)
    return "".join(f"{at}\n{cue}\n\n" for at, cue in enumerate(timed, 1))


def vtt(cues=CUES):
    timed = (f"{_clock(a, '.')} --> {_clock(b, '.')}\n{text}\n\n" for a, b, text in cues)
    return "WEBVTT\n\n" + "".join(timed)


def write_plain(path, level=0, seconds=16):
    return media.write_video(path, media.gray_frames([level] * 10 + [200] * (seconds - 10)))


def write_with_track(path, cues=CUES):
    """A Matroska file whose subtitle track has these cues."""
    (sidecar := path.with_suffix(".tmp.srt")).write_text(srt(cues), "utf-8")
    plain = write_plain(path.with_suffix(".tmp.mkv"))
    with av.open(plain) as video, av.open(sidecar) as text, av.open(path, "w") as muxed:
        streams = {each: muxed.add_stream_from_template(each.streams[0]) for each in (video, text)}
        packets = [(p, streams[each]) for each in streams for p in each.demux() if p.size]
        for packet, stream in sorted(packets, key=lambda e: Fraction(e[0].pts) * e[0].time_base):
            packet.stream = stream
            muxed.mux(packet)
    sidecar.unlink()
    plain.unlink()
    return path


def voice():
    """ "Good morning, and welcome to the course", by eSpeak: 3 s at 16 kHz."""
    resampler = av.AudioResampler("flt", "mono", 16000)
    with av.open(Path(__file__).with_name("welcome.ogg")) as file:
        frames = [each for frame in file.decode() for each in resampler.resample(frame)]
    return np.concatenate([each.to_ndarray()[0] for each in frames])


def write_with_sound(path, samples):
    with av.open(path, "w") as container:
        video = container.add_stream("mpeg4", 1, width=48, height=32)
        audio = container.add_stream("aac", 16000, layout="mono")
        for at in range(len(samples) // 16000):
            container.mux(video.encode(av.VideoFrame(48, 32, "yuv420p")))
            second = samples[None, 16000 * at : 16000 * (at + 1)].astype(np.float32)
            frame = av.AudioFrame.from_ndarray(second, "flt", "mono")
            frame.rate, frame.pts = 16000, 16000 * at
            container.mux(audio.encode(frame))
        container.mux([*video.encode(), *audio.encode()])
    return path
