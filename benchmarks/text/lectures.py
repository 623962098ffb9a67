"""Makes narrated lectures, and notes when each slide, phrase and line of small print comes."""

import io
import json
import re
import subprocess
import textwrap
import tomllib
import wave
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

SCRIPTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_RATE, _PAUSE, _FADE = 22050, 0.45, 0.6
_PIPER = "en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high", "en_US-norman-medium"
VOICES = (*_PIPER, "en_US-kristin-medium", "en_US-bryce-medium", "espeak")


class Theme(NamedTuple):
    paper: str
    ink: str
    accent: str
    font: str
    band: bool = False  # the heading is on a band of colour
    centred: bool = False
    logo: str = ""
    builds: bool = False  # points come one by one
    fades: bool = False
    presenter: bool = False  # something moves in a corner


THEMES = (
    Theme("white", "#222", "#1f4e79", "LiberationSans-Regular.ttf", band=True, builds=True),
    Theme("#1b1b2f", "#eee", "#f0a500", "DejaVuSans.ttf", logo="NORTHFIELD", presenter=True),
    Theme("#fdf6e3", "#333", "#8b2500", "LiberationSerif-Regular.ttf", centred=True, fades=True),
    Theme(
        "#eef3f7", "#123", "#123", "DejaVuSerif.ttf", logo="Open Campus", builds=True, fades=True
    ),
    Theme("#0b3d2e", "white", "#2e7d5b", "LiberationSans-Bold.ttf", True, True, presenter=True),
)


def draw_slide(slide: list[Any], theme: Theme, number: int, points: int = 9) -> np.ndarray:
    layout, heading, body, small_print, _ = slide
    draw = ImageDraw.Draw(image := Image.new("RGB", (1280, 720), theme.paper))

    def write(
        x: int, y: int, text: str, size: int, colour: str = theme.ink, at: str = "la"
    ) -> None:
        draw.text((x, y), text, colour, ImageFont.truetype(theme.font, size), at)

    if layout == "title":
        write(640, 290, heading, 66, at="ma")
        write(640, 400, body[0], 30, at="ma")
    else:
        if theme.band:
            draw.rectangle((0, 0, 1280, 160), theme.accent)
        x, anchor = (640, "ma") if theme.centred else (70, "la")
        for row, line in enumerate(textwrap.wrap(heading, 38)):
            write(x, 44 + 52 * row, line, 42, "white" if theme.band else theme.accent, anchor)
    for at, text in enumerate(body[:points] if layout == "bullets" else ()):
        write(100, 230 + 80 * at, f"•  {text}", 32)
    for at, text in enumerate(body if layout == "columns" else ()):
        write(90 + 580 * (at // 2), 260 + 90 * (at % 2), text, 30)
    for at, text in enumerate(body if layout == "chart" else ()):
        draw.rectangle((220 + 260 * at, 460 - 110 * at, 380 + 260 * at, 560), theme.accent)
        write(300 + 260 * at, 575, text, 24, at="ma")
    if layout == "number":
        write(640, 270, body[0], 120, at="ma")
        write(640, 440, body[1], 32, at="ma")
    write(1250, 14, theme.logo, 24, at="ra")
    write(40, 686, small_print, 14)
    write(1240, 686, str(number), 14, at="ra")
    return np.array(image)


def speaker(voice: str) -> Callable[[str], np.ndarray]:
    """Piper's voices need `pip install piper-tts`, and the other espeak-ng."""
    if voice == "espeak":

        def espeak(text: str) -> np.ndarray:
            command = ["espeak-ng", "-v", "en-us", "-s", "155", "--stdout", text]
            with wave.open(io.BytesIO(subprocess.check_output(command))) as file:
                return np.frombuffer(file.readframes(1 << 24), np.int16) / np.float32(32768)

        return espeak
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice

    stem = f"en/{voice.replace('-', '/')}/{voice}.onnx"
    model, _ = (hf_hub_download("rhasspy/piper-voices", stem + end) for end in ("", ".json"))
    piper = PiperVoice.load(model)
    return lambda text: np.concatenate([each.audio_float_array for each in piper.synthesize(text)])


def _narration(slides: list[Any], voice: str) -> tuple[np.ndarray, list[float], list[Any]]:
    """The sound, the slides' boundaries, and each phrase's start, by its place in the text."""
    say, sound, starts, phrases = speaker(voice), list[np.ndarray](), [0.0], []
    for slide in slides:
        for sentence in re.split(r"(?<=[.?]) ", slide[4]):
            sound.append(np.zeros(int(_PAUSE * _RATE), np.float32))
            at, spoken = sum(map(len, sound)) / _RATE, say(re.sub(r"[][]", "", sentence))
            pace = len(spoken) / _RATE / len(sentence)
            found = re.finditer(r"\[(.*?)]", sentence)
            phrases += [(each[1], at + pace * each.start()) for each in found]
            sound.append(spoken)
        sound.append(np.zeros(_RATE, np.float32))
        starts.append(round(sum(map(len, sound)) / _RATE, 1))
    return np.concatenate(sound).astype(np.float32), starts, phrases


def _frames(slides: list[Any], theme: Theme, starts: list[float], rate: int) -> Iterator[Any]:
    face = np.random.default_rng(0).integers(40, 220, (12, 16, 3), np.uint8)
    face = np.array(Image.fromarray(face).resize((320, 240), Image.Resampling.BICUBIC))
    before = None
    for at, slide in enumerate(slides):
        steps = [draw_slide(slide, theme, at + 1, n) for n in ((1, 2, 3) if theme.builds else (9,))]
        count = round(starts[at + 1] * rate) - round(starts[at] * rate)
        for frame in range(count):
            picture = steps[frame * len(steps) // count].copy()
            if theme.fades and before is not None and (share := frame / rate / _FADE) < 1:
                picture = (share * picture + (1 - share) * before).astype(np.uint8)
            if theme.presenter:
                x, y = (int(30 + 25 * np.sin(frame / rate * speed)) for speed in (1.3, 0.7))
                picture[490:660, 1030:1260] = face[y : y + 170, x : x + 230]
            yield picture
        before = steps[-1]


def write_lecture(path: Path, script: str, voice: str, theme: Theme, rate: int = 10) -> None:
    slides = SCRIPTS[script]["slides"]
    sound, starts, phrases = _narration(slides, voice)
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", rate, {"preset": "superfast", "crf": "26"})
        video.width, video.height, audio = (
            1280,
            720,
            container.add_stream("aac", _RATE, layout="mono"),
        )
        whole = av.AudioFrame.from_ndarray(sound[None], "fltp", "mono")
        whole.rate, whole.pts, whole.time_base = _RATE, 0, Fraction(1, _RATE)
        container.mux([*audio.encode(whole), *audio.encode()])
        for picture in _frames(slides, theme, starts, rate):
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(video.encode())
    truth = {"script": script, "voice": voice, "starts": starts, "phrases": phrases}
    path.with_suffix(".json").write_text(json.dumps(truth))


def write_lectures(folder: Path) -> None:
    """Settings were chosen on those in `tuning`. Each of the others is read by two voices."""
    plan = [("glaciers", 0, 0), ("databases", 1, 1), ("glaciers", 6, 2)]
    plan += [("bees", 2, 3), ("bees", 3, 1), ("printing", 4, 4), ("printing", 1, 2)]
    for script, voice, theme in (*plan, ("sleep", 5, 0), ("sleep", 6, 3)):
        part = folder / ("tuning" if SCRIPTS[script].get("tuning") else "held-out")
        part.mkdir(parents=True, exist_ok=True)
        if not (path := part / f"{script}-{VOICES[voice]}.mp4").with_suffix(".json").exists():
            write_lecture(path, script, VOICES[voice], THEMES[theme])
