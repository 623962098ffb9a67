"""The paper's Figure 1: events and their sentences in the localizer's space, as training goes."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from engine.base.errors import EventcapError
from engine.base.storage import atomic
from training.models.localizer import l2_normalize
from training.run.checkpoint import Trained
from training.studies.eval_set import EvalSet

_MOST_PAIRS = 2000


class Pairs(NamedTuple):
    events: np.ndarray  # (pairs, width), of unit length
    sentences: np.ndarray  # likewise
    videos: list[str]

    def scores(self) -> dict[str, float]:
        """Retrieval scores to print beside the t-SNE plot, which can show spurious clusters."""
        cosines, count = self.sentences @ self.events.T, len(self.events)
        own = cosines.diagonal()
        ranks = (cosines >= own[:, None]).sum(1)
        return {
            "Pairs": count,
            "Cosine_own": float(own.mean()),
            "Cosine_others": float((cosines.sum() - own.sum()) / (count * (count - 1))),
            "R@1": 100 * float((ranks <= 1).mean()),
            "R@10": 100 * float((ranks <= 10).mean()),
        }


@torch.no_grad()
def embed_pairs(trained: Trained, videos: EvalSet) -> Pairs:
    model, localizer = trained.model, trained.model.localizer
    events, sentences, owners = [], [], []
    for video, clip in videos.clips(trained.manifest.sizes.max_frames):
        features = torch.tensor(clip.features[None])
        frames = l2_normalize(
            model.encode(features, torch.tensor([len(clip.features)])).concept_frames[0]
        )
        for (start, end), sentence in videos.references[0].videos.get(video, ()):
            words = list(trained.vocabulary.known(sentence))
            if not words or not 0 <= start < min(end, clip.duration):
                continue
            hidden = localizer.hidden(model.captioner.embed(torch.tensor(words))).relu()
            # W^s without its look at the video, which would favour the sentence's own event.
            weights = localizer.importance(hidden).softmax(0)
            sentences.append(l2_normalize((weights * l2_normalize(localizer.embed(hidden))).sum(0)))
            events.append(l2_normalize(frames[slice(*clip.span(start, end))].mean(0)))
            owners.append(video)
        if len(owners) >= _MOST_PAIRS:
            break
    if len(owners) < 2:
        raise EventcapError(
            "the references need two or more events with words that the model knows"
        )
    return Pairs(torch.stack(events).numpy(), torch.stack(sentences).numpy(), owners)


def draw(stages: Mapping[int, Pairs], path: Path) -> None:
    figure = Figure(figsize=(2.6 * len(stages), 3), layout="constrained")
    panels = figure.subplots(1, len(stages), squeeze=False)[0]
    for panel, (step, pairs) in zip(panels, stages.items(), strict=True):
        points = np.concatenate([pairs.events, pairs.sentences])
        tsne = TSNE(perplexity=min(30, len(points) / 4), metric="cosine", random_state=0)
        events, sentences = np.split(tsne.fit_transform(points), 2)
        panel.scatter(*events.T, s=4, color="#0072b2", linewidths=0, label="events")
        panel.scatter(*sentences.T, s=4, color="#e69f00", linewidths=0, label="sentences")
        marked = np.array(pairs.videos) == max(pairs.videos, key=pairs.videos.count)
        ends = np.stack([events[marked], sentences[marked]])
        lines = panel.plot(ends[..., 0], ends[..., 1], "k+-", linewidth=0.6, markersize=6)
        lines[0].set_label("one video's events, each joined to its sentence")
        panel.set(title=f"step {step}", xticks=[], yticks=[])
    handles = panels[0].get_legend_handles_labels()
    legend = figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
    for dots in legend.legend_handles[:2]:
        dots.set_sizes([30])  # type: ignore[union-attr]
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=100)
