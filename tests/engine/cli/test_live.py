"""`run` on a pipe, a stream and a camera."""

import io
import json
import re
import signal
import socket
import subprocess
import sys
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest

from engine.base.byte_source import ByteSource
from engine.media.live.sources import is_real_time
from tests.support import media
from tests.support.streams import self_signed, stdin_of, streaming, website

RATE = 5


def recording(path, seconds, **options):
    frames = media.scene_frames([RATE * each for each in seconds])
    stream = {"options": {"g": str(RATE), "bf": "0"}}
    return media.write_video(path, frames, RATE, "libx264", None, stream, **options).read_bytes()


@pytest.fixture(scope="module")
def minute(tmp_path_factory):
    return recording(tmp_path_factory.mktemp("live") / "a.ts", [20, 20, 20])


def spans(text):
    return [(each["start"], each["end"]) for each in map(json.loads, text.splitlines())]


@pytest.mark.parametrize(("name", "format_"), [("a.mp4", "text"), ("a.ts", "srt")])
def test_a_pipe_gives_the_file_s_events(eventcap, video_model, tmp_path, name, format_):
    flags = [*video_model, "--format", format_]
    with stdin_of(recording(tmp_path / name, [30, 30, 30])):
        piped = eventcap("run", "-", *flags)
    assert piped.status == 0 and piped.out == eventcap("run", tmp_path / name, *flags).out != ""


@pytest.mark.parametrize(("speed", "live"), [(0.1, False), (1, True), (10, False)])
def test_a_pipe_is_live_if_it_comes_as_it_plays(minute, speed, live):
    file = io.BytesIO(minute)
    opened = ByteSource(SimpleNamespace(read=lambda most: file.read(min(most, 188))))
    assert is_real_time(opened, lambda: 60 * file.tell() / len(minute) / speed) == live
    assert opened.file.read() == minute


def test_a_stream_gives_what_a_live_pipe_does(eventcap, video_model, minute, tmp_path):
    with stdin_of(minute):
        wanted = eventcap("run", "-", "--live", *video_model).out
    with streaming(minute) as url:
        url = url.replace("://", "://me:secret@")
        flags = ["--reconnect", 0, "--output", tmp_path / "out.txt"]
        done = eventcap("run", "--stream", url, *flags, *video_model)
    assert done.status == 0 and "ended at 60 s" in done.err and "secret" not in done.err
    found = (tmp_path / "out.txt").read_text()
    assert re.findall(r".*\)", found) == re.findall(r".*\)", wanted) != []  # less the wall clock


@pytest.mark.parametrize("restarts", [False, True])
def test_a_dropped_stream_goes_on_on_the_same_clock(
    eventcap, video_model, minute, tmp_path, restarts
):
    later = {} if restarts else {"options": {"output_ts_offset": "80"}}
    with streaming(minute, recording(tmp_path / "b.ts", [15, 15], **later)) as url:
        done = eventcap(
            "run", "--stream", url, "--reconnect", 0.3, "--format", "jsonl", *video_model
        )
    found = spans(done.out)
    assert "lost at 60 s" in done.err and "is back" in done.err
    assert all(a[1] <= b[0] for a, b in pairwise(found))
    if restarts:
        assert 90 <= found[-1][1] < 150
    else:  # the sender's own clock went on
        assert found[-1][1] == pytest.approx(110) and not any(a < 70 < b for a, b in found)


@pytest.mark.parametrize("source", ["--stream", "--live", "-"])
def test_ctrl_c_closes_the_last_event(video_model, tmp_path, source):
    data = recording(tmp_path / "a.ts", [20] * 10)
    with streaming(data, stall=True) as url:
        flags = [source, *[url] * (source == "--stream"), "--format", "jsonl", "--threads", "1"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "engine.run", *flags, *video_model]
        with subprocess.Popen(command, bufsize=0, **pipes) as process:
            if source != "--stream":
                process.stdin.write(data)
            first = process.stdout.readline()  # while the source is still open
            process.send_signal(signal.SIGINT)
            rest, notes = process.stdout.read(), process.stderr.read()
    assert process.returncode == 130 and b"Traceback" not in notes
    assert spans(rest)[-1][1] > spans(first)[0][1]


def test_only_the_flag_opens_a_connection(eventcap, video_model):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        url = f"http://127.0.0.1:{trap.getsockname()[1]}/a.ts"
        eventcap.refused("run", url, *video_model)
        for flags in ([], ["--live"]):
            with stdin_of(f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{url}\n".encode()):
                eventcap.refused("run", "-", *flags, *video_model)
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_what_cannot_be_followed_gets_one_line(eventcap, video_model, tmp_path):
    with streaming() as url:
        for cause, flags in {
            "404": ["--stream", url],
            "takes a URL": ["--stream", f"file://{tmp_path}/a.ts"],
            "cannot open it": ["--camera", tmp_path / "video0"],
            "only input": ["-", "a.mp4"],
            "top_k": ["--stream", url, "--top-k", 1],
            "needs a video file": ["--stream", url, "--format", "html"],
            "not as chapters": ["--stream", url, "--format", "chapters"],
            "not as ffmetadata": ["--stream", url, "--output", tmp_path / "a.ffmeta"],
            "404 Not": ["--stream", url, "--output", tmp_path / "a.csv"],
            "--insecure needs": ["-", "--insecure"],
            "--reconnect needs": ["-", "--reconnect", 1],
        }.items():
            assert cause in eventcap.refused("run", *flags, *video_model)
    assert not list(tmp_path.iterdir())


def test_a_password_is_printed_nowhere(eventcap, video_model, minute):
    flags = [*video_model, "--format", "jsonl"]
    with streaming(minute) as url:
        secret = f"{url}/user=admin&password=Tulip&channel=1"
        done = eventcap("run", "--stream", secret, "--reconnect", 0.3, *flags)
        assert json.loads(done.out.splitlines()[0])["video"] == url.removesuffix("/live")
        assert "lost at" in done.err and "Tulip" not in done.out + done.err
        for wrong in (["--stream", secret], ["--camera", secret], [secret, "a.mp4"]):
            assert "Tulip" not in eventcap.refused("run", *wrong, *flags)


def test_a_self_signed_camera_needs_the_flag(eventcap, video_model, minute, tmp_path):
    with website({"a.ts": minute}, self_signed(tmp_path / "camera.pem")) as site:
        flags = ["--stream", f"{site.url}/a.ts", "--format", "json", *video_model]
        assert "--insecure" in eventcap.refused("run", *flags)
        done = eventcap("run", *flags, "--insecure", "--name", "door")
    assert json.loads(done.out)["results"]["door"][-1]["timestamp"][1] == 60


@pytest.mark.parametrize(("suffix", "ending"), [("csv", signal.SIGKILL), ("json", signal.SIGHUP)])
def test_a_killed_run_leaves_its_events_and_the_next_adds(
    eventcap, video_model, minute, tmp_path, suffix, ending
):
    path = tmp_path / f"door.{suffix}"
    flags = ["--output", path, "--name", "door", "--threads", "1", "--reconnect", "0", *video_model]

    def rows():
        text = path.read_text() if path.exists() else ""
        return json.loads(text)["results"]["door"] if text[:1] == "{" else text.splitlines()[1:]

    with streaming(recording(tmp_path / "a.ts", [20] * 10), stall=True) as url:
        command = [sys.executable, "-m", "engine.run", "--stream", url, *flags]
        before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup's ignoring is inherited
        process = subprocess.Popen(command)
        signal.signal(signal.SIGHUP, before)
        with process:
            while process.poll() is None and not rows():
                time.sleep(0.05)
            process.send_signal(ending)
    assert process.returncode == (0 if ending == signal.SIGHUP else -ending)
    first = rows()
    with streaming(minute) as url:
        assert eventcap("run", "--stream", url, *flags).status == 0
    assert first and rows()[: len(first)] == first and len(rows()) > len(first)


_SLOW_TO_EXIT = """
import ctypes, runpy
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(400_000), None)  # after Python has shut down
runpy.run_module("engine.run", run_name="__main__")
"""


def test_a_run_that_is_stopped_while_its_stream_is_silent_ends_well(video_model, minute):
    with streaming(minute, stall=True) as url:
        flags = ["--stream", url, "--format", "jsonl", "--threads", "1", *video_model]
        command = [sys.executable, "-c", _SLOW_TO_EXIT, *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            text = process.stdout.readline() + process.stdout.readline()
            time.sleep(1)  # for the rest to be read
            process.terminate()
            text += process.stdout.read()
    assert process.returncode == 0 and len(spans(text)) == 3
