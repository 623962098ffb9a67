"""The caption metrics and report format that `vsa` and `densevidcap` share."""

from collections.abc import Iterator, Sequence
from typing import Any

from engine.base.options import SearchOptions
from training.recipes.regions.data import Example, RegionDataset
from training.scoring.ngrams import best_constant, bleu, cider

Metrics = dict[str, Any]  # numbers, text, or more of the same

BEAM = SearchOptions().beam


def sentence_metrics(
    written: Sequence[str], held: Sequence[Example], data: RegionDataset
) -> Metrics:
    references = [each.sentences for each in held]
    constant = best_constant(data.sentences, references)

    def scores(sentences: Sequence[str]) -> Metrics:
        named = {f"bleu_{n}": each for n, each in enumerate(bleu(sentences, references), 1)}
        return named | {"cider": cider(sentences, references)}

    return {
        "sentences": scores(written) | {"distinct": len(set(written))},
        "best_constant": scores([constant] * len(held)) | {"sentence": constant},
    }


def report_lines(metrics: dict[str, Metrics]) -> Iterator[str]:
    def shown(value: object) -> str:
        return (
            f"{value:.{3 if abs(value) < 1 else 1}f}" if isinstance(value, float) else repr(value)
        )

    for file, own in metrics.items():
        yield file
        for row, values in own.items():
            cells = ", ".join(
                f"{name.replace('_', ' ')} {shown(each)}" for name, each in values.items()
            )
            yield f"  {row.replace('_', ' '):<20}{cells}"
