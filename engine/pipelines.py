"""Opens the pipeline for a model folder's kind."""

from engine.model.folder import open_model
from engine.model.kinds import DENSEVIDCAP, ECSL, VSA
from engine.options import Runtime
from engine.pipeline import Pipeline
from engine.pipeline_base import BasePipeline, Folder
from engine.regions.images import ImagePipeline
from engine.regions.videos import SequencePipeline

_PIPELINES: dict[str, type[BasePipeline]] = {
    ECSL: Pipeline,
    VSA: ImagePipeline,
    DENSEVIDCAP: SequencePipeline,
}


def open_pipeline(
    model: Folder | None,
    runtime: Runtime,
    backbone: Folder | None = None,
    detector: Folder | None = None,
) -> BasePipeline:
    folder = open_model(model)
    return _PIPELINES[folder.manifest.kind](folder, runtime, backbone, detector)
