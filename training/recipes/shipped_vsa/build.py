"""The steps from the shipped model's data to its folder."""

from pathlib import Path

from export.folder import new_folder, require_free
from export.model import write_model
from training.recipes.regions.features import detector_labels
from training.recipes.shipped_vsa.dataset import ShippedSet
from training.recipes.shipped_vsa.initialization import align_classes
from training.recipes.shipped_vsa.recipe import CONFIG, ShippedRecipe
from training.recipes.starter.embeddings import EmbeddingCache
from training.recipes.vsa.flickr8k import Flickr8k
from training.run import loop

# Of the training split, beside all of the development split. Flickr8k is a small share of a batch,
# since it has dogs and children everywhere, so the other pictures give only their sentences.
_PICTURES = 700


def read_dataset(
    flickr: Flickr8k, pictures: Path, coco_text: Path, embed: EmbeddingCache
) -> ShippedSet:
    train, labels = flickr.split("train"), detector_labels()
    assert labels
    examples = flickr.embedded(flickr.split("dev") + train[:_PICTURES])
    unseen = [sentence for each in train[_PICTURES:] for sentence in each.sentences]
    return ShippedSet(flickr, examples, unseen, pictures, coco_text, labels, embed, CONFIG.words)


def make_shipped(
    flickr: Flickr8k, pictures: Path, coco_text: Path, work: Path, threads: int, output: Path
) -> None:
    require_free(output)
    dataset = read_dataset(flickr, pictures, coco_text, EmbeddingCache(work, threads))
    trained = loop.train(ShippedRecipe(dataset, CONFIG), work / "runs" / "shipped")
    align_classes(trained.model.eval(), dataset)
    with new_folder(output) as folder:
        write_model(trained, folder, half=True)
