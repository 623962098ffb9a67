"""Creates a model folder atomically. Nothing here needs torch."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from engine.base import records
from engine.base.errors import EventcapError, first_line
from engine.base.storage import (
    clear_abandoned,
    make_durable,
    require_writable,
    scratch_folder,
    sha256,
)
from engine.model.folder import MANIFEST, ModelFolder, files_of
from engine.model.manifest import FORMAT, Manifest


def require_free(output: Path) -> None:
    for parent in (output.absolute().parent, output):
        clear_abandoned(parent)
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise EventcapError(f"{output}: already exists; remove it or choose another --output")
    require_writable(output)


@contextmanager
def new_folder(output: Path) -> Iterator[Path]:
    require_free(output)
    # An empty folder may be a mount, or someone's working folder, so it is filled and not replaced.
    output, fill = output.resolve(), output.exists()
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(output if fill else output.parent) as scratch:
            yield scratch
            make_durable(scratch)
            if not fill:
                scratch.rename(output)
                return
            for made in sorted(scratch.iterdir(), key=lambda path: path.name == MANIFEST):
                made.rename(output / made.name)
    except OSError as error:
        raise EventcapError(f"{output}: cannot write: {first_line(error)}") from error


def write_manifest(manifest: Manifest, folder: Path) -> None:
    """Writes the manifest, with the hash of every other file in the folder."""
    paths = sorted(
        path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST
    )
    files = {path.relative_to(folder).as_posix(): sha256(path) for path in paths}
    (folder / MANIFEST).write_text(records.dumps(replace(manifest, files=files), FORMAT))


def copy_model(model: ModelFolder, folder: Path) -> None:
    for name in files_of(model.layout):
        shutil.copyfile(model.path / name, folder / name)
    write_manifest(model.manifest, folder)
