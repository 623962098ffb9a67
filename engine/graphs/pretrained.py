"""Finds pretrained weights, on the hub or in a local folder, and makes their graphs."""

import json
import logging
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

from safetensors import SafetensorError

from engine.base.build_cache import cached
from engine.base.errors import EventcapError, first_line
from engine.base.storage import sha256
from engine.model.manifest import BackboneSpec

_log = logging.getLogger("eventcap")

SIGLIP = BackboneSpec(
    name="google/siglip-base-patch16-224",
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    sha256="2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    size=224,
)
DETR = BackboneSpec(
    name="facebook/detr-resnet-50",
    revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    sha256="830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    size=480,  # the least that it was trained on
    calibrated=True,
)
# By the `model_type` in the weights' config.json. Each module has a `build(graph, folder, spec,
# precision)`, which gives that graph in int8 if asked and able to, and otherwise in fp32.
FAMILIES = {"siglip": "engine.graphs.backbones.siglip", "detr": "engine.graphs.backbones.detr"}
_WEIGHTS = "model.safetensors"
_FILES = ("config.json", _WEIGHTS)


def download(
    spec: BackboneSpec, names: tuple[str, ...] = _FILES, part: str = "backbone", anew: bool = False
) -> Path:
    from huggingface_hub import hf_hub_download

    fetch = partial(hf_hub_download, spec.name, revision=spec.revision, force_download=anew)
    try:
        paths = [fetch(name) for name in names]
    except Exception as error:  # it raises its HTTP library's errors as well as its own
        raise EventcapError(
            f"cannot download {spec.name} ({first_line(error)}); run the command again, "
            f"or pass --{part} a folder with its {' and '.join(names)}"
        ) from error
    return Path(paths[0]).parent


def _part(graph: str) -> str:
    return "detector" if graph == "detector" else "backbone"


def _weights(spec: BackboneSpec, local: Path | None, part: str) -> Path:
    """The folder of the very weights that the model was trained on."""
    if not (local or spec.revision):
        raise EventcapError(
            f"this model's {part}, {spec.name}, is not on the hub; pass --{part} its folder"
        )
    folder = local or download(spec, part=part)
    right = sha256(folder / _WEIGHTS) == spec.sha256
    if not right and local is None:
        _log.warning("the download of %s is cut short or damaged, so it is made again", spec.name)
        folder = download(spec, part=part, anew=True)
        right = sha256(folder / _WEIGHTS) == spec.sha256
    if not right:
        raise EventcapError(
            f"{folder}: not the weights of {spec.name}, which this model was trained on; "
            f"if {_WEIGHTS} was cut short, delete it and download it again"
        )
    return folder


def _write_graph(spec: BackboneSpec, local: Path | None, precision: str, target: Path) -> None:
    from engine.graphs.builder import save
    from engine.graphs.rewrites import to_half

    part = _part(target.stem)
    if local or spec.revision:
        _log.info("preparing %s in %s; this happens once", spec.name, precision)
    folder = _weights(spec, local, part)
    try:
        family = json.loads((folder / "config.json").read_bytes())["model_type"]
        if family not in FAMILIES:
            raise EventcapError(f"{folder}: eventcap has no {part} of the family {family!r}")
        graph = import_module(FAMILIES[family]).build(target.stem, folder, spec, precision)
    except (ValueError, KeyError, TypeError, SafetensorError) as error:
        raise EventcapError(f"{folder}: config.json does not describe these weights") from error
    if precision == "fp16":
        graph = to_half(graph, ("features", "boxes", "regions", "detections", "classes"))
    save(graph, target)


def require_weights(folder: Path, part: str) -> None:
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise EventcapError(f"{folder}: a {part}'s folder needs {missing[0]}")


def _key(spec: BackboneSpec, local: Path | None, precision: str, graph: str) -> str:
    """The hub's revision pins its config.json too. A local one may be anything, so it is named."""
    config = ""
    if local is not None:
        require_weights(local, _part(graph))
        config = "-" + sha256(local / "config.json")[:8]
    version = 2 if graph == "detector" else 1
    variant = "v2" if graph == "backbone" else f"{graph}-{spec.size}-v{version}"
    return f"backbones/{spec.sha256[:24]}{config}/{precision}-{variant}"


def backbone_graph(
    spec: BackboneSpec, local: Path | None, precision: str, graph: str = "backbone"
) -> Path:
    """Once the graph is cached, neither the hub nor the weights are read again."""
    key, name = _key(spec, local, precision, graph), f"{graph}.onnx"
    return cached(key, lambda folder: _write_graph(spec, local, precision, folder / name)) / name


@dataclass(frozen=True)
class Pretrained:
    """Finds the graphs that are made from others' weights, even before there is a model."""

    precision: str
    backbone: BackboneSpec
    detector: BackboneSpec | None = None
    local_backbone: Path | None = None
    local_detector: Path | None = None

    def _source(self, graph: str) -> tuple[BackboneSpec, Path | None, str, str]:
        if graph != "detector":
            return self.backbone, self.local_backbone, self.precision, graph
        assert self.detector is not None
        unquantized = self.precision == "int8" and not self.detector.calibrated
        return self.detector, self.local_detector, "fp32" if unquantized else self.precision, graph

    def key(self, graph: str) -> str:
        return _key(*self._source(graph))

    def __call__(self, graph: str) -> Path:
        return backbone_graph(*self._source(graph))
