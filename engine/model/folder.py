"""Opens and validates a model folder."""

import ctypes
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from engine.base import records
from engine.base.errors import EventcapError, first_line
from engine.base.storage import sha256
from engine.kernels.abi import checked, library
from engine.model.layout import Layout
from engine.model.manifest import FORMAT, Manifest, Sizes
from engine.model.vocabulary import Vocabulary

Folder = str | os.PathLike[str]

STARTER = Path(__file__).parents[1] / "starter"
SHIPPED = {"starter": STARTER} | {
    name: STARTER.parent / "models" / name for name in ("vsa", "densevidcap")
}

MANIFEST = "manifest.json"
VOCABULARY = "vocabulary.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"  # of a training run, which is not yet a model folder
GOLDEN = "answers.safetensors"
TEXT = "text"  # the graph of the backbone's text tower, and the folder of what goes with it


def files_of(layout: Layout) -> tuple[str, ...]:
    """Those that every model folder of the kind has, beside its manifest."""
    return VOCABULARY, WEIGHTS, GOLDEN, *(f"{graph}.onnx" for graph in layout.graphs)


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[Path]:
    try:
        yield folder / name
    except (OSError, ValueError, RecursionError, SafetensorError) as error:
        raise EventcapError(
            f"{folder}: cannot load the model: {name}: {first_line(error)}"
        ) from error


def _verify(folder: Path, name: str, manifest: Manifest) -> None:
    with _reading(folder, name) as file:
        if sha256(file) != manifest.files.get(name):
            raise ValueError("it is damaged, or from another model (its hash does not match)")


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    manifest: Manifest
    vocabulary: Vocabulary
    layout: Layout

    @property
    def pretrained(self) -> tuple[str, ...]:
        """The graphs that make its features."""
        return self.layout.pretrained if self.manifest.backbone else ()

    @property
    def reads_text(self) -> bool:
        """Whether its features share an embedding space with the backbone's text tower."""
        return bool(self.pretrained)

    @property
    def graphs(self) -> tuple[str, ...]:
        """All that it runs, with those that make its features."""
        return self.layout.graphs + self.pretrained

    @property
    def digest(self) -> str:
        """Names the weights and graphs in caches."""
        files = {
            name: self.manifest.files[name] for name in files_of(self.layout) if name != GOLDEN
        }
        return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:24]

    def graph(self, name: str) -> Path:
        return self.path / f"{name}.onnx"

    def listed(self, name: str) -> Path | None:
        """An optional file's path, after verifying its hash, or None if the manifest lacks it."""
        if name not in self.manifest.files:
            return None
        _verify(self.path, name, self.manifest)
        return self.path / name

    def bundled(self, graph: str, precision: str) -> Path | None:
        """A derived graph that a self-contained export put in the folder."""
        self.listed(f"{precision}/{graph}.weights")
        return self.listed(f"{precision}/{graph}.onnx")


def model_path(source: Folder | None) -> Path:
    """A shipped model's name stands for its folder, unless a model or a run here has that name."""
    if source is None:
        return STARTER
    is_own = any(os.path.exists(Path(source, name)) for name in (MANIFEST, CHECKPOINT))
    if isinstance(source, str) and source in SHIPPED and not is_own:
        return SHIPPED[source]
    return Path(source)


def read_model(source: Folder | None, layout_of: Callable[[Manifest], Layout]) -> ModelFolder:
    path = model_path(source)
    if not os.path.isdir(path):
        raise EventcapError(f"{path}: no such model folder, and not one of {', '.join(SHIPPED)}")
    if not os.path.exists(path / MANIFEST):
        hint = " (for a training run: python -m export RUN --output DIR)"
        is_run = os.path.exists(path / CHECKPOINT)
        raise EventcapError(f"{path}: not a model folder: no {MANIFEST}{hint * is_run}")
    foreign = path not in SHIPPED.values()  # some installers link a package's own files
    if foreign:
        require_confined(path, [MANIFEST])
    with _reading(path, MANIFEST) as file:
        manifest = records.loads(Manifest, file.read_bytes(), FORMAT)
        layout = layout_of(manifest)
    if foreign:
        require_confined(path, {*files_of(layout), *manifest.files})
    for name in files_of(layout):
        _verify(path, name, manifest)
    with _reading(path, VOCABULARY) as file:
        vocabulary = records.parse(Vocabulary, json.loads(file.read_bytes()))
    # Buffers are allocated from the manifest's sizes, so they must be the weights' own.
    with _reading(path, MANIFEST), safe_open(path / WEIGHTS, "np") as weights:
        sizes = records.parse(Sizes, json.loads((weights.metadata() or {}).get("sizes", "0")))
        if sizes != manifest.sizes or sizes.vocabulary != len(vocabulary):
            raise ValueError("its sizes are not those of the weights")
        if vocabulary.concept_of and sizes.concepts != len(vocabulary.concepts):
            raise ValueError("its concepts are not those of the vocabulary")
    return ModelFolder(path, manifest, vocabulary, layout)


def require_confined(folder: Path, names: Iterable[str]) -> None:
    """Refuses files that lead outside `folder`, and graphs that read others or could run code."""
    encoded = [name.encode(errors="replace") for name in names]
    if any(b"\0" in name for name in encoded):
        raise EventcapError(f"{folder}: cannot load the model: a file's name holds a NUL")
    listed, why = (ctypes.c_char_p * len(encoded))(*encoded), ctypes.create_string_buffer(512)
    status = library().ec_confine_folder(os.fsencode(folder), listed, len(encoded), why, len(why))
    if checked(status, "confine_folder"):
        raise EventcapError(
            f"{folder}: cannot load the model: {why.value.decode(errors='replace')}"
        )
