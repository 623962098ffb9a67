"""The kinds of model, and what the shared parts need to know of each."""

from dataclasses import dataclass

ECSL, VSA, DENSEVIDCAP = "ec-sl", "vsa", "densevidcap"


@dataclass(frozen=True)
class Kind:
    graphs: tuple[str, ...]  # in its model folder
    pretrained: tuple[str, ...]  # made from others' weights, if the model names a backbone
    per_beam: tuple[str, ...]  # the state that a step carries on, with a row for each beam
    per_proposal: tuple[str, ...] = ()
    gates: int = 1  # the width of the step's `context`, in widths of the model
    takes: str = "video"


KINDS = {
    ECSL: Kind(
        graphs=("isab", "step", "step_with_attention", "localizer"),
        pretrained=("backbone",),
        per_beam=("h2", "c2"),
        per_proposal=("h1", "c1"),
    ),
    VSA: Kind(
        graphs=("regions", "words", "step"),
        pretrained=("detector", "region_backbone"),
        per_beam=("h",),
        takes="image",
    ),
    DENSEVIDCAP: Kind(
        graphs=("lexical", "encoder", "step"),
        pretrained=("region_backbone",),
        per_beam=("h", "c"),
        gates=4,
    ),
}
