"""Lists the videos in a feature cache, or removes their features and text from it."""

import argparse
import json
import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from engine.base.console import printable
from engine.cli.command import Parser, run_command
from engine.extraction.index import FeatureIndex
from engine.extraction.inventory import CachedVideo, list_videos, named, remove_videos
from engine.extraction.locations import STATES

_log = logging.getLogger("eventcap")


def _how(made_by: FeatureIndex | None) -> str:
    return f"{made_by.effort} {made_by.precision} {made_by.fps:g}/s" if made_by else "unknown"


def _line(video: CachedVideo, format: str) -> str:
    duration = max(each.entry.duration for each in video.copies)
    damage = next(filter(None, (each.entry.damage for each in video.copies)), None)
    features = sorted({_how(each.store.made_by) for each in video.copies})
    if format == "jsonl":
        about = {"id": video.id, "state": video.state, "path": str(video.path)}
        more = {"duration": duration, "features": features, "damage": damage, "seen": video.paths}
        return json.dumps(about | more | ({"text": video.text} if video.text else {}))
    minutes, seconds = divmod(round(duration), 60)
    length = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    kept = ", ".join(features + video.text)
    line = f"{video.id}  {video.state:<8} {length:>8}  {kept}  {video.path}"
    return printable(line + f"  ({damage})" * bool(damage))


def _cache(arguments: argparse.Namespace) -> None:
    shown = videos = list_videos(arguments.cache)
    if removing := arguments.remove or arguments.prune:
        ids = {video.id for name in arguments.remove for video in named(videos, name)}
        shown = [each for each in videos if each.id in ids or each.state in arguments.prune]
        if not arguments.dry_run:
            remove_videos(arguments.cache, shown)
    for video in shown:
        print(_line(video, arguments.format))
    left = Counter(each.state for each in videos)
    if removing:
        left -= Counter(each.state for each in shown)
    counts = ", ".join(f"{left[state]} {state}" for state in STATES if left[state]) or "none"
    if removing:
        verb = "would remove" if arguments.dry_run else "removed"
        _log.info("%s %d of %d, leaving %s", verb, len(shown), len(videos), counts)
    else:
        _log.info("videos: %s", counts)


def main(argv: Sequence[str] | None, prog: str) -> int:
    parser = Parser(prog, __doc__)
    add = parser.add_argument
    add("cache", type=Path, metavar="DIR", help="as given to --cache")
    add(
        "--remove",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="a video's id or path, or a folder of videos",
    )
    add(
        "--prune",
        action="append",
        default=[],
        choices=STATES[1:],
        help="remove every video in this state; one on an unmounted disk is offline, not gone",
    )
    add("--dry-run", action="store_true", help="only list what would be removed")
    add("--format", choices=("text", "jsonl"), default="text")
    return run_command(parser, _cache, argv)
