"""Pictures of nothing and title cards, with the sentences that name them; and test patterns."""

from collections.abc import Iterator, Sequence

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from engine.graphs.pretrained import SIGLIP

_SIZE = SIGLIP.size
# FFmpeg's own generators, none of which the model sees in training.
_PATTERNS = ("smptebars", "testsrc2", "rgbtestsrc", "mandelbrot", "life", "cellauto", "sierpinski")
_GREYS = (0, 0, 2, 5, 10, 16, 64, 128, 235, 255)
_HEADINGS = (
    *("Thanks for watching", "Subscribe", "The End", "Part 2", "Step 1", "Directed by"),
    *("Presents", "Episode 4", "Productions", "Music by", "www.example.com", "How to"),
)
_CARD = 400, 224

Named = tuple[np.ndarray, str]


def _background(random: np.random.Generator, size: tuple[int, int], graded: bool) -> np.ndarray:
    first, second = random.uniform(0, 255, (2, 3))
    ramp = graded * np.linspace(0, 1, size[1])[:, None, None]
    return np.broadcast_to(first + ramp * (second - first), (size[1], size[0], 3))


def _pixels(picture: np.ndarray) -> np.ndarray:
    return picture.clip(0, 255).astype(np.uint8)


def blank_pictures(seed: int = 0) -> Iterator[Named]:
    """Greys, and then random flat colours, gradients and noise."""
    random, square = np.random.default_rng(seed), (_SIZE, _SIZE)
    for grey in _GREYS:
        picture = random.normal(grey, random.choice([0, 0.7]), (*square, 1)).repeat(3, 2)
        yield _pixels(picture), f"the screen is {'black' if grey <= 16 else 'blank'}"
    for index in range(18):
        picture = _background(random, square, index % 3 == 1)
        if index % 3 == 2:
            grain = random.choice([1, 2, 4, 8])
            shape = (_SIZE // grain,) * 2 + (1 + index % 2 * 2,)
            noise = random.normal(0, random.uniform(10, 90), shape)
            picture = picture + noise.repeat(grain, 0).repeat(grain, 1)
        yield _pixels(np.rot90(picture, index % 2)), "the screen is blank"


def title_cards(words: Sequence[str], count: int, seed: int = 0) -> Iterator[Named]:
    """Lines of `words` in many sizes and colours, on black, on white and on other colours."""
    random = np.random.default_rng(seed)
    for index in range(count):
        ground = ("black", "black", "white", "", "")[index % 5]
        if ground:
            card = Image.new("RGB", _CARD, ground)
        else:
            card = Image.fromarray(_pixels(_background(random, _CARD, index % 2 == 1)))
        lines = [
            " ".join(random.choice(words, random.integers(1, 5)))
            for _ in range(random.choice([1, 1, 2, 2, 3, 4, 8]))
        ]
        if random.random() < 0.5:
            lines[0] = random.choice(_HEADINGS)
        text = (str.title, str.upper, str)[random.integers(3)]("\n".join(lines))
        largest = min(1.6 * _CARD[0] / max(map(len, lines)), 0.7 * _CARD[1] / len(lines), 70)
        ink = (
            255 * (np.asarray(card).mean() < 128)
            if random.random() < 0.7
            else random.uniform(60, 255, 3)
        )
        ImageDraw.Draw(card).multiline_text(
            tuple(np.array(_CARD) * random.uniform(0.44, 0.56, 2)),
            text,
            tuple(np.broadcast_to(ink, 3).astype(int).tolist()),
            ImageFont.load_default(largest * random.uniform(0.5, 1)),
            anchor="mm",
            align=("center", "center", "left")[random.integers(3)],
            stroke_width=int(random.integers(2)),
        )
        where = f"on a {ground} background" if ground else "on the screen"
        yield np.asarray(card), f"a title is shown {where}"


def pattern_pictures() -> np.ndarray:
    pictures = []
    for name in _PATTERNS:
        graph = av.filter.Graph()
        seed = ":seed=1" if name in ("life", "cellauto", "sierpinski") else ""
        source = graph.add(name, f"size={_SIZE}x{_SIZE}{seed}")
        graph.link_nodes(source, graph.add("buffersink")).configure()
        frame = graph.pull()
        assert isinstance(frame, av.VideoFrame)
        pictures.append(frame.to_ndarray(format="rgb24"))
    return np.stack(pictures)
