"""Lists a cache's videos, and removes some of them."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from engine.base.console import progress_bar
from engine.base.errors import BadInput
from engine.base.options import EFFORTS
from engine.base.storage import locked
from engine.extraction.cache import CacheFolder, StoredEntry
from engine.extraction.compact import remove_shards
from engine.extraction.files import CACHED
from engine.extraction.fingerprints import short_id
from engine.extraction.index import FeatureIndex
from engine.timed_text.store import TextStore


class CachedVideo(NamedTuple):
    id: str
    path: Path
    state: str  # one of places.STATES
    copies: list[StoredEntry]  # of its features, one for each way in which they were made
    text: list[str]  # the sources of its cached text

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(path for each in self.copies for path in each.entry.places))


def list_videos(root: Path) -> list[CachedVideo]:
    cache = CacheFolder(root)
    if not cache.stores():
        raise BadInput(f"{root}: {'not a feature cache' if root.is_dir() else 'no such folder'}")
    videos = cache.videos()
    text = TextStore(root).sources()
    listed = (
        CachedVideo(
            short_id(source),
            *cache.find_location(videos[source]),
            videos[source],
            text.get(source, []),
        )
        for source in progress_bar(videos, "checking", "video")
    )
    return sorted(listed, key=lambda each: (each.path, each.id))


def named(videos: Sequence[CachedVideo], name: str) -> list[CachedVideo]:
    """By an id, a path where a video was seen, or a folder above one."""
    path = os.path.abspath(name)
    below = os.path.join(path, "")
    found = [
        video
        for video in videos
        if video.id == name or any(each == path or each.startswith(below) for each in video.paths)
    ]
    if not (name and found):  # an unset variable of a script must not mean the current folder
        raise BadInput(f"{name!r} is no id, path or folder of a video in this cache")
    return found


def remove_contents(cache: CacheFolder, contents: Collection[str]) -> None:
    """Removes their features, text, answers and index entries. No video file is ever touched."""
    if (text := TextStore(cache.root)).remove(contents):
        from engine.timed_text.index import TextIndex

        TextIndex(text).delete()
    for file in cache.root.glob("answers/*/*.jsonl"):  # a writer's
        if file.stem in contents:
            file.unlink(missing_ok=True)
    for store in cache.stores():
        if names := {each.name for each in store.entries() if each.source in contents}:
            with locked(store.folder):
                if store.made_by:
                    store.index.write_header(store.made_by)
                for name in names:  # first, since a file would bring its entry back
                    store.file(name).unlink(missing_ok=True)
                store.index.remove(names)
        remove_shards(store.folder, {*names, *contents})


def remove_videos(root: Path, videos: Sequence[CachedVideo]) -> None:
    if contents := {each.entry.source for video in videos for each in video.copies}:
        remove_contents(CacheFolder(root), contents)


def by_file_name(folder: Path) -> tuple[FeatureIndex, dict[str, list[StoredEntry]]]:
    """How a cache's features were made, and the videos that each of `stem` and `folder-stem` may
    mean. A video gives its most exact features. `folder` may be one store of a cache."""
    is_store = any(folder.glob(f"*{CACHED}"))
    cache = CacheFolder(folder.resolve().parent if is_store else folder)
    stores = [cache.store(folder.resolve().name)] if is_store else cache.stores()
    how = {store: store.made_by for store in stores if store.made_by and store.names()}
    if len({(each.backbone, each.fps, each.regions) for each in how.values()}) > 1:
        choices = (f"{s.folder} ({by.backbone.name}, {by.fps:g} a second)" for s, by in how.items())
        raise BadInput(f"{folder}: holds several sorts of features; give {' or '.join(choices)}")
    order = sorted(how, key=lambda s: (EFFORTS.index(how[s].effort), how[s].precision == "fp32"))
    videos, names = dict[str, list[StoredEntry]](), dict[str, dict[str, None]]()
    for store in order:
        for entry in store.entries():
            videos.setdefault(entry.source, []).append(StoredEntry(store, entry))
            for path in map(Path, entry.places):
                for name in (path.stem, f"{path.parent.name}-{path.stem}"):
                    names.setdefault(name, {})[entry.source] = None
    if not names:
        raise BadInput(f"{folder}: this cache does not know its videos' names; run on them again")

    def meant(sources: Collection[str]) -> list[StoredEntry]:
        """An edited video's name means what is there now."""
        if len(sources) > 1:
            there = [each for each in sources if cache.find_location(videos[each])[1] != "replaced"]
            sources = there or sources
        return [videos[each][-1] for each in sources]

    return how[order[-1]], {name: meant(sources) for name, sources in names.items()}
