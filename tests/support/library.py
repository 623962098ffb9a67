"""A small library of real video files, for the server's tests."""

from types import SimpleNamespace

from engine import Captioner
from tests.support import media

GRAYS, SPOKEN = (30, 130, 230), "quokkas sneeze"


def write_film(path, seed=0, codec="libx264"):
    """Ten seconds of each gray. The `seed` changes only its bytes."""
    frames = media.gray_frames([level for level in GRAYS for _ in range(10)], (32, 48 + 2 * seed))
    return media.write_video(path, frames, 1, codec)


def ids(server):
    return {each["name"]: each["id"] for each in server.get("videos")["videos"]}


def write_shelf(root, model):
    """One video that browsers play, one that they do not, and an offline one with subtitles."""

    def open_(cache):
        return Captioner(model.folder, backbone=model.backbone, cache=cache, threads=1)

    (videos := root / "videos").mkdir()
    (videos / "gone.srt").write_text(f"1\n00:00:02,000 --> 00:00:04,000\n{SPOKEN}\n")
    captioner = open_(cache := root / "cache")
    captioner.caption(write_film(videos / "plain.mp4"))
    captioner.caption(write_film(videos / "old.avi", codec="mpeg4"))
    captioner.caption(write_film(videos / "gone.mp4", seed=9))
    (videos / "gone.mp4").unlink()
    about = {"root": root, "videos": videos, "cache": cache, "flags": model.flags}
    return SimpleNamespace(**about, captioner=captioner, open=open_)
