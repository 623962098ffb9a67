"""A tiny SigLIP with a tokenizer, and footage in which its sentences are planted."""

import copy
import json
import shutil
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import torch
from sentencepiece import SentencePieceTrainer

from engine.base.storage import sha256
from engine.captioner import pipeline_of
from tests.support import planted

# The planted model knows no word of the first two.
SENTENCES = ("forklift", "bolts rust", "a dog chases the ball", "the cat drinks milk")


def write_reading_model(model, tiny_siglip, root):
    config = copy.deepcopy(tiny_siglip.module.config)
    config.text_config.max_position_embeddings = 64
    torch.manual_seed(0)
    siglip = type(tiny_siglip.module)(config).eval()
    for name, parameter in siglip.named_parameters():
        if "token_embedding" in name or ("text" in name and "_proj.weight" in name):
            parameter.data = torch.randn_like(parameter) * (0.3 if "_proj" in name else 1)
    embeddings = siglip.text_model.embeddings  # the words must outweigh the padding and positions
    embeddings.token_embedding.weight.data[1] = 0
    embeddings.position_embedding.weight.data *= 1e-5
    siglip.save_pretrained(backbone := root / "backbone")
    with (backbone / "spiece.model").open("wb") as file:
        SentencePieceTrainer.train(
            sentence_iterator=iter([*planted.SENTENCES, *SENTENCES, "é"]),
            model_writer=file,
            vocab_size=config.text_config.vocab_size,
            hard_vocab_limit=False,
            character_coverage=1,
            pad_id=0,
            eos_id=1,
            unk_id=2,
            bos_id=-1,
            minloglevel=2,
        )
    spec = replace(tiny_siglip.spec, sha256=sha256(backbone / "model.safetensors"))
    folder = shutil.copytree(model, root / "model")
    manifest = json.loads((folder / "manifest.json").read_text()) | {"backbone": asdict(spec)}
    # As if fine-tuning had taught it nothing, so that the text tower alone decides what matches.
    tuned = {"first_added": manifest["sizes"]["vocabulary"], "taught": []}
    manifest |= {"format": 4, "fine_tuning": tuned}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    flags = ["--model", str(folder), "--backbone", str(backbone)]
    return SimpleNamespace(folder=folder, backbone=backbone, flags=flags)


def footage(captioner, *scenes, seed=0):
    """Each scene is its seconds, an index in SENTENCES or None, and optionally its likeness."""
    directions = np.array(
        [pipeline_of(captioner).query(each).direction for each in SENTENCES], np.float64
    )
    inverse, random, parts = np.linalg.pinv(directions), np.random.default_rng(seed), []
    for seconds, shown, *likeness in scenes:
        wanted = np.full(len(SENTENCES), -0.03)
        if shown is not None:
            wanted[shown] = likeness[0] if likeness else 0.25
        rows = random.normal(size=planted.WIDTH) + random.normal(0, 0.1, (seconds, planted.WIDTH))
        rows -= rows @ inverse @ directions
        room = np.sqrt(1 - np.sum((inverse @ wanted) ** 2))
        parts.append(inverse @ wanted + room * rows / np.linalg.norm(rows, axis=1)[:, None])
    return np.concatenate(parts).astype(np.float32)
