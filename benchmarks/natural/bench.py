"""What every group of figures shares: the videos, their features, the model and the intervals."""

import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from engine import Captioner, EventcapError
from engine.features import main as extract
from training.recipes.starter.msrvtt import read_msrvtt
from training.recipes.starter.stitched import Plan, read_plan, write_video
from training.scoring.files import Videos, read_references

_RESAMPLINGS = 2000

Features = dict[str, np.ndarray]


@dataclass
class Bench:
    data: Path
    work: Path
    model: Path | None = None
    threads: int | None = None

    @cached_property
    def captioner(self) -> Captioner:
        return Captioner(self.model, threads=self.threads)

    @cached_property
    def references(self) -> Videos:
        """People's timed sentences for the natural videos, in the order of their names."""
        return dict(sorted(read_references(self.data / "natural" / "ref_1.json").videos.items()))

    @property
    def parts(self) -> dict[str, list[str]]:
        """Settings are chosen on every other video, and the rest are held out."""
        names = list(self.references)
        return {"all": names, "tuning": names[::2], "held out": names[1::2]}

    def video(self, name: str) -> Path:
        return self.data / "natural" / "videos" / f"{name}.mp4"

    @cached_property
    def features(self) -> Features:
        """The features of the natural videos."""
        return self.features_of(map(self.video, self.references), "natural")

    @cached_property
    def plan(self) -> Plan:
        return read_plan(self.data / "msrvtt" / "stitched" / "plan.json")

    @cached_property
    def stitched(self) -> Features:
        """The features of the videos that are stitched from clips."""
        videos = {name: self.work / "stitched-videos" / f"{name}.mkv" for name in self.plan}
        for name, path in videos.items():
            if not (path.exists() or (self.work / "stitched" / f"{name}.npy").exists()):
                write_video(self.plan[name], read_msrvtt(self.data / "msrvtt"), path)
        return self.features_of(videos.values(), "stitched")

    def features_of(self, videos: Iterable[Path], folder: str, effort: str = "quick") -> Features:
        """Extracts each video's features, keyed by file stem and cached in the work folder."""
        kept = {video: self.work / folder / f"{video.stem}.npy" for video in videos}
        if missing := [str(video) for video, path in kept.items() if not path.exists()]:
            given: dict[str, object] = {
                "output": self.work / folder,
                "model": self.model,
                "threads": self.threads,
            }
            given["effort"] = effort
            with redirect_stdout(io.StringIO()):
                if extract([*missing, *(f"--{k}={v}" for k, v in given.items() if v)]):
                    raise EventcapError(f"not all the features of {folder} could be made")
        return {video.stem: np.load(path) for video, path in kept.items()}


def with_interval(figure: Callable[[list[str]], float], names: Sequence[str]) -> str:
    """`figure` with a 95% bootstrap interval over the videos, as in `+5.2 [+1.0, +9.3]`."""
    draws = np.random.default_rng(0).choice(names, (_RESAMPLINGS, len(names))).tolist()
    low, high = np.percentile([figure(draw) for draw in draws], [2.5, 97.5])
    return f"{figure(list(names)):+.1f} [{low:+.1f}, {high:+.1f}]"
