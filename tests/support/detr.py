"""A random DETR made by `transformers`, saved under the names that the hub's file uses."""

import json
import re
from types import SimpleNamespace

import torch
from safetensors.torch import save_file

from engine.base.storage import sha256
from engine.model.manifest import BackboneSpec

_RENAMES = (
    (r"model\.backbone\.(?:conv_encoder\.)?model\.", "model.backbone.conv_encoder.model."),
    (r"embedder\.embedder\.convolution", "conv1"),
    (r"embedder\.embedder\.normalization", "bn1"),
    (r"encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"layer\.(\d)\.convolution", lambda found: f"conv{int(found[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda found: f"bn{int(found[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"\.o_proj", ".out_proj"),
    (r"\.mlp\.fc", ".fc"),
)


def hub_name(name):
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def write_tiny_detr(folder):
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    resnet = ResNetConfig(
        embedding_size=8,
        hidden_sizes=[16, 16, 32, 32],
        depths=[1, 2, 1, 1],
        out_features=["stage4"],
    )
    sizes = {"d_model": 16, "encoder_attention_heads": 2}
    layers = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 2), ("ffn_dim", 24))
    }
    torch.manual_seed(0)
    config = DetrConfig(
        backbone_config=resnet, decoder_attention_heads=2, num_labels=3, **sizes, **layers
    )
    module = DetrForObjectDetection(config).eval()
    for name, tensor in module.state_dict().items():  # or biases and norms could go missing unseen
        noise = torch.randn_like(tensor)
        tensor += (2 if "query_position" in name else 0.25) * (
            noise.abs() if "running_var" in name else noise
        )
    module.class_labels_classifier.bias.data[0] += 2  # sure of what it finds
    weights = {hub_name(name): each.contiguous() for name, each in module.state_dict().items()}
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(sizes | {"model_type": "detr"}))
    spec = BackboneSpec("tiny/detr", "main", sha256(folder / "model.safetensors"), 80)
    return SimpleNamespace(module=module, folder=folder, spec=spec)
