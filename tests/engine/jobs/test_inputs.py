"""What a folder stands for, on a NAS or a recorder's card, and in any locale."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from engine.jobs.inputs import find_files
from engine.media.files.video import VideoReader
from tests.support import media

LEFT_OUT = [
    "trip/@eaDir/car.mp4/SYNOPHOTO_FILM_M.mp4",
    "#recycle/old.mp4",
    "#snapshot/GMT-2024/trip/car.mp4",
    "@Recycle/old.mp4",
    "@Recently-Snapshot/old.mp4",
    "trip/@Transcode/car.mp4",
    "$RECYCLE.BIN/S-1-5-21/$I1ABCDE.mp4",
    "disk/$Recycle.Bin/S-1-5-21/$R1ABCDE.mp4",
    "RECYCLER/old.mp4",
    "System Volume Information/old.mp4",
    "lost+found/old.mp4",
    ".Trash-1000/files/old.mp4",
    "trip/Adobe Premiere Pro Video Previews/Rendered.mp4",
    "trip/Plex Versions/Optimized/car.mp4",
]
KEPT = ["#1 fan/a.mp4", "@home/a.mp4", "Recycled/a.mp4", "trip/car.mp4"]


def found(*inputs, takes="video"):
    problems = []
    paths = [each.path for each in find_files(inputs, problems, takes=takes)]
    assert not problems
    return sorted({os.path.relpath(each) for each in paths})


@pytest.fixture
def touch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def touch(*names):
        for path in map(Path, names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

    return touch


@pytest.mark.parametrize("given", [".", "*", "**/*.mp4"])
def test_bins_and_previews_are_left_out(touch, given):
    touch(*LEFT_OUT, *KEPT)
    assert found(given) == KEPT


@pytest.mark.parametrize("given", ["#recycle", "#recycle/*.mp4", "#recycle/old.mp4"])
def test_a_bin_that_is_named_is_read(touch, given):
    touch(*LEFT_OUT)
    assert found(given) == ["#recycle/old.mp4"]


def test_recorders_files_are_found_but_not_their_proxies(touch):
    videos = ["MOV001.MOD", "MOV002.TOD", "VID_20210605_100000_00_001.insv", "a.dav", "b.m2t"]
    touch(*videos, "GL010001.LRV", "DJI_0001.LRF", "LRV_20210605_100000_11_001.insv", "a.HEIC")
    assert found(".") == videos and found(".", takes="image") == ["a.HEIC"]


@pytest.mark.parametrize(
    ("suffix", "muxer", "codec"),
    [
        (".MOD", "vob", "mpeg2video"),
        (".m2t", "mpegts", "mpeg2video"),
        (".264", "h264", "libx264"),
        (".insv", "mp4", "libx264"),
        (".ivf", "ivf", "libvpx"),
        (".mjpeg", "mjpeg", "mjpeg"),
        (".mjpg", "mjpeg", "mjpeg"),
    ],
)
def test_what_is_found_decodes(touch, suffix, muxer, codec):
    stream = {"pix_fmt": "yuvj420p"} if codec == "mjpeg" else {}
    media.write_video(f"a{suffix}", media.moving_frames(50), 25, codec, None, stream, format=muxer)
    (path,) = found(".")
    with VideoReader(Path(path), 1) as video:
        assert len(list(video)) == 2


@pytest.mark.parametrize("command", [["locate", "URL", "a car"], ["run", "--steam=URL"]], ids=str)
def test_a_misplaced_url_is_not_quoted(eventcap, command):
    done = eventcap(*(each.replace("URL", "rtsp://me:Tulip@127.0.0.1/x") for each in command))
    assert done.status == 2 and "URL" in done.err and "Tulip" not in done.err


@pytest.mark.parametrize("entry", [["engine.run"], ["engine", "run"]], ids=" ".join)
def test_accents_survive_an_ascii_locale(tmp_path, entry):
    np.save(tmp_path / "café.npy", np.ones((4, 768), np.float32))
    (table := tmp_path / "durations.csv").write_text("video,duration\ncafé,77\n", "utf-8")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", *entry, tmp_path, "--durations", table, "--format", "json"]
    done = subprocess.run(command, env=os.environ | locale, capture_output=True, check=True)
    ((name, events),) = json.loads(done.stdout)["results"].items()
    assert (name, events[-1]["timestamp"][1]) == ("café", 77)
