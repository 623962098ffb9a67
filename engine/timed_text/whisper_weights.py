"""Converts Whisper's published weights for CTranslate2, whose own converter needs torch."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from engine.base.build_cache import cached
from engine.base.errors import EventcapError, first_line
from engine.base.storage import cache_key
from engine.timed_text.models import model_folder, model_key

_PUBLISHED = "config.json", "generation_config.json", "tokenizer.json", "model.safetensors"
_CONVERTED = "config.json", "tokenizer.json", "model.bin", "vocabulary.*"


def _spec(folder: Path) -> Any:
    from ctranslate2.specs import WhisperSpec
    from tokenizers import Tokenizer

    config, generation = (json.loads((folder / each).read_bytes()) for each in _PUBLISHED[:2])
    weights = load_file(folder / "model.safetensors")

    def tensor(name: str) -> np.ndarray:
        return weights[f"model.{name}"].astype(np.float32)

    def linear(spec: Any, *names: str) -> None:
        spec.weight = np.concatenate([tensor(f"{each}.weight") for each in names])
        zeros = np.zeros(len(spec.weight) // len(names), np.float32)  # keys have no bias
        biases = [zeros if each.endswith("k_proj") else tensor(f"{each}.bias") for each in names]
        spec.bias = np.concatenate(biases)

    def norm(spec: Any, name: str) -> None:
        spec.gamma, spec.beta = tensor(f"{name}.weight"), tensor(f"{name}.bias")

    def attention(spec: Any, name: str, *fused: str) -> None:
        norm(spec.layer_norm, f"{name}_layer_norm")
        for layer, parts in zip(spec.linear, fused, strict=True):
            linear(layer, *(f"{name}.{each}_proj" for each in parts.split()))

    sides, sizes = ("encoder", "decoder"), ("layers", "attention_heads")
    spec = WhisperSpec(*(config[f"{side}_{size}"] for side in sides for size in sizes))
    for side in sides:
        own = getattr(spec, side)
        own.position_encodings.encodings = tensor(f"{side}.embed_positions.weight")
        norm(own.layer_norm, f"{side}.layer_norm")
        for at, layer in enumerate(own.layer):
            name = f"{side}.layers.{at}"
            attention(layer.self_attention, f"{name}.self_attn", "q k v", "out")
            if side == "decoder":
                attention(layer.attention, f"{name}.encoder_attn", "q", "k v", "out")
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{name}.fc1")
            linear(layer.ffn.linear_1, f"{name}.fc2")
    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = tensor("decoder.embed_tokens.weight")
    spec.decoder.projection.weight = spec.decoder.embeddings.weight

    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    tokens = sorted(ids, key=ids.__getitem__)[: config["vocab_size"]]
    times = (f"<|{0.02 * at:.2f}|>" for at in range(config["vocab_size"] - len(tokens)))
    spec.register_vocabulary([*tokens, *times])
    spec.config.suppress_ids = generation.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = generation.get("begin_suppress_tokens") or []
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    layers, heads = (config[f"decoder_{size}"] for size in sizes)
    spec.config.alignment_heads = generation.get("alignment_heads") or [
        (layer, head) for layer in range(layers // 2, layers) for head in range(heads)
    ]
    return spec


def _prepare(name: str, target: Path) -> None:
    source = model_folder(name, (*_PUBLISHED, *_CONVERTED), "--speech-model")
    if not (source / "tokenizer.json").is_file():
        raise EventcapError(f"{name}: not a Whisper model (it has no tokenizer.json)")
    is_converted = (source / "model.bin").is_file()
    for pattern in _CONVERTED if is_converted else ["tokenizer.json"]:
        for file in source.glob(pattern):
            shutil.copyfile(file, target / file.name)
    if is_converted:
        return
    logging.getLogger("eventcap").info("preparing %s in int8; this happens once", name)
    try:
        (spec := _spec(source)).validate()
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise EventcapError(f"{name}: not a Whisper model ({first_line(error)})") from error
    spec.optimize(quantization="int8")
    spec.save(str(target))


def whisper_folder(name: str) -> Path:
    """`name` may be in OpenAI's format or CTranslate2's. Once it is cached, no hub is asked."""
    key = cache_key(model=model_key(name))
    return cached(f"whisper/{key}-v1", lambda target: _prepare(name, target))
