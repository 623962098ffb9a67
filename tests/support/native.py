"""Builds the C++ that only tests need, and talks to it."""

import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from engine.devices.base import Buffer
from engine.kernels.abi import checked
from engine.kernels.abi import struct as c_struct
from tests.support.oracles import upload

CSRC = Path(__file__).parents[2] / "csrc"
EMULATOR = Path(__file__).parents[1] / "csrc" / "emulator"
SERVER_SOURCES = [
    *(EMULATOR / name for name in ("launch.cc", "server.cc")),
    CSRC / "cuda" / "launch.cc",
    CSRC / "input" / "onnx_file.cc",
    *(CSRC / "cpu").glob("*.cc"),
]


def build(output, sources, *flags):
    compiler = shutil.which(os.environ.get("CXX", "g++"))
    if not compiler:
        pytest.skip("needs a C++ compiler")
    command = [compiler, "-std=c++17", "-g1", "-pthread", "-ffp-contract=off", f"-I{CSRC}", *flags]
    probe = [*command, "-x", "c++", "-", "-o", output]
    if subprocess.run(probe, input=b"_Float16 x; int main() {}", capture_output=True).returncode:
        pytest.skip(f"needs a C++ compiler with _Float16 and {' '.join(flags)}")
    subprocess.run([*command, *sources, "-o", output], check=True)
    return output


def build_server(output, sanitizers):
    return build(
        output, SERVER_SOURCES, "-O1", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"
    )


class SanitizerReport(Exception):
    pass


class ServedDevice:
    """A device whose memory and kernels are in the server's process."""

    def __init__(self, server, kernels="cuda", multiprocessors=1, workspace=1 << 16, **environment):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [
                *(server if isinstance(server, list) else [server]),
                kernels,
                str(multiprocessors),
                str(workspace),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"TSAN_OPTIONS": "halt_on_error=1 atexit_sleep_ms=0"} | environment,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=60)
        with self._log:
            self._log.seek(0)
            if self._process.returncode:
                raise SanitizerReport(self._log.read().decode() or self._process.returncode)

    def _ask(self, what, address, size, payload=b"", answer=0):
        self._process.stdin.write(struct.pack("3q", what, address, size) + payload)
        self._process.stdin.flush()
        return self._process.stdout.read(answer)

    def _number(self, what, size, payload=b""):
        return struct.unpack("q", self._ask(what, 0, size, payload, 8))[0]

    def empty(self, shape, dtype):
        return Buffer(
            self._number(0, int(np.prod(shape)) * np.dtype(dtype).itemsize),
            shape,
            np.dtype(dtype),
            None,
        )

    def write(self, buffer, array):
        self._ask(1, buffer.address, array.nbytes, array.tobytes())

    def read(self, buffer):
        raw = self._ask(2, buffer.address, buffer.nbytes, answer=buffer.nbytes)
        return np.frombuffer(raw, buffer.dtype).reshape(buffer.shape).copy()

    def attend(self, args):
        return lambda: checked(self._number(3, len(bytes(args)), bytes(args)), "attend")

    def advance(self, args):
        return lambda: checked(self._number(4, len(bytes(args)), bytes(args)), "advance")

    def open_decoder(self, weights, int8, threads):
        """The server holds one at a time, for which this device stands."""
        at = tuple(each.address for each in upload(self, dict(enumerate(weights))).values())
        args = bytes(
            c_struct("decoder_args")(
                *weights[0].shape[::-1], int8, threads, *at[:4], at[4:8], at[8:12], *at[12:]
            )
        )
        checked(self._number(5, len(args), args), "step")
        return self

    def step(self, attend, advance):
        args = bytes(attend) + bytes(advance)
        return lambda: checked(self._number(6, len(args), args), "step")

    def embed(self, graph, inputs, width, threads):
        """Through a tower that is opened for this call."""
        features = np.full((len(inputs), width), np.nan, np.float32)
        path = np.frombuffer(os.fsencode(graph) + b"\0", np.uint8)
        buffers = list(upload(self, dict(enumerate((path, inputs, features)))).values())
        sizes = threads, len(inputs), inputs[0].nbytes, width
        args = struct.pack("7q", *(each.address for each in buffers), *sizes)
        checked(self._number(7, len(args), args), "backbone")
        return self.read(buffers[-1])

    def encode(self, *structures):
        """Through an encoder that is opened for this call."""
        args = b"".join(map(bytes, structures))
        checked(self._number(8, len(args), args), "encoder")
