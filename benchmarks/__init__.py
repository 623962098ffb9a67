"""Speed measurements. `pytest benchmarks` runs them."""

import os

# The peers open ONNX Runtime by themselves, and it would report that.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
