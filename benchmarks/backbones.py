"""The peers' implementations of the backbone, and the check of their features."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks import footage
from benchmarks.harness import Contender, Run
from benchmarks.peers import openvino_int8, video
from benchmarks.results import OPENVINO, TRANSFORMERS

# With the features of `transformers` in fp32. A peer's int8 need only be recognisable.
_LEAST_COSINE = {"fp32": 0.9999, "bf16": 0.99, "int8": 0.97, "peer int8": 0.5}


def assert_features(found: np.ndarray, wanted: np.ndarray, contender: Contender) -> None:
    rough = contender.peer and contender.precision == "int8"
    assert found.shape == wanted.shape
    assert (found * wanted).sum(1).min() >= _LEAST_COSINE["peer " * rough + contender.precision]


@cache
def _openvino(work: Path, threads: int) -> Run:
    graph = work / "openvino" / "backbone.xml"
    quantized = openvino_int8.quantized(graph, footage.demo_pictures(None))
    return openvino_int8.pictures_to_features(quantized, threads)


transformers = cache(video.pictures_to_features)


def peers(work: Path, threads: int) -> Iterator[tuple[str, str, Callable[[], Run]]]:
    """Each peer's name, precision, and a factory of its call from pictures to features."""
    yield TRANSFORMERS, "fp32", partial(transformers, threads, "fp32")
    if video.has_bf16():
        yield "transformers, bf16", "bf16", partial(transformers, threads, "bf16")
    if find_spec("openvino") and find_spec("nncf"):
        yield OPENVINO, "int8", partial(_openvino, work, threads)
