"""The constants and declarations shared with C++, parsed from the shipped headers."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

from engine.base.errors import EventcapError

HEADERS = Path(__file__).parents[1] / "kernels" / "csrc"
REBUILD = "reinstall eventcap (in a checkout: pip install -e .)"

# The headers of the C ABI have include guards, and those of C++ have `#pragma once`.
_headers = map(Path.read_text, sorted(HEADERS.glob("*.h")))
if not (_text := "".join(each for each in _headers if "#ifndef EVENTCAP_" in each)):
    raise EventcapError(f"the kernels are not built; {REBUILD}")
DECLARATIONS = re.sub(r"/\*.*?\*/", "", _text, flags=re.DOTALL)
EC = SimpleNamespace(
    **{k: json.loads(v) for k, v in re.findall(r"EC_(\w+) = ([\de.-]+)", DECLARATIONS)}
)
