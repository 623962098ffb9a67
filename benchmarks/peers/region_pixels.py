"""From pixels to captions with boxes: DETR and SigLIP in `transformers`, then batched PyTorch."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import linear, normalize, one_hot, pad

from benchmarks.harness import Run
from benchmarks.peers.regions import batched_pipeline
from benchmarks.peers.video import set_up, siglip_folder
from engine.base.batching import batched
from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.extraction.clip import Clip
from engine.graphs.backbones.detr_layers import DEVIATION, MEAN
from engine.graphs.pretrained import download
from engine.kinds.regions.rows import BOX, WHOLE, grid
from engine.model.manifest import BackboneSpec, Manifest, RegionSpec
from tests.support.detr import hub_name

Pictures = Sequence[np.ndarray]


def _squashed(pictures: Pictures, size: int) -> Tensor:
    """(N, size, size, 3), by Pillow as `transformers`' processors do."""
    small = [Image.fromarray(x).resize((size, size), Image.Resampling.BICUBIC) for x in pictures]
    return torch.from_numpy(np.array(small)).float()


def _detector(spec: BackboneSpec, regions: RegionSpec) -> Callable[[Pictures], Sequence[Tensor]]:
    """Gives each picture's boxes with their scores, the whole first, and their one-hot classes."""
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    # The hub's config.json asks for timm's ResNet-50. This is the same, without that package.
    folder = download(spec, part="detector")
    labels = len(json.loads((folder / "config.json").read_bytes())["id2label"])
    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=labels)
    model, weights = DetrForObjectDetection(config).eval(), load_file(folder / "model.safetensors")
    model.load_state_dict({name: weights[hub_name(name)] for name in model.state_dict()})

    def detect(pictures: Pictures) -> Sequence[Tensor]:
        pixels = (_squashed(pictures, spec.size) - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
        found = model(pixels.permute(0, 3, 1, 2))  # channels last, which oneDNN runs fastest
        scores, classes = found.logits.softmax(-1)[..., :-1].max(-1)
        middle, size = found.pred_boxes.split(2, -1)
        rows = torch.cat([middle - size / 2, middle + size / 2, scores[..., None]], -1).clamp(0, 1)
        surest = torch.arange(len(rows))[:, None], scores.topk(regions.count - 1).indices
        whole = torch.tensor(WHOLE).expand(len(rows), 1, -1)
        columns = one_hot(classes[surest], labels)[..., : regions.classes]
        return torch.cat([whole, rows[surest]], 1), pad(columns, (0, 0, 1, 0))

    return detect


def _shares(boxes: Tensor, side: int) -> Tensor:
    """(N, R, side * side): each patch's share of each box."""
    edges = torch.arange(side + 1) / side
    low, high = boxes[..., :2, None] - 1e-4, boxes[..., 2:, None] + 1e-4
    across, down = (high.minimum(edges[1:]) - low.maximum(edges[:-1])).relu().unbind(2)
    return normalize((down[..., None] * across[..., None, :]).flatten(2), p=1, dim=2)


def _extractor(manifest: Manifest) -> Callable[[Pictures], np.ndarray]:
    from transformers import SiglipVisionModel

    backbone, regions = manifest.backbone, manifest.regions
    assert backbone and regions
    model = SiglipVisionModel.from_pretrained(siglip_folder()).eval()
    head = getattr(model, "vision_model", model).head
    value = head.attention.in_proj_weight.chunk(3)[2], head.attention.in_proj_bias.chunk(3)[2]
    detect = _detector(regions.detector, regions) if regions.detector else None
    if not detect:  # nothing reads the whole picture's features
        getattr(model, "vision_model", model).use_head = False

    def extract(pictures: Pictures) -> np.ndarray:
        if detect:
            boxes, *labels = detect(pictures)
        else:
            boxes, labels = torch.tensor(grid(regions.count)).expand(len(pictures), -1, -1), []
        seen = model(_squashed(pictures, backbone.size).permute(0, 3, 1, 2) / 127.5 - 1)
        side = backbone.size // model.config.patch_size
        x = head.attention.out_proj(
            linear(_shares(boxes[..., BOX], side) @ seen.last_hidden_state, *value)
        )
        x = x + head.mlp(head.layernorm(x))
        if detect:
            x[:, 0] = seen.pooler_output
        return np.asarray(torch.cat([boxes, normalize(x, dim=-1), *labels], -1).numpy())

    return extract


def from_pixels(model: Path, threads: int) -> Run:
    """Takes images, or videos as lists of frames. Gives each one's features and events."""
    set_up(threads)
    pipeline = batched_pipeline(model, threads)
    manifest = pipeline.model.manifest
    extract = _extractor(manifest)

    @torch.inference_mode()
    def run(inputs: Sequence[np.ndarray], batch: int) -> list[tuple[np.ndarray, list[Event]]]:
        stills = pipeline.layout.takes == "image"
        pictures = inputs if stills else [frame for video in inputs for frame in video]
        rows = np.concatenate([extract(group) for group in batched(pictures, batch)])
        ends = np.cumsum([1 if stills else len(each) for each in inputs])
        clips = [
            Clip(own, 0.0 if stills else len(own) / manifest.fps)
            for own in np.split(rows, ends[:-1])
        ]
        events = pipeline.caption(clips, SearchOptions())
        return [(clip.features, own) for clip, own in zip(clips, events, strict=True)]

    return run
