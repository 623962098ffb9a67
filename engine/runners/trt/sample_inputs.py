"""Sample inputs for any of our graphs, at any shape."""

from collections.abc import Mapping

import numpy as np
import onnx

from engine.kernels.abi import UNKNOWN

_TEXT_WORDS = 16  # the commonest pieces, which any tokenizer has
_TEXT_PADDING = 1  # SigLIP's </s>


def axes_of(tensor: onnx.ValueInfoProto) -> list[str | int]:
    return [dim.dim_param or dim.dim_value for dim in tensor.type.tensor_type.shape.dim]


def shape_of(tensor: onnx.ValueInfoProto, lengths: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(lengths[each] if isinstance(each, str) else each for each in axes_of(tensor))


def dtype_of(tensor: onnx.ValueInfoProto) -> np.dtype:
    return onnx.helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type)


def sample_input(tensor: onnx.ValueInfoProto, lengths: Mapping[str, int], words: int) -> np.ndarray:
    """Its rows differ, so that one which leaks into another shows."""
    shape, random = shape_of(tensor, lengths), np.random.default_rng(list(tensor.name.encode()))
    if tensor.name == "pixels":
        picture, row, column, colour = np.indices(shape)
        made = 128 + 100 * np.sin(row / (9 + 7 * picture) + colour) * np.cos(column / 14 + picture)
    elif tensor.name == "boxes":
        made = np.sort(random.random((*shape[:-1], 2, 2)), axis=-2).reshape(shape)
    elif tensor.name == "lengths":
        made = np.linspace(lengths["frames"], lengths["frames"] // 3 + 1, shape[0])
    elif tensor.name == "tokens" and axes_of(tensor)[0] == "batch":  # the text tower's
        # It only ever saw short, padded sentences. On a full row of noise, fp16 alone is 2% off.
        counts = np.linspace(shape[1] // 16 + 1, shape[1] // 4, shape[0])[:, None]
        made = random.integers(UNKNOWN, _TEXT_WORDS, shape)
        made = np.where(np.arange(shape[1]) < counts, made, _TEXT_PADDING)
    elif tensor.name == "tokens":
        made = random.integers(UNKNOWN, words, shape)
    else:
        made = random.normal(0, shape[-1] ** -0.5 if tensor.name == "features" else 0.3, shape)
    return np.asarray(made, dtype_of(tensor))
