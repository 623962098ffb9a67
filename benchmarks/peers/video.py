"""The peers on raw video: `transformers` running the backbone, and SmolVLM2."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image

from benchmarks import HELD_TO_AVX2
from benchmarks.harness import Run
from engine.base.batching import batched
from engine.graphs.pretrained import SIGLIP, download

SMOLVLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
QUESTION = "Describe this video in one short sentence."
_COUNTS = ("one", "two", "three", "four")  # its prompt spells out the number of frames
_MOST_TOKENS = 40


def one_a_second(path: Path, threads: int) -> Iterator[av.VideoFrame]:
    """The frame on show in the middle of each second, from a threaded decoder."""
    with av.open(path) as container:
        stream, taken = container.streams.video[0], 0
        assert stream.time_base
        stream.thread_type, stream.codec_context.thread_count = "AUTO", threads
        for frame in container.decode(stream):
            end = ((frame.pts or 0) - (stream.start_time or 0) + frame.duration) * stream.time_base
            while taken + 0.5 < end:
                yield frame
                taken += 1


def siglip_folder() -> Path:
    return download(SIGLIP, ("config.json", "preprocessor_config.json", "model.safetensors"))


def set_up(threads: int) -> None:
    from transformers.utils import logging

    logging.set_verbosity_error()  # it lists every weight of the text tower as unexpected
    logging.disable_progress_bar()
    torch.set_num_threads(threads)


def has_bf16() -> bool:
    """Whether the CPU has bf16 instructions. Without them, bf16 is slower than fp32."""
    info = Path("/proc/cpuinfo")
    return not HELD_TO_AVX2 and info.exists() and "bf16" in info.read_text()


def pictures_to_features(threads: int, precision: str = "fp32") -> Run:
    """In int8, PyTorch quantizes its linear layers dynamically, and oneDNN runs them."""
    set_up(threads)
    from transformers import SiglipImageProcessor, SiglipVisionModel

    processor = SiglipImageProcessor.from_pretrained(siglip_folder())
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    model = SiglipVisionModel.from_pretrained(siglip_folder(), dtype=dtype).eval()
    if precision == "int8":
        torch.backends.quantized.engine = "onednn"
        torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, inplace=True)

    @torch.inference_mode()
    def run(pictures: Iterable[np.ndarray], batch: int) -> np.ndarray:
        rows = []
        for group in batched(pictures, batch):
            pixels = processor(list(map(Image.fromarray, group)), return_tensors="pt")
            rows.append(model(pixels["pixel_values"].to(dtype)).pooler_output.float())
        return torch.nn.functional.normalize(torch.cat(rows)).numpy()

    return run


def videos_to_features(open_embed: Callable[[], Run], threads: int) -> Run:
    embed = open_embed()

    def run(paths: Sequence[Path], batch: int) -> list[np.ndarray]:
        return [
            embed((each.to_ndarray(format="rgb24") for each in one_a_second(path, threads)), batch)
            for path in paths
        ]

    return run


def smolvlm_folder() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


def smolvlm(folder: Path, frames: int, threads: int) -> Run:
    """Greedy and in fp32, on `frames` evenly spaced frames.

    Its video processor needs torchvision, so that work is done here with Pillow: the same prompt,
    and frames squashed to the tower's size by a Lanczos filter.
    """
    from transformers import AutoModelForImageTextToText, AutoTokenizer
    from transformers.models.smolvlm import processing_smolvlm as theirs

    set_up(threads)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32).eval()
    size = model.config.vision_config.image_size
    tokens = (size // model.config.vision_config.patch_size // model.config.scale_factor) ** 2
    slot = f"<fake_token_around_image><global-img>{'<image>' * tokens}<fake_token_around_image>"

    def prompt(seconds: list[int], duration: int) -> str:
        video = theirs.DEFAULT_VIDEO_INTRO.format(
            frame_count=_COUNTS[len(seconds) - 1], video_duration=timedelta(seconds=duration)
        )
        for each in seconds:
            time = f"{each // 60:02d}:{each % 60:02d}"
            video += theirs.FRAME_TIMESTAMP_MESSAGE.format(timestamp=time) + slot
        video += theirs.DEFAULT_MEDIA_OUTTRO
        return f"<|im_start|>User: {video}{QUESTION}<end_of_utterance>\nAssistant:"

    @torch.inference_mode()
    def run(path: Path, _: int) -> str:
        decoded = list(one_a_second(path, threads))
        seconds = sorted({int((part + 0.5) * len(decoded) / frames) for part in range(frames)})
        pictures = [
            decoded[each].to_image().resize((size, size), Image.Resampling.LANCZOS)
            for each in seconds
        ]
        pixels = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2)[None] / 127.5 - 1
        asked = tokenizer(prompt(seconds, len(decoded)), return_tensors="pt")
        said = model.generate(
            **asked, pixel_values=pixels, do_sample=False, max_new_tokens=_MOST_TOKENS
        )
        answer = tokenizer.decode(said[0, asked["input_ids"].shape[1] :], skip_special_tokens=True)
        # The references are single sentences, and CIDEr would punish a second one.
        return re.split(r"(?<=[.!?])\s", answer.strip())[0]

    return run
