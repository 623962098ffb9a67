"""Builds and installs libeventcap, and drives it from a C++ process."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from engine import Event, SearchOptions
from tests.support import media
from tests.support.events import assert_same_events

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests" / "host" / "programs"


def run(*command, **options):
    done = subprocess.run(
        [str(each) for each in command], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *settings):
    """Returns the prefix."""
    if not (
        shutil.which("cmake") and shutil.which("pkg-config") and os.environ.get("ONNXRUNTIME_ROOT")
    ):
        pytest.skip(
            "needs CMake, pkg-config, and ONNX Runtime's C++ headers under $ONNXRUNTIME_ROOT"
        )
    usual = [
        f"-DONNXRUNTIME_ROOT={os.environ['ONNXRUNTIME_ROOT']}",
        "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON",
        "-DCMAKE_INSTALL_LIBDIR=lib",
    ]
    run("cmake", "-S", ROOT, "-B", folder / "build", *usual, *settings)
    run("cmake", "--build", folder / "build", "--parallel", 2)
    run("cmake", "--install", folder / "build", "--prefix", folder / "prefix")
    return folder / "prefix"


def ffmpeg_flags():
    """For compiling against FFmpeg's libraries."""
    query = ["pkg-config", "--cflags", "--libs", "libavformat", "libavcodec", "libavfilter"]
    if not shutil.which("pkg-config") or subprocess.run(query, capture_output=True).returncode:
        pytest.skip("needs pkg-config, and FFmpeg's headers (Debian's libavfilter-dev)")
    return run(*query, "libavutil").split()


def compile_against(prefix, source, *flags):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    package = run("pkg-config", "--cflags", "--libs", "eventcap", env=environment).split()
    compiler = ["cc", "-std=c99"] if source.suffix == ".c" else ["c++", "-std=c++17", "-pthread"]
    output = prefix.parent / source.stem
    run(
        *compiler,
        "-Wall",
        "-Werror",
        *flags,
        source,
        *package,
        f"-Wl,-rpath,{prefix}/lib",
        "-o",
        output,
    )
    return output


def build_example(prefix, name):
    build = prefix.parent / name
    run("cmake", "-S", ROOT / "examples" / name, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    return build / name


def build_on_stand_ins(prefix):
    """drive.cc, with stand-ins for CUDA and TensorRT."""
    stand_ins, program = PROGRAMS.parent / "stand_ins", prefix.parent / "on_a_stand_in"
    built = [
        each for each in prefix.parent.glob("build/**/csrc/**/*.o") if each.name != "model.cc.o"
    ]
    sources = [PROGRAMS / "drive.cc", stand_ins / "runner.cc", ROOT / "csrc/host/model.cc"]
    flags = ["-std=c++17", "-pthread", "-DEC_WITH_TENSORRT", '-DENGINE="trt"']
    flags += [f"-I{each}" for each in (stand_ins, ROOT / "csrc", ROOT / "csrc/include")]
    linked = run("ldd", prefix / "lib" / "libeventcap.so")
    libraries = re.findall(r"=> (\S*lib(?:onnxruntime|crypto|sentencepiece)\S*)", linked)
    flags += [f"-Wl,-rpath,{os.path.dirname(each)}" for each in libraries]
    run("c++", *flags, *sources, *built, *libraries, "-o", program)
    return program


def printed(events):
    return "".join(
        f"{e.start:7.2f} - {e.end:7.2f}  {e.sentence}  ({e.confidence:.2f})\n" for e in events
    )


def same(found, wanted):
    assert_same_events([found], [wanted], 1e-5)
    assert [each.start for each in found] == [each.start for each in wanted]


def reel(lengths):
    """Shots of so many frames, at 10 a second, in each of which something moves a little."""
    frames = np.array(media.scene_frames(lengths))
    for at, frame in enumerate(frames):
        frame[4:8, at % 40 : at % 40 + 4] = 255
    return list(frames)


@dataclass(frozen=True, kw_only=True)
class HostEvent(Event):
    wall_end: float
    alert: int
    query: int
    thumbnail: tuple[int, int]  # its width, and the sum of its bytes


def _event(start, end, sentence, confidence, wall_end, *numbers):
    alert, query, *thumbnail = map(int, numbers)
    usual = float(start), float(end), sentence, float(confidence)
    return HostEvent(
        *usual, wall_end=float(wall_end), alert=alert, query=query, thumbnail=tuple(thumbnail)
    )


def _settings(options):
    return (
        options.search,
        options.rounds or -1,
        options.beam,
        options.top_k or 0,
        int(not options.change_points),
        options.min_confidence,
        int(options.no_overlaps),
        int(not options.windows),
        options.event_length or 0,
        int(options.overlaps),
        int(options.shots),
    )


class Host:
    def __init__(self, program, model, precision="", threads=0, effort="quick"):
        command = [program, model, precision, str(threads), effort]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=60)
        assert self._process.returncode == 0

    def _say(self, *words, payload=b""):
        self._process.stdin.write(" ".join(map(str, words)).encode() + b"\n" + payload)

    def _events(self):
        self._process.stdin.flush()
        lines = [
            self._process.stdout.readline().decode()
            for _ in range(int(self._process.stdout.readline()))
        ]
        return [_event(*line.split("\t")) for line in lines]

    def features(self, array, duration=0):
        self._say("features", *array.shape, duration, payload=array.astype(np.float32).tobytes())
        return self

    def frames(self, path):
        """Every frame of a video file, with the padded rows that decoders give."""
        import av

        self._say("new")
        with av.open(path) as container:
            for frame in container.decode(video=0):
                rows = np.pad(
                    frame.to_ndarray(format="rgb24").reshape(frame.height, -1), ((0, 0), (0, 5))
                )
                timing = frame.time, float(frame.duration * frame.time_base)
                self._say("frame", frame.width, *rows.shape, *timing, payload=rows.tobytes())
        return self

    def caption(self, options):
        self._say("caption", *_settings(options))
        events, self.heard = self._events(), self._events()  # the second as the callback got them
        return events

    def session(self, options=SearchOptions()):  # noqa: B008
        self._say("session", *_settings(options))
        return self

    def alert_session(self, picture, *sentences, min_confidence=0):
        payload = picture.tobytes() + "".join(f"{each}\n" for each in sentences).encode()
        self._say("alerts", min_confidence, len(sentences), *picture.shape[1::-1], payload=payload)
        return self

    def add(self, frame, time, length):
        self._say("live_frame", *frame.shape[1::-1], time, length, payload=frame.tobytes())
        return self._events()

    def add_features(self, rows):
        self._say("live_features", *rows.shape, payload=rows.tobytes())
        return self._events()

    def finish(self):
        self._say("finish")
        return self._events()

    def describe(self, segments):
        self._say("describe", len(segments), payload=np.array(segments, np.float64).tobytes())
        return self._events()

    def locate(self, sentence, top_k, windows=True):
        self._say("locate", top_k, int(not windows), sentence)
        return self._events()
