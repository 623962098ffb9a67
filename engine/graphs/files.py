"""Finds each graph's ONNX file in a precision. Those not in the model folder are derived once."""

from dataclasses import dataclass
from pathlib import Path

from engine.base.build_cache import cached
from engine.graphs.pretrained import Pretrained
from engine.model.folder import TEXT, ModelFolder

# An LSTM's output is a sigmoid times a tanh.
_BOUNDED = ("h1", "h2", "next_h1", "next_h2")


def _derive(source: Path, precision: str, on_host: tuple[str, ...], target: Path) -> None:
    import onnx

    from engine.graphs.builder import save
    from engine.graphs.quantize import quantize
    from engine.graphs.rewrites import fold_constants, to_half

    folded = fold_constants(onnx.load(source))
    if precision == "int8":
        folded = quantize(folded, _BOUNDED)
    elif precision == "fp16":
        folded = to_half(folded, on_host)
    save(folded, target)


@dataclass(frozen=True)
class GraphFiles:
    model: ModelFolder
    precision: str
    backbone: Path | None = None  # a local copy of its weights
    folded: bool = False  # leave no constant for the runtime to compute, even in fp32
    detector: Path | None = None  # a local copy of its weights

    def _pretrained(self) -> Pretrained:
        backbone, regions = self.model.manifest.backbone, self.model.manifest.regions
        assert backbone is not None
        detector = regions.detector if regions else None
        return Pretrained(self.precision, backbone, detector, self.backbone, self.detector)

    def key(self, graph: str) -> str:
        """Names the graph in caches. The version changes whenever the derivation does."""
        if graph in (*self.model.pretrained, TEXT):
            return self._pretrained().key(graph)
        version = 2 if self.precision == "fp16" else 1
        return f"models/{self.model.digest}/{graph}-{self.precision}-v{version}"

    def __call__(self, graph: str) -> Path:
        if bundled := self.model.bundled(graph, self.precision):
            return bundled
        if graph in (*self.model.pretrained, TEXT):
            return self._pretrained()(graph)
        layout = self.model.layout
        unchanged = self.precision == "fp32" or (
            self.precision == "int8" and graph not in layout.in_int8
        )
        if unchanged and not self.folded:
            return self.model.graph(graph)
        name, precision = f"{graph}.onnx", "fp32" if unchanged else self.precision
        source = self.model.graph(graph)
        folder = cached(
            self.key(graph), lambda to: _derive(source, precision, layout.on_host, to / name)
        )
        return folder / name
