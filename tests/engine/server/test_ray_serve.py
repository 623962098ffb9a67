"""The application under Ray Serve, on a Ray that keeps to this machine."""

import json
import subprocess
import sys
import tempfile
from importlib.util import find_spec

import pytest

from engine import Captioner
from tests.support import jobs
from tests.support.library import ids, write_film
from tests.support.serving import Client

pytestmark = pytest.mark.skipif(not find_spec("aiohttp"), reason="needs the [ray-serve] extra")

_SERVE = """
import socket, sys
from engine.jobs.cluster import LOCAL, connected
with connected(LOCAL, 2):
    from ray import serve
    from engine.server.ray import build
    held = socket.socket()  # so that nobody else is given the port before Serve listens on it
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    port = held.getsockname()[1]
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    folders = dict(zip(("model", "backbone", "cache"), sys.argv[1:]))
    serve.run(build({**folders, "token": "open", "max_seconds": "100"}))
    print(port, flush=True)
    sys.stdin.read()
"""


def test_it_answers_as_the_server_does(server, video_model, features_file, tmp_path):
    (cache := tmp_path / "cache").mkdir()
    home, data = tempfile.TemporaryDirectory(), features_file.read_bytes()  # short, for sockets
    watched = jobs.Watched(tmp_path / "hook", HOME=home.name, RAY_TMPDIR=home.name)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", _SERVE, video_model[1], video_model[3], cache]
    with home, subprocess.Popen(command, env=watched.environment, **pipes) as head:
        ray = Client(int(head.stdout.readline()), {"Authorization": "Bearer open"})
        for fields in ({}, {"stream": "true"}):
            assert (
                ray.post("caption", data, **fields).text
                == server.post("caption", data, **fields).text
            )
        assert ray.post("caption", data, duration=101).status == 413
        assert ray.post("caption", b"junk" * 9).status == 422
        assert ray.post("caption", data, headers={"Origin": "null"}).status == 403
        assert Client(ray.port).post("caption", data).status == 401
        assert json.loads(ray.ask("GET", "/health").text)["max_seconds"] == 100
        later = Captioner(video_model[1], backbone=video_model[3], cache=cache, threads=1)
        later.caption(film := write_film(tmp_path / "a.mp4"))
        id_ = ids(ray)["a.mp4"]
        assert id_ in ray.post("search", None, sentence="a dog").text
        assert ray.ask("GET", f"/v1/videos/{id_}/file").data == film.read_bytes()
        assert ray.post("videos", film.read_bytes()).status == 403
        assert "Drop a video" in ray.ask("GET", "/").text
    assert watched.taken("outside") == []
    assert "dashboard/dashboard.py" not in "".join(watched.taken("started"))
