"""No node of ours leaves the GPU on ONNX Runtime 1.26, the last release for CUDA 12."""

import numpy as np
import onnx
import onnxruntime
import pytest

from engine.graphs.files import GraphFiles
from engine.graphs.pretrained import backbone_graph
from engine.kinds.registry import open_model
from engine.runners.ort import open_session
from engine.runners.trt.sample_inputs import axes_of, sample_input

# Of the operators that we use, each version from opsets 18 to 20 that has a CUDA kernel, by
# get_all_opkernel_def() of onnxruntime-gpu 1.26.0. Look a new one up in its OperatorKernels.md.
# ArgMax-13 is not from that listing: ONNX Runtime's pull request 22713 added it, in 2024.
ON_CUDA = """
    Add-14 And-7 Cast-13 Cast-19 Clip-13 Concat-13 Conv-11 Div-14 Equal-13 Exp-13 Expand-13
    Gather-13 Gelu-20 Gemm-13 Identity-16 Identity-19 LSTM-14 LayerNormalization-17 Less-13
    LessOrEqual-16 Log-13 MatMul-13 Max-13 MaxPool-12 Min-13 Mul-14 Neg-13 Not-1 Pow-15 Range-11
    Reciprocal-13 ReduceL2-18 ReduceMax-18 ReduceMean-18 ReduceSum-13 Relu-14 Reshape-14
    Reshape-19 Shape-15 Shape-19 Sigmoid-13 Slice-13 Softmax-13 Split-18 Sqrt-13 Squeeze-13 Sub-14
    Tanh-13 TopK-11 Transpose-13 Unsqueeze-13 Where-16 ArgMax-13
"""


def without_kernel(model):
    (opset,) = (each.version for each in model.opset_import if not each.domain)
    used = {node.op_type for node in model.graph.node} - {"Constant"}  # which becomes a weight
    versions = {f"{op}-{onnx.defs.get_schema(op, opset).since_version}" for op in used}
    return versions - set(ON_CUDA.split())


@pytest.fixture
def open_for_cuda(monkeypatch):
    """Gives the graph that a GPU's session is handed, and that session, on the CPU."""
    real, handed = onnxruntime.InferenceSession, []

    class OnCpu(real):
        def __init__(self, source, options, **_):
            handed.append(source)
            real.__init__(self, source, options, providers=["CPUExecutionProvider"])

        def get_providers(self):
            return ["CUDAExecutionProvider"]

    def open_for_cuda(path):
        with monkeypatch.context() as patch:
            patch.setattr(onnxruntime, "InferenceSession", OnCpu)
            session = open_session(path, 1, stream=1)
        source = handed[-1]
        return onnx.load_from_string(
            source if type(source) is bytes else path.read_bytes()
        ), session

    return open_for_cuda


@pytest.fixture(params=["starter", "regions", "pretrained"])
def graphs(request):
    """Each file, in both of a GPU's precisions."""
    get, precisions = request.getfixturevalue, ("fp32", "fp16")
    if request.param == "pretrained":
        sources = dict.fromkeys(("backbone", "region_backbone", "text"), get("tiny_siglip"))
        sources["detector"] = get("tiny_detr")
        return [
            backbone_graph(s.spec, s.folder, p, g) for g, s in sources.items() for p in precisions
        ]
    folders = (
        [None] if request.param == "starter" else map(get("region_model"), ("vsa", "densevidcap"))
    )
    models = list(map(open_model, folders))
    return [GraphFiles(m, p)(g) for m in models for p in precisions for g in m.layout.graphs]


def test_every_node_has_a_cuda_kernel_and_no_result_changes(graphs, open_for_cuda):
    for path in graphs:
        model, session = open_for_cuda(path)
        assert not without_kernel(model), path
        if path.stem == "step_with_attention":  # made-up inputs would be out of its bounds
            continue
        lengths = {axis: 3 for each in model.graph.input for axis in axes_of(each)}
        inputs = {each.name: sample_input(each, lengths, 8) for each in model.graph.input}
        stored = open_session(path, 1)
        for found, wanted in zip(session.run(None, inputs), stored.run(None, inputs), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=2e-3, atol=1e-5)
