"""Declares a graph in the newest opset for which ONNX Runtime's CUDA provider has all its kernels.

Up to 1.26, the last release for CUDA 12, it lacks Equal from opset 19 and ReduceMax from opset 20.
It runs such a node on the CPU, and stalls the stream for a copy each way.
"""

from pathlib import Path

import onnx

CUDA_OPSET = 18
# Opsets 19 and 20 only let these take more element types, none of which our graphs give them.
_SAME_MEANING = {"Cast", "Constant", "ConstantOfShape", "Equal", "Identity", "ReduceMax"}
_SAME_MEANING |= {"ReduceMin", "Reshape", "Shape"}


def graph_for_cuda(path: Path) -> bytes:
    """Its weights stay in their file. A graph that needs its own opset, as for Gelu, keeps it."""
    model = onnx.load(path, load_external_data=False)
    opset = next(each for each in model.opset_import if not each.domain)
    others = {node.op_type for node in model.graph.node if not node.domain} - _SAME_MEANING
    if all(onnx.defs.get_schema(op, opset.version).since_version <= CUDA_OPSET for op in others):
        opset.version = min(opset.version, CUDA_OPSET)
    return bytes(model.SerializeToString())
