"""EC-SL's graphs `isab` and `localizer` as CPU kernels: csrc/encoder.h."""

from collections.abc import Callable, Mapping, Sequence
from ctypes import c_void_p
from typing import Any

from engine.devices.base import Buffer
from engine.kernels.abi import call, struct
from engine.model.manifest import Sizes

Shapes = dict[str, tuple[int, ...]]


def encoder_shapes(sizes: Sizes) -> Shapes:
    """The weights, in the order of ec_encoder_args."""
    features, width = sizes.features, sizes.width
    square = width, width
    layers: Shapes = {
        "project": (width, features),
        "concepts.hidden": (width, features),
        "concepts.embed": square,
        "concepts.classify": (sizes.concepts, width),
        **dict.fromkeys(("captioner.attention.key", "localizer.hidden", "localizer.embed"), square),
    }
    for block in ("isab.gather", "isab.spread"):
        for name in ("query", "key", "value", "merge", "ffn.0", "ffn.2"):
            layers[f"{block}.{name}"] = square
        layers[f"{block}.attention_norm"] = layers[f"{block}.ffn_norm"] = (width,)
    shapes: Shapes = {}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes | {
        "feature_mean": (features,),
        "captioner.attention.weight": (width,),
        "captioner.embed.weight": (sizes.vocabulary, width),
        "localizer.importance.weight": (1, width),
        "localizer.scale": (1,),
        "localizer.bias": (1,),
    }


def encoder_args(sizes: Sizes, at: Sequence[int], threads: int) -> Any:
    """`at` are the addresses of the weights of `encoder_shapes`."""
    layers = tuple(zip(at[:-6:2], at[1:-6:2], strict=True))
    counts = sizes.features, sizes.width, sizes.concepts, sizes.inducing, sizes.vocabulary, threads
    return struct("encoder_args")(*counts, *layers[:7], layers[7:15], layers[15:], *at[-6:])


def bind_encoder(
    encoder: c_void_p, graph: str, buffers: Mapping[str, Buffer]
) -> Callable[[], None]:
    sizes = buffers["concept_frames"].shape[:2]
    if graph == "localizer":
        sizes += buffers["tokens"].shape[1:]
    kind = struct(f"{graph}_args")
    args = kind(*sizes, *(buffers[name].address for name, _ in kind._fields_[len(sizes) :]))

    def run() -> None:
        call(f"encoder_{graph}", encoder, args)

    return run
