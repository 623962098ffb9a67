"""The concept learner: which verbs and nouns each frame shows."""

from torch import Tensor, nn

from engine.model.manifest import Sizes
from training.models.masks import mask_logits


class ConceptLearner(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.inducing = min(sizes.inducing, sizes.concepts)
        self.hidden = nn.Linear(sizes.features, sizes.width)
        self.embed = nn.Linear(sizes.width, sizes.width)
        self.classify = nn.Linear(sizes.width, sizes.concepts)
        nn.init.constant_(self.classify.bias, -4.0)  # most concepts are absent from most videos

    def forward(self, features: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """The frames in the concept space (N, T, H), and the videos' concept logits (N, concepts).

        A video has a concept if any frame does: multiple-instance pooling.
        """
        frames = self.embed(self.hidden(features).relu())
        return frames, mask_logits(self.classify(frames), present[..., None]).amax(dim=1)

    def top_concept_features(
        self, frames: Tensor, logits: Tensor, values: Tensor, present: Tensor
    ) -> Tensor:
        """(N, inducing, H): each strong concept's vector plus the frames that show it."""
        top, index = logits.topk(self.inducing)
        vectors = nn.functional.embedding(index, self.classify.weight)
        where = mask_logits(vectors @ frames.transpose(1, 2), present[:, None]).softmax(-1)
        return top.sigmoid()[..., None] * (vectors + where @ values)
