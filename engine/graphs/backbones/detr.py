"""DETR's graph, in fp32 or, for weights whose ranges have been measured, in int8."""

from pathlib import Path

import onnx
from safetensors.numpy import load_file

from engine.base.errors import EventcapError
from engine.graphs.backbones.detr_int8 import Int8Detr
from engine.graphs.backbones.detr_layers import Detr, detector_graph
from engine.model.manifest import BackboneSpec

RANGES = Path(__file__).parent


def ranges_file(spec: BackboneSpec) -> Path:
    return RANGES / f"ranges-{spec.sha256[:12]}.safetensors"


def build(graph: str, folder: Path, spec: BackboneSpec, precision: str) -> onnx.ModelProto:
    if precision != "int8":
        return detector_graph(Detr(folder), spec.size)
    if not ranges_file(spec).is_file():
        raise EventcapError(f"eventcap has no int8 ranges for {spec.name}; pass --precision fp32")
    return detector_graph(Int8Detr(folder, load_file(ranges_file(spec))), spec.size)
