"""Checks a plan at the ends of each profile, against NumPy's evaluation of the fp32 graph.

TensorRT has been right at one batch size and silently wrong at another (its issues 4813 and 4853).
A batch here repeats three different rows, so even the largest costs NumPy little.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from engine.base.errors import GoldenMismatch, OutOfMemory
from engine.graphs.files import GraphFiles
from engine.runners.base import Runner, run_once, upload
from engine.runners.trt.profiles import profiles
from engine.runners.trt.sample_inputs import axes_of, dtype_of, sample_input, shape_of

_DISTINCT = 3
_ROWS_A_READ = 64  # all the logits at once could take a gigabyte.
# The error of a row of an output, as a share of its length.
_MOST_ERROR = {"fp32": 1e-3, "fp16": 0.02}
_DETECTOR_FACTOR = 5  # its idle queries are easily swayed: fp16 alone moves DETR's output by 2.4%
_MOST_SWAY = 0.3  # where rounding has made a top k choose otherwise

Lengths = Mapping[str, int]
Arrays = dict[str, np.ndarray]


def _errors(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found, wanted = (each.reshape(len(each), -1).astype(np.float32) for each in (found, wanted))
    errors = np.linalg.norm(found - wanted, axis=1) / (np.linalg.norm(wanted, axis=1) + 1e-3)
    return np.nan_to_num(errors, nan=np.inf)


class _Check:
    def __init__(self, runner: Runner, graphs: GraphFiles, name: str) -> None:
        self._runner, self._name, self._limit = runner, name, _MOST_ERROR[graphs.precision]
        self._limit *= _DETECTOR_FACTOR if name == "detector" else 1
        self._graph = onnx.load(graphs(name), load_external_data=False).graph
        exact = onnx.load(replace(graphs, precision="fp32")(name))
        self._numpy, self._exact_inputs = ReferenceEvaluator(exact), exact.graph.input
        self._words = graphs.model.manifest.sizes.vocabulary
        self._chooses = any(node.op_type == "TopK" for node in exact.graph.node)
        self.axes = [a for each in self._graph.input for a in axes_of(each) if isinstance(a, str)]
        self.batch = self.axes[0]
        # Such as one that compares each row with every other.
        self._mixes_rows = any(self.batch in axes_of(each)[1:] for each in self._graph.output)
        self._known: dict[object, tuple[Arrays, Arrays]] = {}

    def _answered(self, lengths: Lengths) -> tuple[Arrays, Arrays]:
        if (key := tuple(lengths.items())) not in self._known:
            asked = {
                each.name: sample_input(each, lengths, self._words) for each in self._graph.input
            }
            wide = {
                each.name: asked[each.name].astype(dtype_of(each)) for each in self._exact_inputs
            }
            answers = zip(self._graph.output, self._numpy.run(None, wide), strict=True)
            self._known[key] = asked, {each.name: np.asarray(array) for each, array in answers}
        return self._known[key]

    def _run(self, lengths: Lengths, which: np.ndarray, distinct: int) -> np.ndarray:
        """Each row's largest error, in a batch made of these rows of the question."""
        asked, wanted = self._answered({**lengths, self.batch: distinct})
        device, errors = self._runner.device, np.zeros(len(which))
        buffers = {name: upload(device, each[which]) for name, each in asked.items()}
        for each in self._graph.output:
            buffers[each.name] = device.empty(shape_of(each, lengths), dtype_of(each).type)
        run_once(self._runner, self._name, buffers)
        for each in self._graph.output:
            if each.name == "classes":  # an argmax, which rounding flips; its score is checked
                continue
            buffer, right = buffers[each.name], wanted[each.name]
            if axes_of(each)[0] != self.batch:
                errors = np.maximum(errors, _errors(device.read(buffer)[None], right[None]))
                continue
            for first in range(0, len(which), _ROWS_A_READ):
                part = slice(first, min(first + _ROWS_A_READ, len(which)))
                found = device.read(buffer.rows(part.start, part.stop))
                errors[part] = np.maximum(errors[part], _errors(found, right[which[part]]))
        return errors

    def __call__(self, lengths: Lengths) -> None:
        rows = lengths[self.batch]
        distinct = rows if self._mixes_rows else _DISTINCT
        which = np.arange(rows * -(-distinct // rows)) % distinct
        errors = np.concatenate([self._run(lengths, w, distinct) for w in which.reshape(-1, rows)])
        if self._chooses:  # all copies of a row are swayed alike, and not every row is
            sway = np.array([errors[which == each].min() for each in range(distinct)])
            errors -= np.where(sway > sway.min(), sway.clip(0, _MOST_SWAY), 0)[which]
        if errors.max() > self._limit:
            shape = ", ".join(f"{axis} {length}" for axis, length in lengths.items())
            raise GoldenMismatch(
                f"{self._runner.description} fails the {self._name} graph's known answer "
                f"by {errors.max():.1%} (at {shape}); try --engine ort"
            )


def _ends(graphs: GraphFiles, name: str, axes: list[str]) -> Iterator[Lengths]:
    """The min, opt and max shapes of each profile. A profile starts where the previous one ends."""
    batch, least = axes[0], 1
    for profile in profiles(name, graphs.model):
        yield dict.fromkeys(axes, 1) | {batch: least}
        for end in (0, 1):
            yield {axis: profile[axis][end] for axis in axes}
        least = profile[batch][1] + 1


def _fits(check: Callable[[Lengths], None], lengths: Lengths, batch: str) -> bool:
    try:
        check(lengths)
    except OutOfMemory:
        if lengths[batch] == 1:
            raise
    else:
        return True
    _fits(check, {**lengths, batch: lengths[batch] // 2}, batch)
    return False


def check_profiles(runner: Runner, graphs: GraphFiles, name: str) -> bool:
    """Raises WrongAnswer. Returns False if memory let it check only smaller batches."""
    check = _Check(runner, graphs, name)
    ends = {tuple(each.items()): each for each in _ends(graphs, name, check.axes)}
    return all([_fits(check, each, check.batch) for each in ends.values()])
