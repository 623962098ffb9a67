"""Finds a backbone's weights, on the hub or in a local folder, and makes its graph from them."""

import logging
from pathlib import Path

from engine.errors import EventcapError, first_line
from engine.model.manifest import BackboneSpec
from engine.storage import cached, sha256

_log = logging.getLogger("eventcap")

SIGLIP = BackboneSpec(
    name="google/siglip-base-patch16-224",
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    sha256="2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    size=224,
)
_FILES = ("config.json", "model.safetensors")


def download(spec: BackboneSpec, names: tuple[str, ...] = _FILES) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(spec.name, name, revision=spec.revision) for name in names]
    except (
        Exception
    ) as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise EventcapError(
            f"cannot download {spec.name} ({first_line(error)}); "
            f"pass --backbone a folder with its {' and '.join(_FILES)}"
        ) from error
    return Path(paths[0]).parent


def _write_graph(spec: BackboneSpec, local: Path | None, precision: str, target: Path) -> None:
    from engine.backbone.siglip import Tower, image_graph
    from engine.backbone.siglip_int8 import Int8Tower
    from engine.graph_builder import save
    from engine.graph_rewrites import to_half

    _log.info("preparing %s in %s; this happens once", spec.name, precision)
    folder = local or download(spec)
    if sha256(folder / "model.safetensors") != spec.sha256:
        raise EventcapError(
            f"{folder}: not the weights of {spec.name}, which this model was trained on"
        )
    try:
        graph = image_graph((Int8Tower if precision == "int8" else Tower)(folder, "vision"))
    except (ValueError, KeyError, TypeError) as error:
        raise EventcapError(f"{folder}: config.json does not describe these weights") from error
    if precision == "fp16":
        graph = to_half(graph, ("features",))
    save(graph, target)


def backbone_key(spec: BackboneSpec, local: Path | None, precision: str) -> str:
    """The hub's revision pins its config.json too. A local one may be anything, so it is named."""
    config = ""
    if local is not None:
        if missing := [name for name in _FILES if not (local / name).is_file()]:
            raise EventcapError(f"{local}: a backbone's folder needs {missing[0]}")
        config = "-" + sha256(local / "config.json")[:8]
    return f"backbones/{spec.sha256[:24]}{config}/{precision}-v2"


def backbone_graph(spec: BackboneSpec, local: Path | None, precision: str) -> Path:
    """Once the graph is cached, neither the hub nor the weights are read again."""
    key, name = backbone_key(spec, local, precision), "backbone.onnx"
    return cached(key, lambda folder: _write_graph(spec, local, precision, folder / name)) / name
