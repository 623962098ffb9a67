"""The module and the graphs of each kind of model."""

from engine.model.manifest import Manifest
from training.models import densevidcap_graphs, region_graphs
from training.models.densevidcap import DenseVidCap
from training.models.ecsl import Ecsl
from training.models.graphs import Graph, graph_modules
from training.models.vsa import Vsa

Model = Ecsl | Vsa | DenseVidCap


def new_model(manifest: Manifest, dropout: float = 0.0) -> Model:
    if (alignment := manifest.alignment) and manifest.regions:
        classes, every_step = manifest.regions.classes, bool(alignment.image_at_every_step)
        return Vsa(manifest.sizes, alignment.word_width, dropout, classes, every_step)
    return (DenseVidCap if manifest.sequences else Ecsl)(manifest.sizes, dropout)


def graphs_of(model: Model, fold: bool) -> dict[str, Graph]:
    """With `fold`, tensors that depend only on the weights are precomputed (constant folding)."""
    if isinstance(model, Ecsl):
        return graph_modules(model, fold)
    graphs: dict[str, Graph]
    if isinstance(model, Vsa):
        graphs = {
            "regions": region_graphs.RegionsGraph(model),
            "words": region_graphs.WordsGraph(model),
            "step": region_graphs.RnnStepGraph(model, fold),
        }
    else:
        graphs = {
            "lexical": densevidcap_graphs.LexicalGraph(model),
            "encoder": densevidcap_graphs.EncoderGraph(model),
            "step": densevidcap_graphs.StepGraph(model, fold),
        }
    return {name: graph.eval() for name, graph in graphs.items()}
