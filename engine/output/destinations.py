"""Where results go: stdout, one file, or a folder with a file for each video."""

import hashlib
import logging
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from engine.base.console import clear_of_bars
from engine.base.errors import BadInput, EventcapError, first_line
from engine.base.storage import atomic, cache_key, digest, require_writable, sha256
from engine.output.formats import FORMATS, Style, format_of, render, require_own_suffix
from engine.output.results import Item, Result, Results, by_item

_log = logging.getLogger("eventcap")

_LONGEST_NAME = 255  # bytes, on every common file system


class Destination:
    """Takes each item's result, or None for one that failed, in any order."""

    journal: Path | None = None  # the folder beside the output that keeps finished work

    def __init__(self, style: Style, items: Sequence[Item]) -> None:
        self.style, self._items = style, items
        self._results: dict[Item, Result | None] = {}

    def check(self, item: Item) -> None:
        """Raises BadInput now if the item's result could not be written."""

    def add(self, item: Item, result: Result | None) -> None:
        self._results[item] = result

    def finish(self) -> None:
        """Writes what had to wait for the last result."""
        results = [(item, result) for item in self._items if (result := self._results.get(item))]
        if results:
            self.write(results)

    def write(self, results: Results) -> None:
        raise NotImplementedError


class Stdout(Destination):
    _printed = 0

    def print(self, pieces: Iterable[str]) -> None:
        # Only text is for the terminal. The other formats are files, and UTF-8 in any locale.
        encoding = sys.stdout.encoding if self.style.format.name == "text" else None
        for piece in pieces:
            data = piece.encode(encoding or "utf-8", "backslashreplace")
            with clear_of_bars():
                if hasattr(sys.stdout, "buffer"):
                    sys.stdout.buffer.write(data)
                else:  # as in a notebook
                    sys.stdout.write(data.decode(encoding or "utf-8"))
                sys.stdout.flush()

    def add(self, item: Item, result: Result | None) -> None:
        super().add(item, result)
        while self.style.format.pieces and self._printed < len(self._items):
            due = self._items[self._printed]
            if due not in self._results:
                break
            if ready := self._results.pop(due):
                self.write([(due, ready)])
            self._printed += 1

    def write(self, results: Results) -> None:
        self.print([render(results, self.style)])


class OneFile(Destination):
    def __init__(self, style: Style, items: Sequence[Item], path: Path) -> None:
        super().__init__(style, items)
        self._path, self._is_device = path, path.exists() and not path.is_file()
        if len(items) > 1 and not self._is_device:
            self.journal = path.resolve().parent / ".eventcap"

    def write(self, results: Results) -> None:
        if self._is_device:  # a pipe or a device cannot be replaced
            self._path.write_text(render(results, self.style), "utf-8")
        else:
            text = render(results, self.style, self._path.resolve().parent)
            with atomic(self._path.resolve()) as scratch:
                scratch.write_text(text, "utf-8")


class OutputFolder(Destination):
    """A file for each video. It may be the videos' folder, so only our files are replaced."""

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


class _WithoutUnknown(Destination):
    """Leaves out of a timeline the offline videos whose frames cannot be counted."""

    def __init__(self, final: Destination, unknown: Collection[Item]) -> None:
        super().__init__(final.style, ())
        self._final, self._unknown, self._left_out = final, unknown, 0

    def write(self, results: Results) -> None:
        for item, result in by_item(results):
            if item in self._unknown and result.events:
                why = "it is offline, and the cache lacks its frame rate and timecode"
                _log.error("error: %s: %s", str(item.path), why)
                self._left_out += len(result.events)
        known = [each for each in results if each[0] not in self._unknown]
        if known or not self._left_out:
            self._final.write(known)

    def finish(self) -> None:
        self._final.finish()
        if self._left_out:
            raise BadInput(
                f"the timeline lacks {self._left_out} of the hits; "
                "run again when their videos are back"
            )


def _is_stdout(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(1))
    except OSError:
        return False


def _require_replaceable(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(os.path.exists(each) and path.samefile(each) for each in inputs):
        raise EventcapError(f"{path}: --output would overwrite an input")
    if path.is_file():  # as when `--output *.mp4` lacks its name
        with path.open("rb") as file:
            if b"\0" in file.read(1 << 16):
                raise EventcapError(f"{path}: --output would overwrite a file that is not text")


def _open(
    output: str | None,
    format_: str | None,
    style: Style,
    items: Sequence[Item],
    other_inputs: Iterable[Path],
    overwrite: bool,
) -> Destination:
    path = None if output is None else Path(output)
    one_each = style.format.for_player and len(items) > 1
    if path is not None:
        require_writable(path)
        if (
            os.path.isdir(path)
            or str(output).endswith(os.sep)
            or (one_each and not path.suffix and not os.path.exists(path))
        ):
            if format_ is None:
                raise EventcapError(f"{path}: an --output folder needs a --format for its files")
            if os.path.isfile(path):
                raise EventcapError(f"{path}: a file, not a folder")
            style = replace(style, headings=bool(style.queries))
            return OutputFolder(style, items, path, overwrite)
    if one_each:
        raise EventcapError(
            f"a {style.format.name} file holds one video; for {len(items)}, "
            f"give --format {style.format.name} --output FOLDER/"
        )
    if path is None or _is_stdout(path):
        return Stdout(style, items)
    _require_replaceable(path, {*(item.path for item in items), *other_inputs})
    require_own_suffix(path, format_ is not None)
    return OneFile(style, items, path)


def open_destination(
    output: str | None,
    format_: str | None,
    items: Sequence[Item],
    *,
    other_inputs: Iterable[Path] = (),
    embed: bool = True,
    overwrite: bool = False,
    queries: Sequence[str] = (),
    headings: bool = False,
) -> Destination:
    """Refuses before the work what would fail after it. With no format, the suffix decides."""
    chosen = FORMATS[format_] if format_ else format_of(None if output is None else Path(output))
    style = Style(chosen, headings or len(items) > 1, embed, tuple(queries))
    destination = _open(output, format_, style, items, other_inputs, overwrite)
    if not chosen.timeline:
        return destination
    from engine.output import timelines

    timelines.require_sources(items)
    if chosen.name == "edl" and not isinstance(destination, OutputFolder):
        timelines.require_one_rate(items)
    unknown = {item for item in items if item.offline and not item.media}
    return _WithoutUnknown(destination, unknown) if unknown else destination
