"""Jobs on a local Ray that each test starts for itself."""

import shutil
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from unittest.mock import Mock

import pytest

from tests.support import jobs

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the [ray] extra")

_HEAD = """
import sys
from engine.jobs.cluster import LOCAL, connected
with connected(LOCAL, 1) as ray:
    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def watched(tmp_path):
    """Commands whose Python processes cannot reach another host, and are not to try."""
    made = []
    with tempfile.TemporaryDirectory() as home:  # tmp_path is too long for Ray's sockets

        def make(faults=None, **more):
            more |= {"HOME": home, "RAY_TMPDIR": home, "OMP_NUM_THREADS": "1"}
            made.append(jobs.Watched(tmp_path / f"hooks{len(made)}", faults, **more))
            return made[-1]

        yield make
    assert [host for each in made for host in each.taken("outside")] == []


def test_killed_workers_change_no_result(eventcap, video_model, watched, tmp_path):
    library = jobs.write_videos(tmp_path / "lib", 3)
    jobs.write_features(library, 4)
    command = ["run", library, *video_model, "--format", "jsonl", "--output"]
    assert eventcap(*command, f"{tmp_path}/plain/").status == 0
    wanted = jobs.contents(tmp_path / "plain")

    # One video costs a worker its life once. One features file does so every time.
    commands = watched({"video1.mp4": ["SIGKILL", 1], "clip01.npy": ["SIGKILL", 99]})
    (library / "empty.mp4").write_text("not a video")
    done = commands.run(*command, f"{tmp_path}/ray/", "--workers", 2, "--threads", 1)
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stderr and "Warning" not in done.stderr, done.stderr
    assert "clip01: 3 workers died" in done.stderr and "empty.mp4: not a video" in done.stderr
    read = commands.taken("read")
    assert read.count("video1.mp4") == read.count("video0.mp4") + 1
    assert jobs.contents(tmp_path / "ray") == {k: v for k, v in wanted.items() if "clip01" not in k}
    started = "\n".join(commands.taken("started"))
    assert "--node_ip_address=127.0.0.1" in started
    assert "dashboard/dashboard.py" not in started  # the process that asks metadata services

    (library / "empty.mp4").unlink()
    assert "6 of 7 were already done" in eventcap(*command, f"{tmp_path}/ray/").err
    assert jobs.contents(tmp_path / "ray") == wanted


def test_a_job_joins_a_cluster_at_an_address(eventcap, video_model, watched, tmp_path, monkeypatch):
    jobs.write_videos(tmp_path / "lib", 2)
    shutil.copytree(video_model[1], tmp_path / "model")
    # The second variable keeps the joining process on the loopback address too.
    commands = watched(RAY_AUTH_MODE="token", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _HEAD], env=commands.environment, **pipes) as head:
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        monkeypatch.chdir(tmp_path)  # the workers are elsewhere, and must still find these paths
        command = [
            "locate",
            "lib",
            "a dog",
            "--model",
            "model",
            *video_model[2:],
            "--cache",
            "kept",
        ]
        done = commands.run(*command, "--ray", address)
    assert done.returncode == 0 and "using 1 Ray worker" in done.stderr, done.stderr
    assert len(list(tmp_path.glob("kept/*/*.features"))) == 2
    assert done.stdout == eventcap(*command[:-2]).out != ""


def test_a_wrong_address_gets_one_line(model, features_file, watched):
    with socket.socket() as taken:  # ours, and not listening
        taken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        commands = watched(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
        done = commands.run("run", features_file, "--model", model, "--ray", address)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and address in done.stderr


@pytest.mark.parametrize("flags", [["--workers", 2], ["--ray", "auto"]])
def test_an_unknown_release_is_not_started(eventcap, model, features_file, monkeypatch, flags):
    other = Mock(__version__="2.610.0")
    for module in ("ray", "ray.data"):
        monkeypatch.setitem(sys.modules, module, other)
    monkeypatch.setenv("RAY_ADDRESS", "local")
    assert "2.610.0" in eventcap.refused("run", features_file, "--model", model, *flags)
    other.init.assert_not_called()


def test_a_missing_ray_names_its_extra(eventcap, model, features_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "[ray]" in eventcap.refused("run", features_file, "--model", model, "--workers", 2)
