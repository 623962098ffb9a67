"""Describes a kind's graphs to the layers below `kinds`."""

from collections.abc import Callable
from dataclasses import dataclass

from engine.model.manifest import Manifest

# For each dynamic axis of the graphs, the length to tune for and the most. The least is 1.
Axes = dict[str, tuple[int, int]]


@dataclass(frozen=True)
class Step:
    """The state that the `step` graph carries from one word to the next."""

    per_beam: tuple[str, ...]
    per_proposal: tuple[str, ...] = ()  # only a captioner that attends to frames has any
    gates: int = 1  # the width of its `context`, in widths of the model
    fused: bool = True  # whether the CPU's decoder kernel can stand in for the graph


@dataclass(frozen=True)
class Layout:
    graphs: tuple[str, ...]  # in its model folder
    pretrained: tuple[str, ...]  # made from others' weights, if the model names a backbone
    step: Step
    in_int8: tuple[str, ...]  # the other graphs are cheap, or decide boundaries and alignments
    on_host: tuple[str, ...]  # tensors that the host reads or writes, which stay in fp32
    axes: Callable[[Manifest], Axes]
    parts: tuple[str, ...] = ()  # the optional parts of a manifest that it needs
    takes: str = "video"
