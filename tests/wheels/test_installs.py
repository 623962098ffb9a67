"""Installs what `.ci/wheels` built. `.ci/wheels test` runs these; they take minutes."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from engine import Captioner, __version__
from engine.cli.demo import demo_videos
from tests.csrc.test_other_cpus import check
from tests.support import media
from tests.support.host import ROOT, run
from tests.support.native import CSRC, EMULATOR, ServedDevice

TOOLS = Path(os.environ.get("EVENTCAP_WHEEL_TOOLS", ""))
SYSROOT = TOOLS / "gcc" / "aarch64-conda-linux-gnu" / "sysroot"  # with glibc 2.28
LIBRARY = "engine/kernels/libeventcap_kernels.so"
NEOVERSE_N1 = (
    "Features\t: fp asimd asimddp\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    "CPU variant\t: 0x4\nCPU part\t: 0xd0c\nCPU revision\t: 1\n"
)
pytestmark = pytest.mark.skipif(not TOOLS.name, reason="`.ci/wheels test` runs these")


def wheel(arch):
    (found,) = (ROOT / "dist").glob(f"eventcap-{__version__}-py3-none-manylinux*_{arch}.whl")
    return found


def outside(**settings):
    """An environment that cannot see the checkout."""
    return {
        k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")
    } | settings


def assert_prints(output, events):
    found = [json.loads(line) for line in output.splitlines()]
    assert events and [each["sentence"] for each in found] == [each.sentence for each in events]
    assert [each[key] for each in found for key in ("start", "end", "confidence")] == pytest.approx(
        [value for each in events for value in (each.start, each.end, each.confidence)], abs=0.01
    )


@pytest.mark.parametrize("source", ["wheel", "source archive", "git URL"])
def test_it_installs_and_captions_outside_the_checkout(real_siglip, tmp_path, source):
    uv, programs = shutil.which("uv"), tmp_path / "venv" / "bin"
    bare = outside(PATH=str(programs))  # no compiler
    url = {
        "wheel": wheel("x86_64").as_uri(),
        "source archive": (ROOT / "dist" / f"eventcap-{__version__}.tar.gz").as_uri(),
        "git URL": f"git+{ROOT.as_uri()}",
    }[source]
    run(uv, "venv", tmp_path / "venv")
    install = uv, "pip", "install", "--python", programs / "python", f"eventcap[cpu] @ {url}"
    run(*install, cwd=tmp_path, env=bare if source == "wheel" else outside())
    video = shutil.copy(demo_videos()[-1], tmp_path)
    assert run("eventcap", "--version", cwd=tmp_path, env=bare) == f"eventcap {__version__}\n"
    output = run("eventcap", "run", video, "--format", "jsonl", cwd=tmp_path, env=bare)
    assert_prints(output, Captioner().caption(video))


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_the_library_stands_alone(tmp_path, arch):
    """Its own copy of libstdc++ must not meet the one that ONNX Runtime loads."""
    with zipfile.ZipFile(wheel(arch)) as archive:
        library = archive.extract(LIBRARY, tmp_path)
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    assert exported and all(each.startswith("ec_") for each in exported)
    assert "PATH)" not in run("readelf", "--dynamic", library)


@pytest.fixture(scope="module")
def arm_packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    platform = "--python-platform", "aarch64-manylinux_2_28", "--python-version", "3.11"
    flags = "--target", folder, "--only-binary", ":all:", *platform
    run("uv", "pip", "install", *flags, f"eventcap[cpu] @ {wheel('aarch64').as_uri()}")
    return folder


@pytest.fixture(scope="module")
def arm_server(arm_packages):
    compiler, server = (
        TOOLS / "gcc" / "bin" / "aarch64-conda-linux-gnu-g++",
        arm_packages / "server",
    )
    flags = "-std=c++17", "-pthread", "-static-libstdc++", "-static-libgcc", f"-I{CSRC}"
    sources = EMULATOR / "launch.cc", EMULATOR / "server.cc", arm_packages / LIBRARY
    run(compiler, *flags, "-D_Float16=__fp16", *sources, "-o", server)
    return server


@pytest.mark.parametrize(("cpu", "kernels"), [("cortex-a72", "neon"), ("neoverse-n1", "neondot")])
def test_the_arm_wheels_kernels_under_qemu(arm_server, tower_cases, cpu, kernels):
    with ServedDevice(["qemu-aarch64", "-L", SYSROOT, "-cpu", cpu, arm_server], kernels) as device:
        check(device, tower_cases)


def test_the_arm_wheel_captions_under_qemu(arm_packages, video_model, tmp_path):
    video = media.write_video(tmp_path / "a.mkv", media.scene_frames([9, 12, 7]), codec="ffv1")
    # ONNX Runtime crashes as it loads if this file is the x86 host's. QEMU looks under -L first.
    (SYSROOT / "proc").mkdir(exist_ok=True)
    cores = (f"processor\t: {at}\n{NEOVERSE_N1}\n" for at in range(os.cpu_count()))
    (SYSROOT / "proc" / "cpuinfo").write_text("".join(cores))
    python = TOOLS / "arm-python" / "bin" / "python"
    command = "qemu-aarch64", "-L", SYSROOT, "-cpu", "neoverse-n1", python, "-m", "engine.run"
    done = subprocess.run(
        [*command, video, *video_model, "--format", "jsonl"],
        cwd=tmp_path,
        env=outside(
            PYTHONPATH=str(arm_packages), QEMU_SET_ENV=f"LD_LIBRARY_PATH={TOOLS}/arm-python/lib"
        ),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert_prints(done.stdout, Captioner(video_model[1], backbone=video_model[3]).caption(video))
