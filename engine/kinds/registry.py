"""The one list of the kinds of model."""

from typing import Any

from engine.kinds.base import Kind
from engine.kinds.densevidcap.kind import DenseVidCapKind
from engine.kinds.ecsl.kind import EcslKind
from engine.kinds.vsa.kind import VsaKind
from engine.model.folder import Folder, ModelFolder, read_model
from engine.model.manifest import Manifest

ECSL, VSA, DENSEVIDCAP = "ec-sl", "vsa", "densevidcap"
KINDS: dict[str, type[Kind[Any]]] = {ECSL: EcslKind, VSA: VsaKind, DENSEVIDCAP: DenseVidCapKind}


def kind_of(manifest: Manifest) -> type[Kind[Any]]:
    """Raises ValueError if the manifest fits none."""
    if manifest.kind not in KINDS:
        raise ValueError(f"this eventcap cannot run a model of kind {manifest.kind!r}")
    KINDS[manifest.kind].layout.check(manifest)
    return KINDS[manifest.kind]


def open_model(source: ModelFolder | Folder | None = None) -> ModelFolder:
    """With no source, the starter model."""
    if isinstance(source, ModelFolder):
        return source
    return read_model(source, lambda manifest: kind_of(manifest).layout)
