"""The peer: SmolVLM2-500M's sentence for one frame."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from engine.base.batching import batched
from engine.base.console import progress_bar
from engine.base.errors import EventcapError, first_line
from engine.base.storage import atomic, cache_key, sha256

NAME = "SmolVLM2-500M"
_REPOSITORY = f"HuggingFaceTB/{NAME}-Video-Instruct"
# Asked to "describe", it writes longer sentences, with more room for a wrong detail.
_QUESTION = "Briefly, what is visible? Answer in one short sentence."
_MOST_TOKENS = 100
_BATCH = 10  # decoding is bound by reading the weights, so a batch costs little more than one
_STOP = re.compile(r'(?<!\b[DM]r)(?<!\bMrs)[.!?]"?(?=\s)')


def first_sentence(text: str) -> str:
    """A stop within quotation marks, such as a sign's text, does not end it."""
    ends = (stop.end() for stop in _STOP.finditer(text) if text.count('"', 0, stop.end()) % 2 == 0)
    return text[: next(ends, None)]


def _load(threads: int) -> Callable[[Sequence[Path]], list[str]]:
    """Greedy and in fp32. Without image splitting, a frame is squashed to one tile."""
    import torch
    from transformers import AutoModelForImageTextToText, AutoTokenizer

    torch.set_num_threads(threads)
    try:
        tokenizer = AutoTokenizer.from_pretrained(_REPOSITORY)
        model = AutoModelForImageTextToText.from_pretrained(_REPOSITORY, dtype=torch.float32)
    except OSError as error:
        raise EventcapError(f"cannot load {_REPOSITORY}: {first_line(error)}") from error
    size = model.config.vision_config.image_size
    tokens = (size // model.config.vision_config.patch_size // model.config.scale_factor) ** 2
    # Its own processor needs torchvision and num2words, so the prompt is spelt out here.
    slot = f"<fake_token_around_image><global-img>{'<image>' * tokens}<fake_token_around_image>"
    prompt = f"<|im_start|>User:{slot}{_QUESTION}<end_of_utterance>\nAssistant:"
    length = len(tokenizer(prompt)["input_ids"])

    def answers(ids: torch.Tensor) -> list[str]:
        return tokenizer.batch_decode(ids[:, length:], skip_special_tokens=True)

    def past_first_sentence(ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        return torch.tensor([first_sentence(each) != each for each in answers(ids)])

    def describe(frames: Sequence[Path]) -> list[str]:
        tiles = [Image.open(each).resize((size, size), Image.Resampling.LANCZOS) for each in frames]
        ids = model.generate(
            **tokenizer([prompt] * len(frames), return_tensors="pt"),
            pixel_values=torch.from_numpy(np.array(tiles)).permute(0, 3, 1, 2)[:, None] / 127.5 - 1,
            do_sample=False,
            max_new_tokens=_MOST_TOKENS,
            stopping_criteria=[past_first_sentence],
        )
        return [first_sentence(each).strip() for each in answers(ids)]

    return describe


def sentences(frames: Sequence[Path], work: Path, threads: int) -> list[str]:
    """One for each frame, cached by the frame's content."""
    files = {
        each: work / "peer" / cache_key(model=_REPOSITORY, question=_QUESTION, frame=sha256(each))
        for each in frames
    }
    if batches := list(batched((each for each in files if not files[each].exists()), _BATCH)):
        describe = _load(threads)
        for batch in progress_bar(batches, NAME, "batch", len(batches)):
            for frame, sentence in zip(batch, describe(batch), strict=True):
                with atomic(files[frame]) as scratch:
                    scratch.write_text(sentence, "utf-8")
    return [files[each].read_text("utf-8") for each in frames]
