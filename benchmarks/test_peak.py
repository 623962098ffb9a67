"""How fast this machine multiplies matrices, which sets the floor under everything else."""

import ctypes
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import helper

from benchmarks import HELD_TO_AVX2
from benchmarks.harness import Contender, Schedule
from benchmarks.peers.runtimes import onnx_runtime
from benchmarks.results import PEAK_TABLE, Workload
from engine.graphs.builder import GraphBuilder
from engine.kernels.abi import chosen_cpu_kernels

ROWS, DEPTH, COLUMNS = 768, 768, 2048
PRODUCTS = {
    "fp32": ("MatMul", np.float32, np.float32, onnx.TensorProto.FLOAT),
    "int8": ("MatMulInteger", np.uint8, np.int8, onnx.TensorProto.INT32),
}


def onednn(matrix):
    """oneDNN's int8 matmul, with prepacked weights."""
    packed = torch.ops.onednn.qlinear_prepack(matrix.T.contiguous(), [ROWS, DEPTH])
    scaling = torch.ones(COLUMNS), torch.zeros(COLUMNS, dtype=torch.long)
    output = None, 1.0, 0, torch.float32, "none", [], ""
    product = torch.ops.onednn.qlinear_pointwise
    return lambda x, _: product(torch.from_numpy(x), 1.0, 0, packed, *scaling, *output)


@pytest.mark.headline
@pytest.mark.skipif(HELD_TO_AVX2, reason="ONNX Runtime cannot be held to AVX2")
@pytest.mark.parametrize("precision", PRODUCTS)
def test_peak(compare, precision, threads, tmp_path):
    operator, left, right, result = PRODUCTS[precision]
    random, graph = np.random.default_rng(0), GraphBuilder()
    # Small whole numbers, so that every product is exact.
    x = random.integers(0, 16, (ROWS, DEPTH)).astype(left)
    weight = random.integers(-8, 8, (DEPTH, COLUMNS)).astype(right)
    graph.op(operator, "x", weight, output="y")
    source = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    target = helper.make_tensor_value_info("y", result, (ROWS, COLUMNS))
    onnx.save(graph.model([source], [target]), tmp_path / "product.onnx")
    session = onnx_runtime(tmp_path / "product.onnx", threads)
    wanted = np.einsum("ij,jk", x[-8:].astype(float), weight.astype(float))

    contenders = [
        Contender("ONNX Runtime", lambda: lambda x, _: session({"x": x})["y"], precision=precision)
    ]
    matrix = torch.from_numpy(weight)
    if precision == "fp32":
        contenders.append(Contender("PyTorch", lambda: lambda x, _: torch.from_numpy(x) @ matrix))
    elif torch.backends.mkldnn.is_available():
        contenders.append(Contender("oneDNN", partial(onednn, matrix), precision=precision))
    name = f"{ROWS} x {DEPTH} x {COLUMNS} in {precision}"
    compare(
        Workload(PEAK_TABLE, name, "product", gflop=2e-9 * ROWS * DEPTH * COLUMNS),
        contenders,
        Schedule(
            20,
            lambda *_: (x, 1),
            lambda _, __, run: np.testing.assert_array_equal(run(x)[-8:], wanted),
            processes=False,
            repeats=3,
        ),
    )


@pytest.mark.headline
@pytest.mark.parametrize("precision", PRODUCTS)
def test_instructions(compare, precision, threads, tmp_path):
    kernels = chosen_cpu_kernels().name.decode()
    if not (kernels.startswith("avx") and shutil.which("cc")):
        pytest.skip("needs x86 and a C compiler")
    if precision == "fp32":
        kernels = "avx512" if "512" in kernels else "avx2"
    source, built = Path(__file__).with_name("peak.c"), tmp_path / "peak.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", built], check=True)
    call = ctypes.CDLL(built)[f"{precision}_{kernels}"]
    call.restype, iterations = ctypes.c_double, 1000
    products = threads * iterations * 12 * 4000 * (16 if "512" in kernels else 8)
    products *= 4 if precision == "int8" else 1
    with ThreadPoolExecutor(threads) as pool:

        def run(*_):
            return sum(pool.map(call, [iterations] * threads))

        compare(
            Workload(PEAK_TABLE, f"Registers alone in {precision}", "call", gflop=2e-9 * products),
            [Contender(kernels, lambda: run, precision=precision)],
            Schedule(
                10,
                lambda *_: (None, 1),
                lambda _, __, run: np.testing.assert_equal(run(None), products),
                processes=False,
            ),
        )
