"""Measures the peak and the mean of every channel of DETR's ResNet, for its graph in int8.

The ranges that come with eventcap are of the first 48 pictures of COCO's train2014, by name.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper
from safetensors.numpy import save_file

from engine.graphs.backbones.detr import ranges_file
from engine.graphs.backbones.detr_layers import Detr
from engine.graphs.pretrained import DETR, download
from engine.kernels.ops import resize
from engine.media.pictures.image import read_image
from engine.runners.ort import import_onnxruntime


def measure(folder: Path, size: int, pictures: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """(2, channels) for each convolution that a ReLU follows, by its name."""
    detr = Detr(folder)
    detr.resnet(detr.op("Cast", "pixels", to=TensorProto.FLOAT))
    for name, x in detr.activations.items():
        # The next layer reads the stem's output pooled, which has the same peaks.
        read = detr.max_pool(x) if name == "conv1" else x
        both = (detr.op(kind, read, [2, 3], keepdims=0) for kind in ("ReduceMax", "ReduceMean"))
        detr.op("Concat", *both, axis=0, output=name)
    graph = detr.model(
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, size, size, 3])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in detr.activations],
    )
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = runtime.InferenceSession(graph.SerializeToString(), options)
    found = [session.run(None, {"pixels": resize(each, size)[None]}) for each in pictures]
    return {
        name: np.stack([own[:, 0].max(0), own[:, 1].mean(0)]).astype(np.float16)
        for name, own in zip(detr.activations, map(np.stack, zip(*found, strict=True)), strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, nargs="+")
    pictures = map(read_image, parser.parse_args().pictures)
    save_file(measure(download(DETR, part="detector"), DETR.size, pictures), ranges_file(DETR))


if __name__ == "__main__":
    main()
