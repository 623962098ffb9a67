"""Kernels that the engine reaches only through csrc/search.h, for testing and timing them alone."""

from types import SimpleNamespace

import numpy as np

from engine.kernels.abi import call, struct
from engine.kernels.frame_selector import replay
from engine.kernels.ops import Span
from engine.model.manifest import Tuning


def manifest(window, width):
    """As much of one as a search reads."""
    sizes = SimpleNamespace(max_frames=window, features=width)
    return SimpleNamespace(sizes=sizes, fps=1.0, tuning=Tuning(), calibration=None)


def boundaries(unit, penalty, event_rows=0.0, fit=None, fit_weight=0.0):
    fit = np.empty((0, len(unit))) if fit is None else fit
    unit, fit = (np.ascontiguousarray(each, np.float32) for each in (unit, fit))
    arrays = unit.ctypes.data, fit.ctypes.data
    args = struct("boundary_args")(*unit.shape, len(fit), *arrays, fit_weight, penalty, event_rows)
    spans = np.empty((len(unit), 2), np.int32)
    return [Span(*each) for each in spans[: call("boundaries", args, spans)].tolist()]


def pick_events(spans, sentences, fit, penalty):
    arrays = np.array(spans, np.int32), np.array(sentences, np.int32), np.array(fit, np.float32)
    args = struct("pick_args")(fit.shape[1], len(spans), *(x.ctypes.data for x in arrays), penalty)
    picked = np.empty(len(spans), np.int32)
    return picked[: call("pick_events", args, picked)].tolist()


def join_repeats(events):
    """Each is a span, its sentence's id and its confidence."""
    packed = (struct("event") * len(events))(*events)
    joined = packed[: call("join_repeats", packed, len(events))]
    return [(Span(e.span.first, e.span.stop), e.sentence, e.confidence) for e in joined]


def duplicates(pictures):
    """For each, 0 if the careful effort embeds it, or n if it copies the nth newest that was."""
    rows, embedded = replay(pictures, np.arange(len(pictures))[:, None], "careful")
    return [
        sum(source <= each < frame for each in embedded) for frame, (source,) in enumerate(rows)
    ]
