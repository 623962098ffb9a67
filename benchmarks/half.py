"""The error of fp16 on real footage, measured by emulating a GPU's roundings on a CPU.

For each pretrained graph: its output's relative error, and how near a matmul comes to overflow. For
the search: how many events stay the same.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from engine import Captioner, SearchOptions
from engine.captioner import pipeline_of
from engine.cli.command import Parser, run_command
from engine.extraction.text import Tokenizer
from engine.graphs.builder import GraphBuilder, save
from engine.graphs.files import GraphFiles
from engine.graphs.pretrained import DETR, SIGLIP, backbone_graph
from engine.graphs.rewrites import PRODUCTS, with_nodes
from engine.graphs.text import tokenizer_file
from engine.kernels.ops import resize
from engine.kinds.ecsl.model_runner import GraphModelRunner
from engine.kinds.loading import open_device
from engine.kinds.registry import open_model
from engine.media.files.video import VideoReader
from engine.runners.ort import OrtRunner, open_session
from engine.search.driver import search_windows
from tests.support.rounding import rounding_runner, with_roundings

_SENTENCES = ("a man rides a bicycle", "someone slices a tomato on a wooden board in a kitchen")


def _with_peak(model: onnx.ModelProto) -> onnx.ModelProto:
    """Adds an output: the largest magnitude that goes into a product, or comes out of one."""
    out, nodes, peaks = GraphBuilder("peak_"), [], []
    for node in model.graph.node:
        nodes.append(node)
        for name in (node.input[0], node.output[0]) if node.op_type in PRODUCTS else ():
            peaks.append(out.op("ReduceMax", out.op("Abs", name), keepdims=0))
    out.op("Max", *peaks, output="peak")
    model.graph.output.append(helper.make_tensor_value_info("peak", TensorProto.FLOAT, []))
    return with_nodes(model, nodes + out.nodes, [])


def _output_error(graph: str, inputs: np.ndarray, folder: Path) -> str:
    spec = DETR if graph == "detector" else SIGLIP
    exact, half = (backbone_graph(spec, None, each, graph) for each in ("fp32", "fp16"))
    save(_with_peak(with_roundings(onnx.load(half))), rounded := folder / f"{graph}.onnx")
    name = "tokens" if graph == "text" else "pixels"
    wanted, found = (
        [session.run(None, {name: each[None]}) for each in inputs]
        for session in (open_session(each, 1) for each in (exact, rounded))
    )
    errors = [
        np.linalg.norm(a[0] - b[0]) / np.linalg.norm(a[0])
        for a, b in zip(wanted, found, strict=True)
    ]
    return (
        f"{graph}: {len(inputs)} outputs move by {np.max(errors):.2%} at most; the largest value "
        f"in a product is {np.max([each[1] for each in found]):,.0f}, and fp16 holds 65,504"
    )


def _events(sources: Sequence[Path], folder: Path) -> str:
    files, reader = GraphFiles(open_model(), "fp32"), Captioner(engine="ort")
    runners = (
        OrtRunner(files, open_device("cpu"), "fp32", 1),
        rounding_runner(replace(files, precision="fp16"), folder),
    )
    engines = [GraphModelRunner(each, files.model.manifest) for each in runners]
    total = spans = sentences = 0
    for source in sources:
        rows, found = (
            pipeline_of(reader).read(source).features[: files.model.manifest.sizes.max_frames],
            [],
        )
        for engine in engines:
            engine.encode([rows])
            (events,) = search_windows(engine, [len(rows)], SearchOptions())
            found.append({each.span: each.caption.words for each in events})
        total += len(found[0])
        spans += len(found[0].keys() & found[1].keys())
        sentences += len(found[0].items() & found[1].items())
    return (
        f"search: of {total} events, {spans} keep their times, and {sentences} their sentence too"
    )


def _frames(videos: Sequence[Path]) -> Iterator[np.ndarray]:
    """The third second of each."""
    for path in videos:
        with VideoReader(path, 1.0) as video:
            yield list(islice(video, 3))[-1]


def _report(arguments: argparse.Namespace) -> None:
    frames, tokenizer = (
        list(_frames(arguments.videos)),
        Tokenizer(tokenizer_file(open_model(), None)),
    )
    inputs = {
        "backbone": [resize(each, SIGLIP.size) for each in frames],
        "detector": [resize(each, DETR.size) for each in frames],
        "text": [tokenizer.padded(tokenizer(each)) for each in _SENTENCES],
    }
    for graph, own in inputs.items():
        with tempfile.TemporaryDirectory() as folder:
            print(_output_error(graph, np.stack(own), Path(folder)), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        print(_events(arguments.features or arguments.videos, Path(folder)))


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python -m benchmarks.half", __doc__)
    parser.add_argument("videos", type=Path, nargs="+", metavar="VIDEO")
    parser.add_argument("--features", type=Path, nargs="+", help="to search in the videos' place")
    return run_command(parser, _report, argv)


if __name__ == "__main__":
    sys.exit(main())
