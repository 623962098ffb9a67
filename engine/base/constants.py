"""The constants and declarations shared with C++, parsed from the shipped headers."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

from engine.base.errors import EventcapError

HEADERS = Path(__file__).parents[1] / "kernels" / "csrc"
REBUILD = "reinstall eventcap (in a checkout: pip install -e .)"
_C_HEADERS = (
    "constants.h",
    "kernel_args.h",
    "kernels.h",
    "decoder.h",
    "regions.h",
    "search.h",
    "tower.h",
)

try:
    _text = "".join((HEADERS / name).read_text() for name in _C_HEADERS)
except OSError as error:
    raise EventcapError(f"the kernels are not built; {REBUILD}") from error
DECLARATIONS = re.sub(r"/\*.*?\*/", "", _text, flags=re.DOTALL)
EC = SimpleNamespace(
    **{k: json.loads(v) for k, v in re.findall(r"EC_(\w+) = ([\de.-]+)", DECLARATIONS)}
)
