"""`python -m training.papers`"""

import sys
from functools import partial

from engine.cli.launch import launch

main = partial(launch, "training.cli.papers")

if __name__ == "__main__":
    sys.exit(main())
