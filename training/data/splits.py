"""Which videos are trained on, and which are held out."""

import hashlib
from collections.abc import Collection

from engine.base.errors import EventcapError

Sentences = dict[str, list[str]]


def split_by_hash(videos: Sentences, share: float) -> tuple[Sentences, Sentences]:
    """Splits by a hash of each id, so the split depends on neither the seed nor the order."""
    order = sorted(videos, key=lambda video: hashlib.sha256(video.encode()).digest())
    held = order[: max(round(share * len(order)), 1)]
    trained = {video: videos[video] for video in sorted(order[len(held) :])}
    return trained, {video: videos[video] for video in held}


def require_disjoint(trained: Collection[str], others: Collection[str], name: object) -> None:
    if shared := sorted(set(trained) & set(others)):
        raise EventcapError(
            f"{name}: {len(shared)} of its videos are trained on too, such as {shared[0]!r}"
        )
