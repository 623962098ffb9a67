"""`python -m engine.cache`"""

import sys
from functools import partial

from engine.cli.launch import launch

main = partial(launch, "engine.cli.cache")

if __name__ == "__main__":
    sys.exit(main())
