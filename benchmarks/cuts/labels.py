"""The vlogs' cuts, as a model labelled them from the frames round each candidate."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import av


class Labelled(NamedTuple):
    """Frames are counted from 0, in the order shown."""

    video: Path
    cuts: list[int]  # each shot's first frame
    unsure: list[int]  # where the frames do not tell. A cut found there is neither right nor wrong.


def labelled(videos: list[Path]) -> list[Labelled]:
    labels = tomllib.loads(Path(__file__).with_name("labels.toml").read_text())
    return [Labelled(each, *labels[each.stem]) for each in videos]


def frame_times(video: Path) -> list[float]:
    """Each frame's timestamp in seconds."""
    with av.open(video) as container:
        shown = (each for each in container.demux(video=0) if each.size and not each.is_discard)
        return sorted(float((each.pts or 0) * each.time_base) for each in shown)
