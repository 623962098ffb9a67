"""The one list of the kinds of model."""

from collections import UserDict
from importlib import import_module
from typing import Any

from engine.kinds.base import Kind
from engine.model.folder import Folder, ModelFolder, read_model
from engine.model.manifest import Manifest

ECSL, VSA, DENSEVIDCAP = "ec-sl", "vsa", "densevidcap"


class _LazyRegistry(UserDict[str, Any]):
    """Imports a kind when it is looked up, so that a run loads only its own."""

    def __getitem__(self, name: str) -> type[Kind[Any]]:
        package, kind = self.data[name].split(".")
        return getattr(import_module(f"engine.kinds.{package}.kind"), kind)


KINDS = _LazyRegistry(
    {ECSL: "ecsl.EcslKind", VSA: "vsa.VsaKind", DENSEVIDCAP: "densevidcap.DenseVidCapKind"}
)


def kind_of(manifest: Manifest) -> type[Kind[Any]]:
    """Raises ValueError if the manifest fits none."""
    if manifest.kind not in KINDS:
        raise ValueError(f"this eventcap cannot run a model of kind {manifest.kind!r}")
    kind = KINDS[manifest.kind]
    for part in ("regions", "alignment", "sequences"):
        if (getattr(manifest, part) is not None) != (needed := part in kind.layout.parts):
            verb = "needs" if needed else "takes no"
            raise ValueError(f"a {manifest.kind} model {verb} {part}")
    detects = "detector" in kind.layout.pretrained
    if manifest.regions and manifest.backbone and bool(manifest.regions.detector) != detects:
        verb = "needs a" if detects else "takes no"
        raise ValueError(f"the backbone of a {manifest.kind} model {verb} detector")
    return kind


def open_model(source: ModelFolder | Folder | None = None) -> ModelFolder:
    """With no source, the starter model."""
    if isinstance(source, ModelFolder):
        return source
    return read_model(source, lambda manifest: kind_of(manifest).layout)
