"""The kernels for instruction sets that this machine may lack."""

import platform
import shutil
import subprocess

import pytest

from engine.kernels import abi
from tests.support import decoding, oracles
from tests.support.native import CSRC, SERVER_SOURCES, ServedDevice, build


def check(server, kernels):
    with ServedDevice(server, kernels) as device:
        for width in (1, 17, 515):
            oracles.check_attend(device, width, oracles.SPANS)
        for rules in oracles.RULES:
            for logits in (oracles.peaked, oracles.tied):
                oracles.check_search(device, rules, logits)


def test_neon_under_qemu(tmp_path):
    compiler, qemu = shutil.which("aarch64-linux-gnu-g++"), shutil.which("qemu-aarch64")
    if not (compiler and qemu):
        pytest.skip("needs an aarch64 cross compiler and QEMU")
    flags = ["-std=c++17", "-O2", "-static", "-pthread", f"-I{CSRC}", "-D_Float16=__fp16"]
    subprocess.run([compiler, *flags, *SERVER_SOURCES, "-o", tmp_path / "server"], check=True)
    check([qemu, tmp_path / "server"], "neon")


@pytest.mark.skipif(
    platform.machine() != "x86_64" or "avx2" not in abi.cpu_kernels(), reason="needs AVX2"
)
def test_the_sixteen_lanes_of_avx512_on_avx2_instructions(tmp_path):
    avx2 = CSRC / "cpu" / "isa_avx2.cc"
    wide = avx2.read_text().replace("EC_LANES 8", "EC_LANES 16")
    assert wide != avx2.read_text()
    (tmp_path / "wide.cc").write_text(wide)
    sources = [tmp_path / "wide.cc" if each == avx2 else each for each in SERVER_SOURCES]
    server = build(tmp_path / "server", sources, "-O1", "-Wno-psabi", f"-I{CSRC / 'cpu'}")
    check(server, "avx2")
    with ServedDevice(server, "avx2") as device:
        decoding.exercise(device)
