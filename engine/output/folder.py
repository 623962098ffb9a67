"""A file for each video. The folder may be the videos' own, so only our own files are replaced."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from engine.base.errors import BadInput, EventcapError, first_line
from engine.base.storage import atomic, cache_key, digest, require_writable, sha256
from engine.output.destinations import Destination
from engine.output.formats import Style, render
from engine.output.results import Item, Result, Results, by_item

_LONGEST_NAME = 255  # bytes, on every common file system


class OutputFolder(Destination):
    def __init__(self, style: Style, items: Sequence[Item], path: Path, overwrite: bool) -> None:
        super().__init__(style, items)
        self._path, self._overwrite = path, overwrite
        self.journal = path / ".eventcap"
        self._receipts = self.journal / "written"

    def _target(self, item: Item) -> Path:
        return self._path / f"{item.name}{self.style.format.suffix}"

    def _receipt(self, item: Item, content_hash: str) -> Path:
        """Exists if we wrote that content for the item, and says from which result."""
        return self._receipts / digest(item.name, content_hash)

    def _written_from(self, item: Item) -> bytes | None:
        target = self._target(item)
        if len(os.fsencode(target.name)) > _LONGEST_NAME:
            raise BadInput(f"{target}: the name is too long")
        if not os.path.exists(target):
            try:
                require_writable(target)
            except EventcapError as error:  # one read-only subfolder must not stop the others
                raise BadInput(str(error)) from None
            return None
        if not target.is_file():
            raise BadInput(f"{target}: in the way, and not a file")
        try:
            return self._receipt(item, sha256(target)).read_bytes()
        except FileNotFoundError:
            if self._overwrite:
                return None
            raise BadInput(
                f"{target}: edited, or not written by eventcap; --overwrite replaces it"
            ) from None
        except OSError as error:
            raise BadInput(f"{target}: {first_line(error)}") from error

    def check(self, item: Item) -> None:
        self._written_from(item)

    def add(self, item: Item, result: Result | None) -> None:
        if result is None:
            return
        # A page also shows the video and links to it.
        video = os.stat(item.path).st_mtime_ns if os.path.exists(item.path) else None
        source = cache_key(
            result=asdict(result),
            key=item.key,
            offline=item.offline,
            embed=self.style.embed,
            path=os.path.abspath(item.path),
            video=video,
            queries=self.style.queries,
        )
        if self._written_from(item) == source.encode():
            return
        target = self._target(item)
        data = render([(item, result)], self.style, target.parent).encode()
        # The receipt goes first: one without its file does no harm.
        with atomic(self._receipt(item, hashlib.sha256(data).hexdigest())) as scratch:
            scratch.write_text(source)
        with atomic(target) as scratch:
            scratch.write_bytes(data)

    def write(self, results: Results) -> None:
        for item, result in by_item(results):
            self.add(item, result)
