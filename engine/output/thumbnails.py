"""A JPEG file for each alert. Nothing in the folder is ever replaced."""

import logging
import re
from contextlib import suppress
from itertools import count
from pathlib import Path

from PIL import Image

from engine.base.errors import first_line
from engine.base.live_events import Alert
from engine.base.storage import require_writable

_PART_BYTES = 80


def _plain(text: str) -> str:
    """Safe in a shell and on any file system."""
    words = re.sub(r"\W+", "-", text.encode(errors="replace").decode())
    return words.encode()[:_PART_BYTES].decode(errors="ignore").strip("-")


class ThumbnailFolder:
    def __init__(self, folder: Path) -> None:
        self._folder, self.failed = folder.absolute(), 0
        require_writable(self._folder / "thumbnail")

    def _write(self, stem: str, picture: Image.Image) -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        for copy in count(1):
            path = self._folder / f"{stem}{f'-{copy}' * (copy > 1)}.jpg"
            with suppress(FileExistsError), path.open("xb") as file:
                picture.save(file, "JPEG", quality=85)
                break
        return path

    def save(self, source: str, alert: Alert) -> Path | None:
        """A full disk must not cost the alert itself, so a failure is only logged and counted."""
        assert alert.thumbnail is not None
        parts = f"{alert.wall_start:%Y%m%d-%H%M%S}", source, alert.sentence, alert.state
        stem = "_".join(filter(None, map(_plain, parts)))
        try:
            return self._write(stem, Image.fromarray(alert.thumbnail))
        except OSError as error:
            self.failed += 1
            logging.getLogger("eventcap").error(
                "error: %s: cannot write %s: %s", self._folder, stem, first_line(error)
            )
            return None
