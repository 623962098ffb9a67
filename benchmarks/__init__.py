"""Speed measurements. `pytest benchmarks` runs them."""

import os

# The peers open ONNX Runtime by themselves, and it would report that.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# To stand in for an older CPU, PyTorch, MKL and oneDNN (in PyTorch and OpenVINO) are held back too.
HELD_TO_AVX2 = os.environ.get("EVENTCAP_ISA") == "avx2"
if HELD_TO_AVX2:
    os.environ.update(
        ATEN_CPU_CAPABILITY="avx2", MKL_ENABLE_INSTRUCTIONS="AVX2", ONEDNN_MAX_CPU_ISA="AVX2"
    )
